// RUN: iree-opt --convgemm-raise %s | FileCheck %s

// A depthwise filter's flip is absorbed, although the index of its one channel is a constant.
// CHECK-NOT: tensor.extract
// CHECK: "convgemm.conv"(%arg0, %arg1)
// CHECK: flipped
func.func @main(%dy: tensor<2x11x8xf32>, %w: tensor<3x8x1xf32>) -> tensor<2x9x8x1xf32> {
  %c0 = arith.constant 0 : index
  %c2 = arith.constant 2 : index
  %empty = tensor.empty() : tensor<3x8x1xf32>
  %flipped = linalg.generic {indexing_maps = [affine_map<(t, g, k) -> (t, g, k)>], iterator_types = ["parallel", "parallel", "parallel"]}
      outs(%empty : tensor<3x8x1xf32>) {
  ^bb0(%out: f32):
    %t = linalg.index 0 : index
    %g = linalg.index 1 : index
    %back = arith.subi %c2, %t : index
    %element = tensor.extract %w[%back, %g, %c0] : tensor<3x8x1xf32>
    linalg.yield %element : f32
  } -> tensor<3x8x1xf32>
  %start = arith.constant dense<0.0> : tensor<2x9x8x1xf32>
  %0 = linalg.depthwise_conv_1d_nwc_wcm ins(%dy, %flipped : tensor<2x11x8xf32>, tensor<3x8x1xf32>)
      outs(%start : tensor<2x9x8x1xf32>) -> tensor<2x9x8x1xf32>
  return %0 : tensor<2x9x8x1xf32>
}
