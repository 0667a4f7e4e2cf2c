// RUN: iree-opt --convgemm-repair-input %s | FileCheck %s

// CHECK-LABEL: func.func @right_in_iree(
// CHECK-NOT: linalg
// CHECK: "onnx.Conv"
func.func @right_in_iree(%x: !torch.vtensor<[1,4,9],f32>, %w: !torch.vtensor<[6,4,3],f32>) -> !torch.vtensor<[1,6,9],f32> {
  %y = torch.operator "onnx.Conv"(%x, %w) {torch.onnx.pads = [0 : si64, 2 : si64]}
      : (!torch.vtensor<[1,4,9],f32>, !torch.vtensor<[6,4,3],f32>)
      -> !torch.vtensor<[1,6,9],f32>
  return %y : !torch.vtensor<[1,6,9],f32>
}

// CHECK-LABEL: func.func @depthwise_3d(
// CHECK: tensor.pad {{.*}} low[0, 0, 1, 1, 1] high[0, 0, 0, 1, 1]
// CHECK: linalg.generic {{.*}}"reduction"{{.*}} ins({{.*}} : tensor<1x4x1x6x7x7xf32>, tensor<4x1x1x2x3x3xf32>)
func.func @depthwise_3d(%x: !torch.vtensor<[1,4,5,5,5],f32>, %w: !torch.vtensor<[4,1,2,3,3],f32>) -> !torch.vtensor<[1,4,5,5,5],f32> {
  %y = torch.operator "onnx.Conv"(%x, %w) {torch.onnx.auto_pad = "SAME_LOWER", torch.onnx.group = 4 : si64}
      : (!torch.vtensor<[1,4,5,5,5],f32>, !torch.vtensor<[4,1,2,3,3],f32>)
      -> !torch.vtensor<[1,4,5,5,5],f32>
  return %y : !torch.vtensor<[1,4,5,5,5],f32>
}

// CHECK-LABEL: func.func @transposed_asymmetric(
// CHECK: tensor.insert_slice {{.*}}[0, 0, 2] {{.*}} into tensor<?x4x12xf32>
// CHECK: linalg.generic {{.*}}"reduction"{{.*}} ins({{.*}} : tensor<?x4x12xf32>, tensor<4x6x3xf32>)
func.func @transposed_asymmetric(%x: !torch.vtensor<[?,4,5],f32>, %w: !torch.vtensor<[4,6,3],f32>) -> !torch.vtensor<[?,6,10],f32> {
  %y = torch.operator "onnx.ConvTranspose"(%x, %w) {torch.onnx.pads = [0 : si64, 1 : si64], torch.onnx.strides = [2 : si64]}
      : (!torch.vtensor<[?,4,5],f32>, !torch.vtensor<[4,6,3],f32>)
      -> !torch.vtensor<[?,6,10],f32>
  return %y : !torch.vtensor<[?,6,10],f32>
}

// CHECK-LABEL: func.func @transposed_depthwise(
// CHECK: linalg.generic {{.*}}"reduction"{{.*}} ins({{.*}} : tensor<1x2x1x9xf32>, tensor<2x1x1x3xf32>)
func.func @transposed_depthwise(%x: !torch.vtensor<[1,2,5],f32>, %w: !torch.vtensor<[2,1,3],f32>) -> !torch.vtensor<[1,2,7],f32> {
  %y = torch.operator "onnx.ConvTranspose"(%x, %w) {torch.onnx.group = 2 : si64}
      : (!torch.vtensor<[1,2,5],f32>, !torch.vtensor<[2,1,3],f32>)
      -> !torch.vtensor<[1,2,7],f32>
  return %y : !torch.vtensor<[1,2,7],f32>
}

// CHECK-LABEL: func.func @transposed_output_shape(
// CHECK: tensor.insert_slice {{.*}}[0, 0, 1] {{.*}} into tensor<1x4x12xf32>
func.func @transposed_output_shape(%x: !torch.vtensor<[1,4,5],f32>, %w: !torch.vtensor<[4,6,3],f32>) -> !torch.vtensor<[1,6,10],f32> {
  %y = torch.operator "onnx.ConvTranspose"(%x, %w) {torch.onnx.output_shape = [10 : si64], torch.onnx.strides = [2 : si64]}
      : (!torch.vtensor<[1,4,5],f32>, !torch.vtensor<[4,6,3],f32>)
      -> !torch.vtensor<[1,6,10],f32>
  return %y : !torch.vtensor<[1,6,10],f32>
}

// CHECK-LABEL: func.func @wrap_by_run_time_amounts(
// CHECK: tensor.extract {{.*}} : tensor<4xi64>
// CHECK: linalg.generic {{.*}} outs({{.*}} : tensor<?x?xf32>)
// CHECK: arith.remsi
func.func @wrap_by_run_time_amounts(%x: !torch.vtensor<[4,9],f32>, %pads: !torch.vtensor<[4],si64>) -> !torch.vtensor<[?,?],f32> {
  %y = torch.operator "onnx.Pad"(%x, %pads) {torch.onnx.mode = "wrap"}
      : (!torch.vtensor<[4,9],f32>, !torch.vtensor<[4],si64>)
      -> !torch.vtensor<[?,?],f32>
  return %y : !torch.vtensor<[?,?],f32>
}

