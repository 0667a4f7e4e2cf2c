// RUN: iree-opt --convgemm-repair-input %s | FileCheck %s

// CHECK-LABEL: func.func @right_in_iree(
// CHECK-NOT: linalg
// CHECK: torch.aten.conv1d.padding
func.func @right_in_iree(%x: !torch.vtensor<[1,4,9],f32>, %w: !torch.vtensor<[6,4,3],f32>) -> !torch.vtensor<[1,6,9],f32> {
  %none = torch.constant.none
  %int1 = torch.constant.int 1
  %list_1 = torch.prim.ListConstruct %int1 : (!torch.int) -> !torch.list<int>
  %same = torch.constant.str "same"
  %y = torch.aten.conv1d.padding %x, %w, %none, %list_1, %same, %list_1, %int1
      : !torch.vtensor<[1,4,9],f32>, !torch.vtensor<[6,4,3],f32>, !torch.none, !torch.list<int>, !torch.str, !torch.list<int>, !torch.int
      -> !torch.vtensor<[1,6,9],f32>
  return %y : !torch.vtensor<[1,6,9],f32>
}

// CHECK-LABEL: func.func @same_with_even_kernel(
// CHECK: tensor.pad {{.*}} low[0, 0, 1] high[0, 0, 2]
// CHECK: linalg.generic {{.*}}"reduction"{{.*}} ins({{.*}} : tensor<1x4x12xf16>, tensor<6x4x4xf16>) outs({{.*}} : tensor<1x6x9xf32>)
// CHECK: arith.truncf
func.func @same_with_even_kernel(%x: !torch.vtensor<[1,4,9],f16>, %w: !torch.vtensor<[6,4,4],f16>) -> !torch.vtensor<[1,6,9],f16> {
  %none = torch.constant.none
  %int1 = torch.constant.int 1
  %list_1 = torch.prim.ListConstruct %int1 : (!torch.int) -> !torch.list<int>
  %same = torch.constant.str "same"
  %y = torch.aten.conv1d.padding %x, %w, %none, %list_1, %same, %list_1, %int1
      : !torch.vtensor<[1,4,9],f16>, !torch.vtensor<[6,4,4],f16>, !torch.none, !torch.list<int>, !torch.str, !torch.list<int>, !torch.int
      -> !torch.vtensor<[1,6,9],f16>
  return %y : !torch.vtensor<[1,6,9],f16>
}

// CHECK-LABEL: func.func @unbatched(
// CHECK: linalg.generic {{.*}}"reduction"{{.*}} ins({{.*}} : tensor<1x4x9xf32>, tensor<6x4x3xf32>)
// CHECK: tensor.collapse_shape {{.*}} into tensor<6x7xf32>
func.func @unbatched(%x: !torch.vtensor<[4,9],f32>, %w: !torch.vtensor<[6,4,3],f32>) -> !torch.vtensor<[6,7],f32> {
  %none = torch.constant.none
  %int1 = torch.constant.int 1
  %list_1 = torch.prim.ListConstruct %int1 : (!torch.int) -> !torch.list<int>
  %int0 = torch.constant.int 0
  %list_0 = torch.prim.ListConstruct %int0 : (!torch.int) -> !torch.list<int>
  %y = torch.aten.conv1d %x, %w, %none, %list_1, %list_0, %list_1, %int1
      : !torch.vtensor<[4,9],f32>, !torch.vtensor<[6,4,3],f32>, !torch.none, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.int
      -> !torch.vtensor<[6,7],f32>
  return %y : !torch.vtensor<[6,7],f32>
}

// CHECK-LABEL: func.func @one_stride_for_two_axes(
// CHECK: linalg.generic {{.*}}"reduction"{{.*}} ins({{.*}} : tensor<1x4x9x9xf32>, tensor<6x4x3x3xf32>) outs({{.*}} : tensor<1x6x4x4xf32>)
func.func @one_stride_for_two_axes(%x: !torch.vtensor<[1,4,9,9],f32>, %w: !torch.vtensor<[6,4,3,3],f32>) -> !torch.vtensor<[1,6,4,4],f32> {
  %none = torch.constant.none
  %int2 = torch.constant.int 2
  %list_2 = torch.prim.ListConstruct %int2 : (!torch.int) -> !torch.list<int>
  %int0 = torch.constant.int 0
  %list_0 = torch.prim.ListConstruct %int0 : (!torch.int) -> !torch.list<int>
  %int1 = torch.constant.int 1
  %list_1 = torch.prim.ListConstruct %int1 : (!torch.int) -> !torch.list<int>
  %y = torch.aten.conv2d %x, %w, %none, %list_2, %list_0, %list_1, %int1
      : !torch.vtensor<[1,4,9,9],f32>, !torch.vtensor<[6,4,3,3],f32>, !torch.none, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.int
      -> !torch.vtensor<[1,6,4,4],f32>
  return %y : !torch.vtensor<[1,6,4,4],f32>
}

