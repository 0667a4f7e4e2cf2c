// RUN: iree-opt --convgemm-raise %s | FileCheck %s

// CHECK-LABEL: @padded_with_an_initial_value
// CHECK-NOT: tensor.pad
// CHECK: "convgemm.conv"(%arg0, %arg1, %arg2)
// CHECK: arith.addf
// CHECK: conv = {batch = 2 : i64, channels = 3 : i64, direction = "forward", filters = 8 : i64, groups = 1 : i64
// CHECK-SAME: {outputs = 4 : i64, pad = 1 : i64, size = 8 : i64, stride = 2 : i64, taps = 3 : i64}
// CHECK-SAME: layout = ["n", "c", "0", "1"]
// CHECK-SAME: layout = ["k", "c", "0", "1"]
func.func @padded_with_an_initial_value(%x: tensor<2x3x8x8xf32>, %w: tensor<8x3x3x3xf32>, %y: tensor<2x8x4x4xf32>) -> tensor<2x8x4x4xf32> {
  %zero = arith.constant 0.0 : f32
  %p = tensor.pad %x low[0, 0, 1, 1] high[0, 0, 1, 1] {
  ^bb0(%a: index, %b: index, %c: index, %d: index):
    tensor.yield %zero : f32
  } : tensor<2x3x8x8xf32> to tensor<2x3x10x10xf32>
  %0 = linalg.conv_2d_nchw_fchw {strides = dense<2> : vector<2xi64>}
      ins(%p, %w : tensor<2x3x10x10xf32>, tensor<8x3x3x3xf32>) outs(%y : tensor<2x8x4x4xf32>) -> tensor<2x8x4x4xf32>
  return %0 : tensor<2x8x4x4xf32>
}

// CHECK-LABEL: @transposed
// CHECK-NOT: insert_slice
// CHECK-NOT: linalg.generic
// CHECK: "convgemm.conv"(%arg0, %arg1)
// CHECK: direction = "backward-data"
// CHECK-SAME: {flipped = true, outputs = 9 : i64, pad = 2 : i64, size = 4 : i64, spacing = 2 : i64, taps = 3 : i64}
func.func @transposed(%x: tensor<1x4x8xf32>, %w: tensor<3x8x5xf32>) -> tensor<1x9x5xf32> {
  %c2 = arith.constant 2 : index
  %zeros = arith.constant dense<0.0> : tensor<1x11x8xf32>
  %spaced = tensor.insert_slice %x into %zeros[0, 2, 0] [1, 4, 8] [1, 2, 1] : tensor<1x4x8xf32> into tensor<1x11x8xf32>
  %empty = tensor.empty() : tensor<3x8x5xf32>
  %flipped = linalg.generic {indexing_maps = [affine_map<(t, c, k) -> (t, c, k)>], iterator_types = ["parallel", "parallel", "parallel"]} outs(%empty : tensor<3x8x5xf32>) {
  ^bb0(%out: f32):
    %t = linalg.index 0 : index
    %c = linalg.index 1 : index
    %k = linalg.index 2 : index
    %back = arith.subi %c2, %t : index
    %weight = tensor.extract %w[%back, %c, %k] : tensor<3x8x5xf32>
    linalg.yield %weight : f32
  } -> tensor<3x8x5xf32>
  %start = arith.constant dense<0.0> : tensor<1x9x5xf32>
  %0 = linalg.conv_1d_nwc_wcf ins(%spaced, %flipped : tensor<1x11x8xf32>, tensor<3x8x5xf32>) outs(%start : tensor<1x9x5xf32>) -> tensor<1x9x5xf32>
  return %0 : tensor<1x9x5xf32>
}

// CHECK-LABEL: @weight_gradient_as_a_generic
// CHECK: "convgemm.conv"(%arg1, %arg0
// CHECK: batch = 4 : i64, channels = [0, 8], direction = "backward-weight", filters = 6 : i64
// CHECK-SAME: {dilation = 2 : i64, outputs = 3 : i64, size = 11 : i64, taps = 5 : i64}
func.func @weight_gradient_as_a_generic(%dy: tensor<?x5x6xf32>, %x: tensor<?x11x4xf32>) -> tensor<6x3x4xf32> {
  %start = arith.constant dense<0.0> : tensor<6x3x4xf32>
  %0 = linalg.generic {
      indexing_maps = [affine_map<(o, k, n, t, c) -> (n, o, k)>, affine_map<(o, k, n, t, c) -> (n, o * 2 + t, c)>, affine_map<(o, k, n, t, c) -> (k, t, c)>],
      iterator_types = ["reduction", "parallel", "reduction", "parallel", "parallel"]}
      ins(%dy, %x : tensor<?x5x6xf32>, tensor<?x11x4xf32>) outs(%start : tensor<6x3x4xf32>) {
  ^bb0(%a: f32, %b: f32, %sum: f32):
    %product = arith.mulf %a, %b : f32
    %next = arith.addf %product, %sum : f32
    linalg.yield %next : f32
  } -> tensor<6x3x4xf32>
  return %0 : tensor<6x3x4xf32>
}

