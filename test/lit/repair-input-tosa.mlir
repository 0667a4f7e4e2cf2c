// RUN: iree-opt --convgemm-repair-input %s | FileCheck %s

// CHECK-LABEL: func.func @right_in_iree(
// CHECK-NOT: linalg
// CHECK: tosa.transpose_conv2d
func.func @right_in_iree(%x: tensor<1x5x5x4xf32>, %w: tensor<6x3x3x4xf32>, %b: tensor<6xf32>) -> tensor<1x10x11x6xf32> {
  %zero = tosa.const values(dense<0.0> : tensor<1xf32>) : () -> tensor<1xf32>
  %y = tosa.transpose_conv2d %x, %w, %b, %zero, %zero out_pad([-1, 0, 0, 0]) stride([2, 2]) acc_type(f32)
      : (tensor<1x5x5x4xf32>, tensor<6x3x3x4xf32>, tensor<6xf32>, tensor<1xf32>, tensor<1xf32>)
      -> tensor<1x10x11x6xf32>
  return %y : tensor<1x10x11x6xf32>
}

// CHECK-LABEL: func.func @transposed_dynamic(
// CHECK: tensor.insert_slice {{.*}}[0, 1, 2, 0] {{.*}} [1, 2, 2, 1]
// CHECK: linalg.generic {{.*}}"reduction"{{.*}} ins({{.*}} : tensor<?x12x13x4xf32>, tensor<6x3x3x4xf32>)
func.func @transposed_dynamic(%x: tensor<?x5x5x4xf32>, %w: tensor<6x3x3x4xf32>, %b: tensor<6xf32>) -> tensor<?x10x11x6xf32> {
  %zero = tosa.const values(dense<0.0> : tensor<1xf32>) : () -> tensor<1xf32>
  %y = tosa.transpose_conv2d %x, %w, %b, %zero, %zero out_pad([-1, 0, 0, 0]) stride([2, 2]) acc_type(f32)
      : (tensor<?x5x5x4xf32>, tensor<6x3x3x4xf32>, tensor<6xf32>, tensor<1xf32>, tensor<1xf32>)
      -> tensor<?x10x11x6xf32>
  return %y : tensor<?x10x11x6xf32>
}

// CHECK-LABEL: func.func @run_time_zero_points(
// CHECK: tensor.extract {{.*}} : tensor<1xi8>
// CHECK: linalg.generic {{.*}}"reduction"{{.*}} ins({{.*}} : tensor<1x5x5x4x1xi8>, tensor<3x3x4x1x2xi8>, i32, i32)
func.func @run_time_zero_points(%x: tensor<1x5x5x4xi8>, %w: tensor<3x3x4x2xi8>, %b: tensor<8xi32>, %point: tensor<1xi8>) -> tensor<1x3x3x8xi32> {
  %y = tosa.depthwise_conv2d %x, %w, %b, %point, %point pad([0, 0, 0, 0]) stride([1, 1]) dilation([1, 1]) acc_type(i32)
      : (tensor<1x5x5x4xi8>, tensor<3x3x4x2xi8>, tensor<8xi32>, tensor<1xi8>, tensor<1xi8>)
      -> tensor<1x3x3x8xi32>
  return %y : tensor<1x3x3x8xi32>
}