// CHECK-LABEL: func.func @depthwise_3d(
// CHECK: linalg.generic {{.*}}"reduction"{{.*}} ins({{.*}} : tensor<1x4x1x5x5x5xf32>, tensor<4x1x1x3x3x3xf32>)
func.func @depthwise_3d(%x: !torch.vtensor<[1,4,5,5,5],f32>, %w: !torch.vtensor<[4,1,3,3,3],f32>) -> !torch.vtensor<[1,4,3,3,3],f32> {
  %none = torch.constant.none
  %int1 = torch.constant.int 1
  %list_1_1_1 = torch.prim.ListConstruct %int1, %int1, %int1 : (!torch.int, !torch.int, !torch.int) -> !torch.list<int>
  %int0 = torch.constant.int 0
  %list_0_0_0 = torch.prim.ListConstruct %int0, %int0, %int0 : (!torch.int, !torch.int, !torch.int) -> !torch.list<int>
  %int4 = torch.constant.int 4
  %y = torch.aten.conv3d %x, %w, %none, %list_1_1_1, %list_0_0_0, %list_1_1_1, %int4
      : !torch.vtensor<[1,4,5,5,5],f32>, !torch.vtensor<[4,1,3,3,3],f32>, !torch.none, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.int
      -> !torch.vtensor<[1,4,3,3,3],f32>
  return %y : !torch.vtensor<[1,4,3,3,3],f32>
}

// CHECK-LABEL: func.func @integer(
// CHECK: linalg.generic {{.*}}"reduction"{{.*}} ins({{.*}} : tensor<1x4x9xi8>, tensor<6x4x3xi8>)
// CHECK: arith.muli
// CHECK: arith.trunci
func.func @integer(%x: !torch.vtensor<[1,4,9],ui8>, %w: !torch.vtensor<[6,4,3],ui8>) -> !torch.vtensor<[1,6,7],ui8> {
  %none = torch.constant.none
  %int1 = torch.constant.int 1
  %list_1 = torch.prim.ListConstruct %int1 : (!torch.int) -> !torch.list<int>
  %int0 = torch.constant.int 0
  %list_0 = torch.prim.ListConstruct %int0 : (!torch.int) -> !torch.list<int>
  %y = torch.aten.conv1d %x, %w, %none, %list_1, %list_0, %list_1, %int1
      : !torch.vtensor<[1,4,9],ui8>, !torch.vtensor<[6,4,3],ui8>, !torch.none, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.int
      -> !torch.vtensor<[1,6,7],ui8>
  return %y : !torch.vtensor<[1,6,7],ui8>
}

// CHECK-LABEL: func.func @transposed_cropped(
// CHECK: tensor.insert_slice {{.*}}[0, 0, 0] [1, 4, 5] [1, 1, 3] : tensor<1x4x5xf32> into tensor<1x4x14xf32>
// CHECK: tensor.extract_slice {{.*}}[0, 0, 1] [1, 4, 13]
// CHECK: tensor.extract {{.*}} : tensor<4x6x2xf32>
// CHECK: linalg.generic {{.*}}"reduction"{{.*}} ins({{.*}} : tensor<1x4x13xf32>, tensor<4x6x2xf32>)
func.func @transposed_cropped(%x: !torch.vtensor<[1,4,5],f32>, %w: !torch.vtensor<[4,6,2],f32>) -> !torch.vtensor<[1,6,12],f32> {
  %none = torch.constant.none
  %int3 = torch.constant.int 3
  %list_3 = torch.prim.ListConstruct %int3 : (!torch.int) -> !torch.list<int>
  %int2 = torch.constant.int 2
  %list_2 = torch.prim.ListConstruct %int2 : (!torch.int) -> !torch.list<int>
  %int1 = torch.constant.int 1
  %list_1 = torch.prim.ListConstruct %int1 : (!torch.int) -> !torch.list<int>
  %y = torch.aten.conv_transpose1d %x, %w, %none, %list_3, %list_2, %list_2, %int1, %list_1
      : !torch.vtensor<[1,4,5],f32>, !torch.vtensor<[4,6,2],f32>, !torch.none, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.int, !torch.list<int>
      -> !torch.vtensor<[1,6,12],f32>
  return %y : !torch.vtensor<[1,6,12],f32>
}

