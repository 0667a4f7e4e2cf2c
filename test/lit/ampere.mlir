// Dense layers on NVIDIA's GPUs other than Hopper, down to PTX.

// RUN: rm -rf %t && mkdir %t
// RUN: iree-compile --iree-plugin=convgemm %sm_80 %S/Inputs/conv.mlir --iree-hal-dump-executable-binaries-to=%t/80 -o %t/80.vmfb
// RUN: cat %t/80/*.ptx | FileCheck %s -DARCH=sm_80
// RUN: iree-compile --iree-plugin=convgemm %sm_89 %S/Inputs/conv.mlir --iree-hal-dump-executable-binaries-to=%t/89 -o %t/89.vmfb
// RUN: cat %t/89/*.ptx | FileCheck %s -DARCH=sm_89
// RUN: iree-compile --iree-plugin=convgemm %sm_100 %S/Inputs/conv.mlir --iree-hal-dump-executable-binaries-to=%t/100 -o %t/100.vmfb
// RUN: cat %t/100/*.ptx | FileCheck %s -DARCH=sm_100
// RUN: iree-compile --iree-plugin=convgemm %sm_120 %S/Inputs/conv.mlir --iree-hal-dump-executable-binaries-to=%t/120 -o %t/120.vmfb
// RUN: cat %t/120/*.ptx | FileCheck %s -DARCH=sm_120
// CHECK: .target [[ARCH]]
// CHECK: .entry convgemm_conv_0
// CHECK: cp.async.cg.shared.global
// CHECK: cp.async.wait_group
// CHECK: ldmatrix.sync.aligned.m8n8.x4
// CHECK: mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32

// IREE gives sm_86 the shared memory of sm_80.
// RUN: iree-compile %sm_86 --compile-to=preprocessing %S/Inputs/conv.mlir | iree-opt %to_tile %from_tile \
// RUN:   | sed -E 's/stages = [0-9]+/stages = 99/' | not iree-opt --convgemm-emit-kernels 2>&1 | FileCheck %s --check-prefix=FULL
// FULL: error: this schedule cannot run: 99 stages of {{[0-9]+}} bytes exceed the 101376 bytes of shared memory on sm_86
