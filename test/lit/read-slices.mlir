// RUN: iree-opt --convgemm-raise --convgemm-read-slices %s | FileCheck %s

!x = tensor<6x24xf32>
!s = tensor<6x8xf32>
!w = tensor<8x8xf32>

// CHECK-LABEL: @aligned
// CHECK-NOT: tensor.extract_slice
// CHECK: "convgemm.conv"(%arg0, %arg1)
// CHECK: part = {length = 8 : i64, pitch = 24 : i64, start = 12 : i64}
func.func @aligned(%x: !x, %w: !w) -> !s {
  %zeros = arith.constant dense<0.0> : !s
  %slice = tensor.extract_slice %x[0, 12] [6, 8] [1, 1] : !x to !s
  %y = linalg.matmul ins(%slice, %w : !s, !w) outs(%zeros : !s) -> !s
  return %y : !s
}

// CHECK-LABEL: @inside_a_vector
// CHECK: tensor.extract_slice
// CHECK-NOT: part =
func.func @inside_a_vector(%x: !x, %w: !w) -> !s {
  %zeros = arith.constant dense<0.0> : !s
  %slice = tensor.extract_slice %x[0, 2] [6, 8] [1, 1] : !x to !s
  %y = linalg.matmul ins(%slice, %w : !s, !w) outs(%zeros : !s) -> !s
  return %y : !s
}