// CHECK-LABEL: func.func @time_batch_channel(
// CHECK: linalg.generic {{.*}}"reduction"{{.*}} ins({{.*}} : tensor<11x2x4xf32>, tensor<3x4x6xf32>)
func.func @time_batch_channel(%x: !torch.vtensor<[9,2,4],f32>, %w: !torch.vtensor<[3,4,6],f32>, %b: !torch.vtensor<[6],f32>) -> !torch.vtensor<[9,2,6],f32> {
  %int1 = torch.constant.int 1
  %y = torch.aten.conv_tbc %x, %w, %b, %int1
      : !torch.vtensor<[9,2,4],f32>, !torch.vtensor<[3,4,6],f32>, !torch.vtensor<[6],f32>, !torch.int
      -> !torch.vtensor<[9,2,6],f32>
  return %y : !torch.vtensor<[9,2,6],f32>
}

// CHECK-LABEL: func.func @gradients_of_transposed(
// CHECK: linalg.generic {{.*}}"reduction"{{.*}} ins({{.*}} : tensor<2x6x11xf32>, tensor<4x6x3xf32>) outs({{.*}} : tensor<2x4x5xf32>)
// CHECK: linalg.generic {{.*}}"reduction"{{.*}} ins({{.*}} : tensor<2x6x11xf32>, tensor<2x4x5xf32>) outs({{.*}} : tensor<4x6x3xf32>)
// CHECK: linalg.generic {{.*}}"reduction"{{.*}} ins({{.*}} : tensor<2x6x11xf32>) outs({{.*}} : tensor<6xf32>)
func.func @gradients_of_transposed(%dy: !torch.vtensor<[2,6,11],f32>, %x: !torch.vtensor<[2,4,5],f32>, %w: !torch.vtensor<[4,6,3],f32>) -> (!torch.vtensor<[2,4,5],f32>, !torch.vtensor<[4,6,3],f32>, !torch.vtensor<[6],f32>) {
  %int6 = torch.constant.int 6
  %list_6 = torch.prim.ListConstruct %int6 : (!torch.int) -> !torch.list<int>
  %int2 = torch.constant.int 2
  %list_2 = torch.prim.ListConstruct %int2 : (!torch.int) -> !torch.list<int>
  %int0 = torch.constant.int 0
  %list_0 = torch.prim.ListConstruct %int0 : (!torch.int) -> !torch.list<int>
  %int1 = torch.constant.int 1
  %list_1 = torch.prim.ListConstruct %int1 : (!torch.int) -> !torch.list<int>
  %true = torch.constant.bool true
  %list_1_1_1 = torch.prim.ListConstruct %true, %true, %true : (!torch.bool, !torch.bool, !torch.bool) -> !torch.list<bool>
  %dx, %dw, %db = torch.aten.convolution_backward %dy, %x, %w, %list_6, %list_2, %list_0, %list_1, %true, %list_0, %int1, %list_1_1_1
      : !torch.vtensor<[2,6,11],f32>, !torch.vtensor<[2,4,5],f32>, !torch.vtensor<[4,6,3],f32>, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.bool, !torch.list<int>, !torch.int, !torch.list<bool>
      -> !torch.vtensor<[2,4,5],f32>, !torch.vtensor<[4,6,3],f32>, !torch.vtensor<[6],f32>
  return %dx, %dw, %db : !torch.vtensor<[2,4,5],f32>, !torch.vtensor<[4,6,3],f32>, !torch.vtensor<[6],f32>
}

// CHECK-LABEL: func.func @circular_padding(
// CHECK: linalg.generic {{.*}} outs({{.*}} : tensor<1x4x12xf32>)
// CHECK: arith.remsi
// CHECK-NOT: torch.aten.pad
func.func @circular_padding(%x: !torch.vtensor<[1,4,9],f32>) -> !torch.vtensor<[1,4,12],f32> {
  %int1 = torch.constant.int 1
  %int2 = torch.constant.int 2
  %list_1_2 = torch.prim.ListConstruct %int1, %int2 : (!torch.int, !torch.int) -> !torch.list<int>
  %circular = torch.constant.str "circular"
  %none = torch.constant.none
  %y = torch.aten.pad %x, %list_1_2, %circular, %none
      : !torch.vtensor<[1,4,9],f32>, !torch.list<int>, !torch.str, !torch.none
      -> !torch.vtensor<[1,4,12],f32>
  return %y : !torch.vtensor<[1,4,12],f32>
}

// CHECK-LABEL: func.func @unequal_reflection(
// CHECK: linalg.generic {{.*}} outs({{.*}} : tensor<1x4x12xf32>)
// CHECK-NOT: torch.aten.reflection_pad1d
func.func @unequal_reflection(%x: !torch.vtensor<[1,4,9],f32>) -> !torch.vtensor<[1,4,12],f32> {
  %int1 = torch.constant.int 1
  %int2 = torch.constant.int 2
  %amounts = torch.prim.ListConstruct %int1, %int2 : (!torch.int, !torch.int) -> !torch.list<int>
  %y = torch.aten.reflection_pad1d %x, %amounts
      : !torch.vtensor<[1,4,9],f32>, !torch.list<int> -> !torch.vtensor<[1,4,12],f32>
  return %y : !torch.vtensor<[1,4,12],f32>
}