// A zero point becomes the filter's sums, which are the same convolution over ones.
// CHECK-LABEL: @zero_point
// CHECK-NOT: tensor.pad
// CHECK: %[[SUMS:.+]] = "convgemm.conv"(%{{.+}}, %arg1)
// CHECK: "convgemm.conv"(%arg0, %arg1, %[[SUMS]])
// CHECK: arith.muli
// CHECK: arith.subi
func.func @zero_point(%x: tensor<2x4x4x8xi8>, %w: tensor<3x3x8x5xi8>) -> tensor<2x4x4x5xi32> {
  %byte = arith.constant -7 : i8
  %point = arith.constant -7 : i32
  %none = arith.constant 0 : i32
  %p = tensor.pad %x low[0, 1, 1, 0] high[0, 1, 1, 0] {
  ^bb0(%a: index, %b: index, %c: index, %d: index):
    tensor.yield %byte : i8
  } : tensor<2x4x4x8xi8> to tensor<2x6x6x8xi8>
  %start = arith.constant dense<0> : tensor<2x4x4x5xi32>
  %0 = linalg.conv_2d_nhwc_hwcf_q ins(%p, %w, %point, %none : tensor<2x6x6x8xi8>, tensor<3x3x8x5xi8>, i32, i32)
      outs(%start : tensor<2x4x4x5xi32>) -> tensor<2x4x4x5xi32>
  return %0 : tensor<2x4x4x5xi32>
}

// CHECK-LABEL: @lookalikes
// CHECK: %[[PADDED:.+]] = tensor.pad
// CHECK: "convgemm.conv"(%[[PADDED]]
// CHECK: linalg.pooling_nwc_sum
// CHECK: linalg.generic
// CHECK: arith.maximumf
func.func @lookalikes(%x: tensor<1x6x4xf32>, %w: tensor<3x4xf32>, %window: tensor<3xf32>, %y: tensor<1x6x4xf32>)
    -> (tensor<1x6x4xf32>, tensor<1x6x4xf32>, tensor<1x6x4xf32>) {
  %one = arith.constant 1.0 : f32
  %p = tensor.pad %x low[0, 1, 0] high[0, 1, 0] {
  ^bb0(%a: index, %b: index, %c: index):
    tensor.yield %one : f32
  } : tensor<1x6x4xf32> to tensor<1x8x4xf32>
  %0 = linalg.depthwise_conv_1d_nwc_wc ins(%p, %w : tensor<1x8x4xf32>, tensor<3x4xf32>) outs(%y : tensor<1x6x4xf32>) -> tensor<1x6x4xf32>
  %1 = linalg.pooling_nwc_sum ins(%p, %window : tensor<1x8x4xf32>, tensor<3xf32>) outs(%y : tensor<1x6x4xf32>) -> tensor<1x6x4xf32>
  %2 = linalg.generic {
      indexing_maps = [affine_map<(n, o, c, t) -> (n, o + t, c)>, affine_map<(n, o, c, t) -> (t, c)>, affine_map<(n, o, c, t) -> (n, o, c)>],
      iterator_types = ["parallel", "parallel", "parallel", "reduction"]}
      ins(%p, %w : tensor<1x8x4xf32>, tensor<3x4xf32>) outs(%y : tensor<1x6x4xf32>) {
  ^bb0(%a: f32, %b: f32, %most: f32):
    %product = arith.mulf %a, %b : f32
    %next = arith.maximumf %product, %most : f32
    linalg.yield %next : f32
  } -> tensor<1x6x4xf32>
  return %0, %1, %2 : tensor<1x6x4xf32>, tensor<1x6x4xf32>, tensor<1x6x4xf32>
}
