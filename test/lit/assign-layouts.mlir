// RUN: iree-opt --convgemm-raise %s | iree-opt --convgemm-assign-layouts | FileCheck %s

!x = tensor<2x16x8x8xf32>
!small = tensor<2x16x4x4xf32>

// The signature stays NCHW. The last kernel writes it so.
// CHECK-LABEL: @through_pooling
// CHECK-SAME: -> tensor<2x16x4x4xf32>
// CHECK: %[[X:.+]] = linalg.transpose ins(%arg0 {{.*}} permutation = [0, 2, 3, 1]
// CHECK: "convgemm.conv"(%[[X]]
// CHECK: result = {dtype = "f32", layout = ["n", "0", "1", "k"]}
// CHECK-NOT: linalg.transpose
// CHECK: %[[POOLED:.+]] = linalg.pooling_nhwc_max
// CHECK-NOT: linalg.transpose
// CHECK: %[[Y:.+]] = "convgemm.conv"(%[[POOLED]]
// CHECK: result = {dtype = "f32", layout = ["n", "k", "0", "1"]}
// CHECK-NEXT: return %[[Y]]
func.func @through_pooling(%x: !x, %w: tensor<16x16x1x1xf32>) -> !small {
  %zero = arith.constant 0.0 : f32
  %zeros = arith.constant dense<0.0> : !x
  %0 = linalg.conv_2d_nchw_fchw ins(%x, %w : !x, tensor<16x16x1x1xf32>) outs(%zeros : !x) -> !x
  %window = tensor.empty() : tensor<2x2xf32>
  %empty = tensor.empty() : !small
  %start = linalg.fill ins(%zero : f32) outs(%empty : !small) -> !small
  %1 = linalg.pooling_nchw_max {strides = dense<2> : vector<2xi64>} ins(%0, %window : !x, tensor<2x2xf32>) outs(%start : !small) -> !small
  %2 = linalg.conv_2d_nchw_fchw ins(%1, %w : !small, tensor<16x16x1x1xf32>) outs(%start : !small) -> !small
  return %2 : !small
}

// CHECK-LABEL: @a_photograph_is_read_as_it_is
// CHECK-NOT: linalg.transpose
// CHECK: "convgemm.conv"(%arg0, %arg1)
func.func @a_photograph_is_read_as_it_is(%x: tensor<2x3x10x10xf32>, %w: tensor<16x3x3x3xf32>) -> !x {
  %zeros = arith.constant dense<0.0> : !x
  %0 = linalg.conv_2d_nchw_fchw ins(%x, %w : tensor<2x3x10x10xf32>, tensor<16x3x3x3xf32>) outs(%zeros : !x) -> !x
  return %0 : !x
}

// A thin layer takes less time than a copy of its argument would.
// CHECK-LABEL: @a_thin_layer_reads_its_arguments_as_they_are
// CHECK-NOT: linalg.transpose
// CHECK: "convgemm.conv"(%arg0, %arg1)
// CHECK-NOT: linalg.transpose
func.func @a_thin_layer_reads_its_arguments_as_they_are(%x: tensor<2x16x10x10xf32>, %w: tensor<16x3x3xf32>) -> !x {
  %zeros = arith.constant dense<0.0> : !x
  %0 = linalg.depthwise_conv_2d_nchw_chw ins(%x, %w : tensor<2x16x10x10xf32>, tensor<16x3x3xf32>) outs(%zeros : !x) -> !x
  return %0 : !x
}
