// RUN: iree-opt --convgemm-raise-resampling %s | FileCheck %s

#each = affine_map<(n, w) -> (n, w)>

// Each element that it blends is an operand, and the weights are a table.
// CHECK-LABEL: @blended
// CHECK: %[[WEIGHTS:.+]] = arith.constant dense<[0.000000e+00, 5.000000e-01, 0.000000e+00, {{.*}} tensor<8xf32>
// CHECK-NOT: linalg.generic
// CHECK: "convgemm.conv"(%arg0, %arg0, %[[WEIGHTS]])
// CHECK: places = [{divisor = 2 : i64, first = 0 : i64, last = 3 : i64, letter = "g", size = 4 : i64}]
// CHECK-SAME: places = [{divisor = 2 : i64, first = 1 : i64, last = 3 : i64, letter = "g", offset = 2 : i64, size = 4 : i64}]
func.func @blended(%x: tensor<2x4xf32>) -> tensor<2x8xf32> {
  %empty = tensor.empty() : tensor<2x8xf32>
  %half = arith.constant 0.5 : f32
  %one = arith.constant 1 : index
  %three = arith.constant 3 : index
  %y = linalg.generic {indexing_maps = [#each], iterator_types = ["parallel", "parallel"]}
      outs(%empty : tensor<2x8xf32>) {
    ^bb0(%unused: f32):
      %n = linalg.index 0 : index
      %w = linalg.index 1 : index
      %whole = arith.index_cast %w : index to i32
      %real = arith.sitofp %whole : i32 to f32
      %place = arith.mulf %real, %half : f32
      %floor = math.floor %place : f32
      %rest = arith.subf %place, %floor : f32
      %number = arith.fptosi %floor : f32 to i32
      %left = arith.index_cast %number : i32 to index
      %next = arith.addi %left, %one : index
      %right = arith.minsi %next, %three : index
      %a = tensor.extract %x[%n, %left] : tensor<2x4xf32>
      %b = tensor.extract %x[%n, %right] : tensor<2x4xf32>
      %rise = arith.subf %b, %a : f32
      %part = arith.mulf %rise, %rest : f32
      %sum = arith.addf %a, %part : f32
      linalg.yield %sum : f32
  } -> tensor<2x8xf32>
  return %y : tensor<2x8xf32>
}

// CHECK-LABEL: @places_from_an_argument
// CHECK-NOT: convgemm.conv
// CHECK: linalg.generic
func.func @places_from_an_argument(%x: tensor<2x4xf32>, %places: tensor<2x8xi32>) -> tensor<2x8xf32> {
  %empty = tensor.empty() : tensor<2x8xf32>
  %y = linalg.generic {indexing_maps = [#each, #each], iterator_types = ["parallel", "parallel"]}
      ins(%places : tensor<2x8xi32>) outs(%empty : tensor<2x8xf32>) {
    ^bb0(%place: i32, %unused: f32):
      %n = linalg.index 0 : index
      %w = arith.index_cast %place : i32 to index
      %a = tensor.extract %x[%n, %w] : tensor<2x4xf32>
      linalg.yield %a : f32
  } -> tensor<2x8xf32>
  return %y : tensor<2x8xf32>
}
