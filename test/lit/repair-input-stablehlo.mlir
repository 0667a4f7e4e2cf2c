// RUN: iree-opt --convgemm-repair-input %s | FileCheck %s

// CHECK: affine_map<(d0, d1, d2, d3, d4, d5) -> (d0, d1 + d5 * 2, d2, d4)>

// CHECK-LABEL: func.func @dilated_groups(
// CHECK: linalg.generic {{.*}}"reduction"{{.*}} ins({{.*}} : tensor<1x9x2x2xf32>, tensor<3x2x2x3xf32>)
func.func @dilated_groups(%x: tensor<1x9x4xf32>, %w: tensor<3x2x6xf32>) -> tensor<1x5x6xf32> {
  %y = stablehlo.convolution(%x, %w) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f], window = {rhs_dilate = [2]}
      {batch_group_count = 1 : i64, feature_group_count = 2 : i64}
      : (tensor<1x9x4xf32>, tensor<3x2x6xf32>) -> tensor<1x5x6xf32>
  return %y : tensor<1x5x6xf32>
}

// CHECK-LABEL: func.func @right_in_iree(
// CHECK-NEXT: stablehlo.convolution
func.func @right_in_iree(%x: tensor<?x9x4xf32>, %w: tensor<3x4x6xf32>) -> tensor<?x7x6xf32> {
  %y = stablehlo.convolution(%x, %w) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f], window = {}
      {batch_group_count = 1 : i64, feature_group_count = 1 : i64}
      : (tensor<?x9x4xf32>, tensor<3x4x6xf32>) -> tensor<?x7x6xf32>
  return %y : tensor<?x7x6xf32>
}

// CHECK-LABEL: func.func @dynamic_width(
// CHECK: tensor.pad {{.*}} low[0, 1, 0] high[0, 1, 0]
// CHECK: linalg.generic {{.*}}"reduction"{{.*}} ins({{.*}} : tensor<1x?x4xf32>, tensor<3x4x6xf32>)
func.func @dynamic_width(%x: tensor<1x?x4xf32>, %w: tensor<3x4x6xf32>) -> tensor<1x?x6xf32> {
  %y = stablehlo.convolution(%x, %w) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f], window = {pad = [[1, 1]]}
      {batch_group_count = 1 : i64, feature_group_count = 1 : i64}
      : (tensor<1x?x4xf32>, tensor<3x4x6xf32>) -> tensor<1x?x6xf32>
  return %y : tensor<1x?x6xf32>
}

// CHECK-LABEL: func.func @dynamic_batch_groups(
// CHECK: linalg.generic {{.*}}"reduction"{{.*}} ins({{.*}} : tensor<?x9x2x2xf32>, tensor<3x2x2x3xf32>)
func.func @dynamic_batch_groups(%x: tensor<?x9x4xf32>, %w: tensor<3x2x6xf32>) -> tensor<?x7x6xf32> {
  %y = stablehlo.convolution(%x, %w) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f], window = {}
      {batch_group_count = 1 : i64, feature_group_count = 2 : i64}
      : (tensor<?x9x4xf32>, tensor<3x2x6xf32>) -> tensor<?x7x6xf32>
  return %y : tensor<?x7x6xf32>
}

// CHECK-LABEL: func.func @dynamic_batch_cropped(
// CHECK: tensor.extract_slice {{.*}}[0, 2, 0]
// CHECK: linalg.generic {{.*}}"reduction"{{.*}} ins({{.*}} : tensor<?x7x4xf32>, tensor<3x4x6xf32>)
func.func @dynamic_batch_cropped(%x: tensor<?x9x4xf32>, %w: tensor<3x4x6xf32>) -> tensor<?x5x6xf32> {
  %y = stablehlo.convolution(%x, %w) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f], window = {pad = [[-2, 0]]}
      {batch_group_count = 1 : i64, feature_group_count = 1 : i64}
      : (tensor<?x9x4xf32>, tensor<3x4x6xf32>) -> tensor<?x5x6xf32>
  return %y : tensor<?x5x6xf32>
}

// CHECK-LABEL: func.func @reversed_depthwise(
// CHECK: tensor.extract {{.*}} : tensor<3x1x4xf32>
// CHECK: linalg.generic {{.*}}"reduction"{{.*}} ins({{.*}} : tensor<1x9x4x1xf32>, tensor<3x1x4x1xf32>)
func.func @reversed_depthwise(%x: tensor<1x9x4xf32>, %w: tensor<3x1x4xf32>) -> tensor<1x7x4xf32> {
  %y = stablehlo.convolution(%x, %w) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f], window = {reverse = [true]}
      {batch_group_count = 1 : i64, feature_group_count = 4 : i64}
      : (tensor<1x9x4xf32>, tensor<3x1x4xf32>) -> tensor<1x7x4xf32>
  return %y : tensor<1x7x4xf32>
}

// CHECK-LABEL: func.func @unsigned(
// CHECK: arith.constant -128 : i8
// CHECK: linalg.generic {{.*}}"reduction"{{.*}} ins({{.*}} : tensor<1x9x4xi8>, tensor<3x4x6xi8>, i32, i32)
func.func @unsigned(%x: tensor<1x9x4xui8>, %w: tensor<3x4x6xui8>) -> tensor<1x7x6xi32> {
  %y = stablehlo.convolution(%x, %w) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f], window = {}
      {batch_group_count = 1 : i64, feature_group_count = 1 : i64}
      : (tensor<1x9x4xui8>, tensor<3x4x6xui8>) -> tensor<1x7x6xi32>
  return %y : tensor<1x7x6xi32>
}

// CHECK-LABEL: func.func @run_time_padding(
// CHECK: tensor.pad {{.*}} low[0, %{{.+}}, 0] high[0, %{{.+}}, 0]
// CHECK: linalg.generic {{.*}}"reduction"{{.*}} ins({{.*}} : tensor<1x?x4xf32>, tensor<3x4x6xf32>)
func.func @run_time_padding(%x: tensor<1x?x4xf32>, %w: tensor<3x4x6xf32>, %pads: tensor<1x2xi32>) -> tensor<1x?x6xf32> {
  %y = "stablehlo.dynamic_conv"(%x, %w, %pads) {
    batch_group_count = 1 : i64, feature_group_count = 1 : i64, window_strides = array<i64: 2>,
    dimension_numbers = #stablehlo.conv<[b, 0, f]x[0, i, o]->[b, 0, f]>
  } : (tensor<1x?x4xf32>, tensor<3x4x6xf32>, tensor<1x2xi32>) -> tensor<1x?x6xf32>
  return %y : tensor<1x?x6xf32>
}
