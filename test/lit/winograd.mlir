// Without matrix units, the cost model takes Winograd's method for a wide layer, if it may.

// RUN: iree-opt --convgemm-raise --convgemm-to-implicit-gemm %s -o %t.gemm
// RUN: iree-opt --convgemm-tile %t.gemm | FileCheck %s --check-prefix=DEFAULT
// DEFAULT: family = "fma"

// RUN: iree-opt --convgemm-allow-winograd --convgemm-tile %t.gemm -o %t.tile
// RUN: FileCheck %s --check-prefix=ALLOWED < %t.tile
// ALLOWED: family = "winograd", tile = [4, 4]

// RUN: iree-opt --convgemm-allow-winograd --convgemm-emit-kernels %t.tile | FileCheck %s
// CHECK: func.func @main
// CHECK: %[[IMAGE:.+]] = flow.dispatch {{.*}}(%arg0,
// CHECK: %[[FILTER:.+]] = flow.dispatch {{.*}}(%arg1,
// CHECK: %[[SUMS:.+]] = flow.dispatch {{.*}}(%[[IMAGE]], %[[FILTER]],
// CHECK: flow.dispatch {{.*}}(%[[SUMS]],

// RUN: not iree-opt --convgemm-emit-kernels %t.tile 2>&1 | FileCheck %s --check-prefix=REFUSED
// REFUSED: error: this schedule cannot run: Winograd's method is less exact; pass --convgemm-allow-winograd

func.func @main(%x: tensor<32x30x30x256xf32>, %w: tensor<256x3x3x256xf32>) -> tensor<32x28x28x256xf32> {
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : tensor<32x28x28x256xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : tensor<32x28x28x256xf32>) -> tensor<32x28x28x256xf32>
  %y = linalg.conv_2d_nhwc_fhwc ins(%x, %w : tensor<32x30x30x256xf32>, tensor<256x3x3x256xf32>)
      outs(%zeros : tensor<32x28x28x256xf32>) -> tensor<32x28x28x256xf32>
  return %y : tensor<32x28x28x256xf32>
}
