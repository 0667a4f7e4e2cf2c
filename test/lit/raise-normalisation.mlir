// RUN: iree-opt --convgemm-raise --convgemm-raise-normalisation %s | FileCheck %s

!y = tensor<6x6xf32>

// CHECK-LABEL: @over_channels
// CHECK: %[[Y:.+]] = "convgemm.conv"(%arg0, %arg1)
// CHECK: %[[Z:.+]] = "convgemm.conv"(%[[Y]])
// CHECK: "convgemm.row_add"
// CHECK-NEXT: arith.divf
// CHECK: filterless = ""
// CHECK-SAME: layout = ["n", "g"]
// CHECK-NEXT: return %[[Y]], %[[Z]]
func.func @over_channels(%x: !y, %w: !y) -> (!y, !y) {
  %zeros = arith.constant dense<0.0> : !y
  %start = arith.constant dense<0.0> : tensor<6xf32>
  %y = linalg.matmul ins(%x, %w : !y, !y) outs(%zeros : !y) -> !y
  %sums = linalg.reduce { arith.addf } ins(%y : !y) outs(%start : tensor<6xf32>) dimensions = [1]
  %spread = linalg.broadcast ins(%sums : tensor<6xf32>) outs(%zeros : !y) dimensions = [1]
  %z = arith.divf %y, %spread : !y
  return %y, %z : !y, !y
}

// Each column is divided by another row's sum.
// CHECK-LABEL: @spread_the_other_way
// CHECK-NOT: convgemm.row_add
func.func @spread_the_other_way(%x: !y, %w: !y) -> !y {
  %zeros = arith.constant dense<0.0> : !y
  %start = arith.constant dense<0.0> : tensor<6xf32>
  %y = linalg.matmul ins(%x, %w : !y, !y) outs(%zeros : !y) -> !y
  %sums = linalg.reduce { arith.addf } ins(%y : !y) outs(%start : tensor<6xf32>) dimensions = [1]
  %spread = linalg.broadcast ins(%sums : tensor<6xf32>) outs(%zeros : !y) dimensions = [0]
  %z = arith.divf %y, %spread : !y
  return %z : !y
}
