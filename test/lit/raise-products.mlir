// RUN: iree-opt --convgemm-raise --convgemm-strict %s | FileCheck %s

// A linear layer as PyTorch writes it: flattened rows, and a copy of the weights for each.
// CHECK-LABEL: @linear
// CHECK-NOT: linalg.broadcast
// CHECK: "convgemm.conv"(%arg0, %arg1)
// CHECK: batch = 2 : i64, channels = 8 : i64, direction = "forward", filters = 4 : i64, groups = 1
// CHECK-SAME: layout = ["n", "0", "1", "c"]}, {dtype = "f32", layout = ["c", "k"]}
// CHECK-SAME: layout = ["n0", "1", "k"]
func.func @linear(%x: tensor<2x3x5x8xf32>, %w: tensor<8x4xf32>) -> tensor<6x5x4xf32> {
  %zeros = arith.constant dense<0.0> : tensor<6x5x4xf32>
  %empty = tensor.empty() : tensor<2x3x8x4xf32>
  %copies = linalg.broadcast ins(%w : tensor<8x4xf32>) outs(%empty : tensor<2x3x8x4xf32>) dimensions = [0, 1]
  %a = tensor.collapse_shape %x [[0, 1], [2], [3]] : tensor<2x3x5x8xf32> into tensor<6x5x8xf32>
  %b = tensor.collapse_shape %copies [[0, 1], [2], [3]] : tensor<2x3x8x4xf32> into tensor<6x8x4xf32>
  %y = linalg.batch_matmul ins(%a, %b : tensor<6x5x8xf32>, tensor<6x8x4xf32>) outs(%zeros : tensor<6x5x4xf32>) -> tensor<6x5x4xf32>
  return %y : tensor<6x5x4xf32>
}

// Neither of these is an error, strict or not.
// CHECK-LABEL: @left_to_iree
// CHECK-NOT: convgemm.conv
func.func @left_to_iree(%x: tensor<4x4xf32>, %q: tensor<4x4xi8>, %d: tensor<4x4xf64>) -> (tensor<4x4xf32>, tensor<4x4xf64>) {
  %w = arith.sitofp %q : tensor<4x4xi8> to tensor<4x4xf32>
  %0 = linalg.matmul ins(%x, %w : tensor<4x4xf32>, tensor<4x4xf32>) outs(%x : tensor<4x4xf32>) -> tensor<4x4xf32>
  %1 = linalg.matmul ins(%d, %d : tensor<4x4xf64>, tensor<4x4xf64>) outs(%d : tensor<4x4xf64>) -> tensor<4x4xf64>
  return %0, %1 : tensor<4x4xf32>, tensor<4x4xf64>
}