// CHECK-LABEL: func.func @dropped_batch(
// CHECK: torch.aten.squeeze.dim %arg0, %int0
func.func @dropped_batch(%x: !torch.vtensor<[1,4,9],f32>) -> !torch.vtensor<[4,9],f32> {
  %int0 = torch.constant.int 0
  %axes = torch.prim.ListConstruct %int0 : (!torch.int) -> !torch.list<int>
  %y = torch.operator "torch.aten.squeeze.dims"(%x, %axes)
      : (!torch.vtensor<[1,4,9],f32>, !torch.list<int>) -> !torch.vtensor<[4,9],f32>
  return %y : !torch.vtensor<[4,9],f32>
}

// CHECK-LABEL: func.func @adaptive_pooling(
// CHECK: linalg.generic {{.*}}"reduction"{{.*}} outs({{.*}} : tensor<1x4x3xf32>)
// CHECK-NOT: adaptive_avg_pool1d
func.func @adaptive_pooling(%x: !torch.vtensor<[1,4,9],f16>) -> !torch.vtensor<[1,4,3],f16> {
  %int3 = torch.constant.int 3
  %size = torch.prim.ListConstruct %int3 : (!torch.int) -> !torch.list<int>
  %y = torch.aten.adaptive_avg_pool1d %x, %size : !torch.vtensor<[1,4,9],f16>, !torch.list<int> -> !torch.vtensor<[1,4,3],f16>
  return %y : !torch.vtensor<[1,4,3],f16>
}

// CHECK-LABEL: func.func @group_norm(
// CHECK-NOT: tensor.collapse_shape {{.*}}x9x
// CHECK: tensor.expand_shape {{.*}} : tensor<1x4xf32> into tensor<1x2x2xf32>
// CHECK: math.rsqrt {{.*}} : f32
func.func @group_norm(%x: !torch.vtensor<[1,4,9],f16>) -> !torch.vtensor<[1,4,9],f16> {
  %none = torch.constant.none
  %int2 = torch.constant.int 2
  %epsilon = torch.constant.float 1.0e-05
  %false = torch.constant.bool false
  %y = torch.aten.group_norm %x, %int2, %none, %none, %epsilon, %false
      : !torch.vtensor<[1,4,9],f16>, !torch.int, !torch.none, !torch.none, !torch.float, !torch.bool -> !torch.vtensor<[1,4,9],f16>
  return %y : !torch.vtensor<[1,4,9],f16>
}

// CHECK-LABEL: func.func @long_sum(
// CHECK: arith.extf
// CHECK: torch.aten.mean {{.*}} -> !torch.vtensor<[],f32>
// CHECK: arith.truncf
func.func @long_sum(%x: !torch.vtensor<[?,9],f16>) -> !torch.vtensor<[],f16> {
  %none = torch.constant.none
  %y = torch.aten.mean %x, %none : !torch.vtensor<[?,9],f16>, !torch.none -> !torch.vtensor<[],f16>
  return %y : !torch.vtensor<[],f16>
}

// CHECK-LABEL: func.func @slopes_by_channel(
// CHECK: linalg.generic
// CHECK: arith.select
// CHECK-NOT: torch.aten.prelu
func.func @slopes_by_channel(%x: !torch.vtensor<[1,4,4],f32>, %a: !torch.vtensor<[4],f32>) -> !torch.vtensor<[1,4,4],f32> {
  %y = torch.aten.prelu %x, %a : !torch.vtensor<[1,4,4],f32>, !torch.vtensor<[4],f32> -> !torch.vtensor<[1,4,4],f32>
  return %y : !torch.vtensor<[1,4,4],f32>
}

// CHECK-LABEL: func.func @linear_resize(
// CHECK: linalg.generic
// CHECK-COUNT-2: tensor.extract
// CHECK-NOT: upsample
func.func @linear_resize(%x: !torch.vtensor<[1,4,9],f16>) -> !torch.vtensor<[1,4,20],f16> {
  %none = torch.constant.none
  %false = torch.constant.bool false
  %int20 = torch.constant.int 20
  %size = torch.prim.ListConstruct %int20 : (!torch.int) -> !torch.list<int>
  %y = torch.operator "torch.aten.upsample_linear1d.vec"(%x, %size, %false, %none) : (!torch.vtensor<[1,4,9],f16>, !torch.list<int>, !torch.bool, !torch.none) -> !torch.vtensor<[1,4,20],f16>
  return %y : !torch.vtensor<[1,4,20],f16>
}
