// A thin schedule gives a worker's side and a count of workers for each dimension: here the
// group, the batch, two of pixels and two of taps.

// RUN: iree-compile %sm_80 --compile-to=preprocessing %s | iree-opt %to_tile -o %t.tile
// RUN: FileCheck %s --check-prefix=TILE < %t.tile
// TILE: schedule = {boxes = [], copies = [{{.+}}], family = "{{packed|window}}"
// TILE-SAME: tile = [{{([0-9]+, ){5}[0-9]+}}], workers = [{{([0-9]+, ){5}[0-9]+}}]}

// From here on the schedule is the test's.
// RUN: sed -E 's/schedule = \{[^}]*\}/schedule = {boxes = [], copies = ["shared", "shared"], family = "packed", stages = 2, tile = [8, 1, 4, 1, 3, 3], workers = [2, 1, 1, 16, 1, 1]}/' %t.tile > %t.packed
// RUN: iree-opt %from_tile --convgemm-emit-kernels %t.packed | FileCheck %s --check-prefix=PACKED
// PACKED: workgroup_size = [64, 1, 1]
// PACKED: cp.async.ca.shared.global
// PACKED: ldmatrix.sync.aligned
// PACKED: mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32
// The sums that an inserted zero has spoilt are done again.
// PACKED: arith.cmpf uno
// PACKED: math.fma

// RUN: sed 's/"packed"/"window"/; s/tile = \[8/tile = [4/' %t.packed > %t.window
// RUN: iree-opt %from_tile --convgemm-emit-kernels %t.window | FileCheck %s --check-prefix=HALO
// HALO: workgroup_size = [32, 1, 1]
// HALO: cp.async.ca.shared.global
// HALO: gpu.barrier
// HALO: math.fma
// HALO-NOT: mma.sync

// RUN: sed 's/"shared"/"direct"/g' %t.window | iree-opt %from_tile --convgemm-emit-kernels \
// RUN:   | FileCheck %s --check-prefix=DIRECT
// DIRECT: workgroup_size = [32, 1, 1]
// DIRECT-NOT: address_space<workgroup>
// DIRECT: math.fma
// DIRECT-NOT: address_space<workgroup>

// RUN: sed 's/4, 1, 3, 3\]/4, 1, 2, 3]/' %t.window | not iree-opt %from_tile 2>&1 | FileCheck %s --check-prefix=TAPS
// TAPS: error: this schedule cannot run: 1 workers of 2 do not suit the 3 of tap0; cover taps and channels exactly
// RUN: sed 's/"shared"/"direct"/' %t.packed | not iree-opt %from_tile 2>&1 | FileCheck %s --check-prefix=COPIES
// COPIES: error: this schedule cannot run: the copies are not this family's; name one of ['shared']
// RUN: sed 's/sm_80/sm_75/' %t.packed | not iree-opt %from_tile 2>&1 | FileCheck %s --check-prefix=TURING
// TURING: error: this schedule cannot run: sm_75 has no mma.sync for f16; use the family "window"

func.func @main(%x: tensor<8x30x30x64xf16>, %w: tensor<3x3x64xf16>) -> tensor<8x28x28x64xf16> {
  %start = arith.constant dense<0.0> : tensor<8x28x28x64xf16>
  %y = linalg.depthwise_conv_2d_nhwc_hwc ins(%x, %w : tensor<8x30x30x64xf16>, tensor<3x3x64xf16>)
      outs(%start : tensor<8x28x28x64xf16>) -> tensor<8x28x28x64xf16>
  return %y : tensor<8x28x28x64xf16>
}
