// RUN: iree-compile --iree-plugin=convgemm %ampere %S/Inputs/conv.mlir --compile-to=executable-targets | FileCheck %s
// CHECK: spirv.KHR.CooperativeMatrixLoad
// CHECK: spirv.KHR.CooperativeMatrixMulAdd {{.*}}xf16, Subgroup, MatrixA>{{.*}}xf32, Subgroup, MatrixAcc>
// CHECK: spirv.KHR.CooperativeMatrixStore

// NVIDIA's Vulkan driver gives a workgroup less than CUDA does.
// RUN: iree-compile %ampere --compile-to=preprocessing %S/Inputs/conv.mlir | iree-opt %to_tile %from_tile \
// RUN:   | sed -E 's/stages = [0-9]+/stages = 99/' | not iree-opt --convgemm-emit-kernels 2>&1 | FileCheck %s --check-prefix=FULL
// FULL: error: this schedule cannot run: 99 stages of {{[0-9]+}} bytes exceed the 49152 bytes of shared memory
