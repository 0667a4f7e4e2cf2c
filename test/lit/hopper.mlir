// RUN: iree-compile %sm_90 --compile-to=preprocessing %S/Inputs/conv.mlir \
// RUN:   | iree-opt --iree-cuda-target=sm_90 --convgemm-describe-targets %to_tile -o %t.tile
// RUN: FileCheck %s --check-prefix=TILE < %t.tile
// TILE: arch = "sm_90a", features = "+ptx86"
// TILE: family = "wgmma"

// RUN: sed -E 's/schedule = \{[^}]*\}/schedule = {boxes = [[8, 4, 4], [128], [1, 1, 64]], family = "wgmma", tile = [128, 128, 64], workers = [1, 1], teams = 2}/' %t.tile \
// RUN:   | iree-opt %from_tile -o %t.padded
// RUN: FileCheck %s --check-prefix=PADDED < %t.padded
// PADDED: copies = ["tma", "tma"], family = "wgmma", padding = [{swizzle = 128 : i64}, {swizzle = 128 : i64}, {pad = 16 : i64}], stages = 6 : i64

// The ring has room to align itself. The other allocation is the epilogue's.
// RUN: iree-opt --convgemm-emit-kernels %t.padded | FileCheck %s --check-prefixes=CHECK,TMA -DRING=197632 -DOUT=18432 -DN=128
// RUN: sed 's/stages = 6/stages = 3/; s/pad = 16/pad = 32/' %t.padded | iree-opt --convgemm-emit-kernels \
// RUN:   | FileCheck %s --check-prefixes=CHECK,TMA -DRING=99328 -DOUT=20480 -DN=128
// RUN: sed 's/tile = \[128, 128/tile = [128, 64/; s/\[128\]/[64]/; s/"tma"/"gather"/g' %t.padded | iree-opt --convgemm-emit-kernels \
// RUN:   | FileCheck %s --check-prefixes=CHECK,GATHER -DRING=148480 -DOUT=18432 -DN=64
// CHECK: memref<[[RING]]xi8, #gpu.address_space<workgroup>>
// CHECK: memref<[[OUT]]xi8, #gpu.address_space<workgroup>>
// TMA: fence.proxy.tensormap::generic.acquire{{.*}}cp.async.bulk.wait_group
// CHECK: cp.async.bulk.prefetch.L2
// CHECK: setmaxnreg.dec
// TMA: cp.async.bulk.tensor.4d
// GATHER: cp.async.cg.shared.global
// CHECK: setmaxnreg.inc
// CHECK: wgmma.mma_async.sync.aligned.m64n[[N]]k16.f32.f16.f16
// CHECK: convergent "{{.*}}stmatrix

// Seventeen channels rule out every copy but the plain one.
// RUN: sed 's/x128xf16/x17xf16/g' %S/Inputs/conv.mlir | iree-compile --iree-plugin=convgemm %sm_90 --compile-to=preprocessing - \
// RUN:   | FileCheck %s --check-prefix=PLAIN
// PLAIN: st.shared.v4.b32
// PLAIN: wgmma.mma_async

// RUN: sed 's/256xf16/256xi32/g; s/f16/i8/g; s/0\.0/0/' %S/Inputs/conv.mlir \
// RUN:   | iree-compile --iree-plugin=convgemm %sm_90 --compile-to=preprocessing - | FileCheck %s --check-prefix=BYTES
// BYTES: k32.s32.s8.s8

// Sixty-four channels are one line, so one copy with a halo serves a row of three taps.
// RUN: sed 's/x128xf16/x64xf16/g' %S/Inputs/conv.mlir | iree-compile %sm_90 --compile-to=preprocessing - \
// RUN:   | iree-opt --iree-cuda-target=sm_90 --convgemm-describe-targets %to_tile \
// RUN:   | sed -E 's/schedule = \{[^}]*\}/schedule = {boxes = [[4, 4, 8], [64], [1, 1, 64]], family = "wgmma", tile = [128, 64, 192], workers = [2, 1]}/' \
// RUN:   | iree-opt %from_tile --convgemm-emit-kernels | FileCheck %s --check-prefix=HALO
// HALO: box_dim{{.*}} 1, 10;
// HALO: expect_tx{{.*}} 20480;

// Three warpgroups share a tile of 192 rows, and keep the registers that they start with.
// RUN: iree-compile %sm_90 --compile-to=preprocessing %S/Inputs/conv.mlir \
// RUN:   | iree-opt --iree-cuda-target=sm_90 --convgemm-describe-targets %to_tile \
// RUN:   | sed -E 's/schedule = \{[^}]*\}/schedule = {boxes = [[1, 1, 1], [128], [1, 1, 64]], family = "wgmma", tile = [192, 128, 64], workers = [3, 1]}/' \
// RUN:   | iree-opt %from_tile --convgemm-emit-kernels | FileCheck %s --check-prefix=THREE
// THREE: workgroup_size = [512, 1, 1]
// THREE-NOT: setmaxnreg
// THREE: m64n128k16

// f32 takes three TF32 products, unless one is allowed.
// RUN: sed s/f16/f32/g %S/Inputs/conv.mlir | iree-compile --iree-plugin=convgemm %sm_90 --compile-to=preprocessing - \
// RUN:   | FileCheck %s --check-prefixes=F32,HALVES
// RUN: sed s/f16/f32/g %S/Inputs/conv.mlir | iree-compile --iree-plugin=convgemm --convgemm-allow-tf32 %sm_90 --compile-to=preprocessing - \
// RUN:   | FileCheck %s --check-prefixes=F32,ROUNDED
// HALVES: fma.rz.f32
// ROUNDED: cvt.rna.tf32.f32
// F32: mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32

// With a dynamic batch, one kernel holds schedules for small and large ones.
// RUN: iree-compile --iree-plugin=convgemm %sm_90 --compile-to=preprocessing %S/Inputs/dynamic-conv.mlir \
// RUN:   | FileCheck %s --check-prefix=DYNAMIC
// DYNAMIC: hal.interface.constant.load
// DYNAMIC: setmaxnreg.dec
// DYNAMIC: setmaxnreg.dec
// DYNAMIC: flow.dispatch
// DYNAMIC-NOT: flow.dispatch
