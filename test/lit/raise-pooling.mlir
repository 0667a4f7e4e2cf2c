// RUN: iree-opt --convgemm-raise-pooling %s | FileCheck %s
// RUN: iree-opt --convgemm-raise-reductions %s | FileCheck %s --check-prefix=SPIRV

!x = tensor<2x8x4xf16>
!y = tensor<2x4x4xf16>

// CHECK-LABEL: @padded_maximum
// CHECK-NOT: tensor.pad
// CHECK: "convgemm.conv"(%arg0)
// CHECK: math.exp
// CHECK: {outputs = 4 : i64, pad = 1 : i64, size = 8 : i64, stride = 2 : i64, taps = 3 : i64}
// CHECK-SAME: filterless = "max"
func.func @padded_maximum(%x: !x) -> !y {
  %least = arith.constant 0xFC00 : f16
  %start = arith.constant dense<0xFC00> : !y
  %window = tensor.empty() : tensor<3xf16>
  %padded = tensor.pad %x low[0, 1, 0] high[0, 1, 0] {
  ^bb0(%n: index, %w: index, %c: index):
    tensor.yield %least : f16
  } : !x to tensor<2x10x4xf16>
  %0 = linalg.pooling_nwc_max {strides = dense<2> : vector<1xi64>}
      ins(%padded, %window : tensor<2x10x4xf16>, tensor<3xf16>) outs(%start : !y) -> !y
  %1 = math.exp %0 : !y
  return %1 : !y
}

// The squares are never stored, and the count, which f16 cannot hold, becomes exact.
// CHECK-LABEL: @mean_square
// CHECK: "convgemm.conv"(%arg0)
// CHECK: arith.mulf
// CHECK: "convgemm.pooled"
// CHECK: arith.constant 9.000000e+04 : f32
// CHECK: filterless = "add"
func.func @mean_square(%x: tensor<2x4x300x300xf16>) -> tensor<2x4xf16> {
  %zeros = arith.constant dense<0.0> : tensor<2x4xf16>
  %count = arith.constant dense<0x7C00> : tensor<2x4xf16>
  %squares = arith.mulf %x, %x : tensor<2x4x300x300xf16>
  %sums = linalg.reduce { arith.addf } ins(%squares : tensor<2x4x300x300xf16>) outs(%zeros : tensor<2x4xf16>) dimensions = [2, 3]
  %means = arith.divf %sums, %count : tensor<2x4xf16>
  return %means : tensor<2x4xf16>
}

// CHECK-LABEL: @not_a_pooling
// CHECK: linalg.reduce
// SPIRV-LABEL: @not_a_pooling
// SPIRV: "convgemm.conv"(%arg0, %arg1)
func.func @not_a_pooling(%x: !x, %start: tensor<2x8xf16>) -> tensor<2x8xf16> {
  %sums = linalg.reduce { arith.addf } ins(%x : !x) outs(%start : tensor<2x8xf16>) dimensions = [2]
  return %sums : tensor<2x8xf16>
}

// CHECK-LABEL: @arithmetic_in_the_body
// CHECK-NOT: linalg
// CHECK: "convgemm.conv"(%arg0)
// CHECK: math.absf
// CHECK: "convgemm.pooled"
func.func @arithmetic_in_the_body(%x: tensor<2x4x9x9xf32>) -> tensor<2x4xf32> {
  %zeros = arith.constant dense<0.0> : tensor<2x4xf32>
  %sums = linalg.generic {
      indexing_maps = [affine_map<(n, c, h, w) -> (n, c, h, w)>, affine_map<(n, c, h, w) -> (n, c)>],
      iterator_types = ["parallel", "parallel", "reduction", "reduction"]}
      ins(%x : tensor<2x4x9x9xf32>) outs(%zeros : tensor<2x4xf32>) {
  ^bb0(%element: f32, %total: f32):
    %size = math.absf %element : f32
    %new = arith.addf %total, %size : f32
    linalg.yield %new : f32
  } -> tensor<2x4xf32>
  return %sums : tensor<2x4xf32>
}
