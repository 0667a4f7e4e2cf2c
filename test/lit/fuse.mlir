// RUN: iree-opt --convgemm-raise %s | iree-opt --convgemm-fuse | FileCheck %s

!y = tensor<1x6x2xf16>

// The arithmetic is done in f32 and rounded once.
// CHECK-LABEL: @bias_residual_relu
// CHECK: %[[Y:.+]] = "convgemm.conv"(%arg0, %arg1, %arg2, %arg3)
// CHECK: arith.addf {{.*}} : f32
// CHECK: arith.addf {{.*}} : f32
// CHECK: arith.maximumf {{.*}} : f32
// CHECK-NEXT: arith.truncf
// CHECK-NEXT: "convgemm.yield"
// CHECK-NEXT: {dtype = "f16", layout = ["k"]}
// CHECK-NEXT: return %[[Y]]
func.func @bias_residual_relu(%x: tensor<1x8x4xf16>, %w: tensor<3x4x2xf16>, %bias: tensor<2xf16>, %residual: !y) -> !y {
  %zeros = arith.constant dense<0.0> : !y
  %empty = tensor.empty() : !y
  %start = linalg.broadcast ins(%bias : tensor<2xf16>) outs(%empty : !y) dimensions = [0, 1]
  %0 = linalg.conv_1d_nwc_wcf ins(%x, %w : tensor<1x8x4xf16>, tensor<3x4x2xf16>) outs(%start : !y) -> !y
  %1 = arith.addf %0, %residual : !y
  %2 = arith.maximumf %1, %zeros : !y
  return %2 : !y
}

// (y - [1, 2]) * [2, 4] + [1, 2] is y * [2, 4] + [-1, -6].
// CHECK-LABEL: @batch_norm
// CHECK: dense<{{\[\[}}2.000000e+00, 4.000000e+00]]>
// CHECK: dense<{{\[\[}}-1.000000e+00, -6.000000e+00]]>
// CHECK: ^bb0
// CHECK-NEXT: arith.mulf
// CHECK-NEXT: arith.addf
// CHECK-NEXT: arith.truncf
func.func @batch_norm(%x: tensor<1x8x4xf16>, %w: tensor<3x4x2xf16>) -> !y {
  %zeros = arith.constant dense<0.0> : !y
  %mean = arith.constant dense<[1.0, 2.0]> : tensor<2xf16>
  %squares = arith.constant dense<[4.0, 16.0]> : tensor<2xf16>
  %scale = math.sqrt %squares : tensor<2xf16>
  %means = linalg.broadcast ins(%mean : tensor<2xf16>) outs(%zeros : !y) dimensions = [0, 1]
  %scales = linalg.broadcast ins(%scale : tensor<2xf16>) outs(%zeros : !y) dimensions = [0, 1]
  %0 = linalg.conv_1d_nwc_wcf ins(%x, %w : tensor<1x8x4xf16>, tensor<3x4x2xf16>) outs(%zeros : !y) -> !y
  %1 = arith.subf %0, %means : !y
  %2 = arith.mulf %1, %scales : !y
  %3 = arith.addf %2, %means : !y
  return %3 : !y
}

// CHECK-LABEL: @second_user
// CHECK: %[[Y:.+]] = "convgemm.conv"
// CHECK: math.exp
// CHECK: "convgemm.yield"
// CHECK: %[[Z:.+]] = math.tanh %[[Y]]
// CHECK: return %[[Y]], %[[Z]]
func.func @second_user(%x: tensor<1x8x4xf16>, %w: tensor<3x4x2xf16>) -> (!y, !y) {
  %zeros = arith.constant dense<0.0> : !y
  %0 = linalg.conv_1d_nwc_wcf ins(%x, %w : tensor<1x8x4xf16>, tensor<3x4x2xf16>) outs(%zeros : !y) -> !y
  %1 = math.exp %0 : !y
  %2 = math.tanh %1 : !y
  return %1, %2 : !y, !y
}
