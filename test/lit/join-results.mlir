// RUN: iree-opt --convgemm-raise --convgemm-join-results %s | FileCheck %s

!x = tensor<6x8xf32>
!w = tensor<8x4xf32>
!y = tensor<6x4xf32>

// CHECK-LABEL: @aligned
// CHECK: %[[WHOLE:.+]] = flow.tensor.alloca : tensor<6x16xf32>
// CHECK: %[[A:.+]] = "convgemm.conv"(%arg0, %arg1, %[[WHOLE]])
// CHECK: part = {length = 4 : i64, pitch = 16 : i64, start = 12 : i64}
// CHECK: %[[B:.+]] = "convgemm.conv"(%arg0, %arg2, %[[A]])
// CHECK: part = {length = 4 : i64, pitch = 16 : i64, start = 0 : i64}
// CHECK: tensor.insert_slice %arg0 into %[[B]][0, 4] [6, 8]
// CHECK-NOT: tensor.concat
func.func @aligned(%x: !x, %v: !w, %w: !w) -> tensor<6x16xf32> {
  %zeros = arith.constant dense<0.0> : !y
  %a = linalg.matmul ins(%x, %v : !x, !w) outs(%zeros : !y) -> !y
  %b = linalg.matmul ins(%x, %w : !x, !w) outs(%zeros : !y) -> !y
  %y = tensor.concat dim(1) %b, %x, %a : (!y, !x, !y) -> tensor<6x16xf32>
  return %y : tensor<6x16xf32>
}

// CHECK-LABEL: @at_an_odd_byte
// CHECK: tensor.concat
func.func @at_an_odd_byte(%x: !x, %w: !w, %z: tensor<6x2xf32>) -> tensor<6x8xf32> {
  %zeros = arith.constant dense<0.0> : !y
  %a = linalg.matmul ins(%x, %w : !x, !w) outs(%zeros : !y) -> !y
  %y = tensor.concat dim(1) %z, %a, %z : (tensor<6x2xf32>, !y, tensor<6x2xf32>) -> !x
  return %y : !x
}