// CHECK-LABEL: func.func @integer_pads_with_zero_point(
// CHECK: %[[POINT:.+]] = arith.constant -7 : i8
// CHECK: tensor.pad {{.*}} low[0, 0, 0] high[0, 0, 2]
// CHECK: tensor.yield %[[POINT]]
// CHECK: linalg.generic {{.*}}"reduction"{{.*}} ins({{.*}} : tensor<1x4x11xi8>, tensor<2x4x3xi8>, i32, i32)
func.func @integer_pads_with_zero_point(%x: !torch.vtensor<[1,4,9],ui8>, %w: !torch.vtensor<[2,4,3],si8>) -> !torch.vtensor<[1,2,9],si32> {
  %point = torch.operator "onnx.Constant"() {torch.onnx.value = dense_resource<point> : tensor<ui8>} : () -> !torch.vtensor<[],ui8>
  %y = torch.operator "onnx.ConvInteger"(%x, %w, %point) {torch.onnx.pads = [0 : si64, 2 : si64]}
      : (!torch.vtensor<[1,4,9],ui8>, !torch.vtensor<[2,4,3],si8>, !torch.vtensor<[],ui8>)
      -> !torch.vtensor<[1,2,9],si32>
  return %y : !torch.vtensor<[1,2,9],si32>
}

// CHECK-LABEL: func.func @integer_zero_point_per_channel(
// CHECK: %[[TOTAL:.+]] = linalg.generic {{.*}}"reduction"{{.*}} ins({{.*}} : tensor<1x4x9xi8>, tensor<2x4x3xi8>, i32, i32)
// CHECK: %[[EXCESS:.+]] = linalg.generic {{.*}}"reduction"{{.*}} ins({{.*}} : tensor<1x4x9xi8>, tensor<2x4x3xi8>, i32, i32)
// CHECK: linalg.generic {{.*}} ins(%[[TOTAL]], %[[EXCESS]] :
// CHECK: arith.subi
func.func @integer_zero_point_per_channel(%x: !torch.vtensor<[1,4,9],si8>, %w: !torch.vtensor<[2,4,3],si8>, %x0: !torch.vtensor<[],si8>, %w0: !torch.vtensor<[2],si8>) -> !torch.vtensor<[1,2,7],si32> {
  %y = torch.operator "onnx.ConvInteger"(%x, %w, %x0, %w0)
      : (!torch.vtensor<[1,4,9],si8>, !torch.vtensor<[2,4,3],si8>, !torch.vtensor<[],si8>, !torch.vtensor<[2],si8>)
      -> !torch.vtensor<[1,2,7],si32>
  return %y : !torch.vtensor<[1,2,7],si32>
}

// CHECK-LABEL: func.func @qlinear_per_channel_bias(
// CHECK: linalg.generic {{.*}}"reduction"{{.*}} ins({{.*}} : tensor<1x4x9xi8>, tensor<2x4x3xi8>, i32, i32)
// CHECK-NOT: "reduction"
// CHECK: math.roundeven
func.func @qlinear_per_channel_bias(%x: !torch.vtensor<[1,4,9],si8>, %w: !torch.vtensor<[2,4,3],si8>, %b: !torch.vtensor<[2],si32>, %scale: !torch.vtensor<[],f32>, %scales: !torch.vtensor<[2],f32>, %point: !torch.vtensor<[],si8>) -> !torch.vtensor<[1,2,7],si8> {
  %zeros = torch.operator "onnx.Constant"() {torch.onnx.value = dense_resource<zeros> : tensor<2xsi8>} : () -> !torch.vtensor<[2],si8>
  %y = torch.operator "onnx.QLinearConv"(%x, %scale, %point, %w, %scales, %zeros, %scale, %point, %b)
      : (!torch.vtensor<[1,4,9],si8>, !torch.vtensor<[],f32>, !torch.vtensor<[],si8>, !torch.vtensor<[2,4,3],si8>, !torch.vtensor<[2],f32>, !torch.vtensor<[2],si8>, !torch.vtensor<[],f32>, !torch.vtensor<[],si8>, !torch.vtensor<[2],si32>)
      -> !torch.vtensor<[1,2,7],si8>
  return %y : !torch.vtensor<[1,2,7],si8>
}

// CHECK-LABEL: func.func @average_without_its_padding(
// CHECK: linalg.generic {{.*}}"reduction"{{.*}} outs({{.*}} : tensor<1x4x3xf32>)
// CHECK: arith.constant dense<[2.000000e+00, 3.000000e+00, 2.000000e+00]>
func.func @average_without_its_padding(%x: !torch.vtensor<[1,4,5],f16>) -> !torch.vtensor<[1,4,3],f16> {
  %y = torch.operator "onnx.AveragePool"(%x)
      {torch.onnx.kernel_shape = [3 : si64], torch.onnx.pads = [1 : si64, 1 : si64], torch.onnx.strides = [2 : si64]}
      : (!torch.vtensor<[1,4,5],f16>) -> !torch.vtensor<[1,4,3],f16>
  return %y : !torch.vtensor<[1,4,3],f16>
}

// CHECK-LABEL: func.func @pixel_shuffle(
// CHECK: torch.aten.pixel_shuffle %arg0, %int2
func.func @pixel_shuffle(%x: !torch.vtensor<[1,8,3,3],f32>) -> !torch.vtensor<[1,2,6,6],f32> {
  %y = torch.operator "onnx.DepthToSpace"(%x) {torch.onnx.blocksize = 2 : si64, torch.onnx.mode = "CRD"}
      : (!torch.vtensor<[1,8,3,3],f32>) -> !torch.vtensor<[1,2,6,6],f32>
  return %y : !torch.vtensor<[1,2,6,6],f32>
}

{-#
  dialect_resources: {
    builtin: {
      point: "0x0800000079",
      zeros: "0x080000000000"
    }
  }
#-}
