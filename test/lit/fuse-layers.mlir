// RUN: iree-opt --convgemm-raise --convgemm-raise-resampling --convgemm-fuse \
// RUN:   --convgemm-fuse-layers %s | FileCheck %s
// RUN: iree-compile --iree-plugin=convgemm %sm_90 --compile-to=preprocessing %s \
// RUN:   | FileCheck %s --check-prefix=HOPPER
// RUN: iree-compile --iree-plugin=convgemm %sm_90 --compile-to=preprocessing %s --convgemm-separate-layers \
// RUN:   | FileCheck %s --check-prefix=APART

// APART-NOT: _with_

!x = tensor<2x16x16x16xf16>
!padded = tensor<2x18x18x16xf16>
!w = tensor<16x1x1x16xf16>
#each = affine_map<(n, h, w, c) -> (n, h, w, c)>

// CHECK-LABEL: @depthwise_and_pointwise
// CHECK: "convgemm.conv"(%arg0, %arg1, %arg2)
// CHECK: tail = {conv = {{.*}}channels = 16
// CHECK-NOT: convgemm.conv
// HOPPER-LABEL: @depthwise_and_pointwise
// HOPPER: flow.dispatch @convgemm_conv_{{.*}}_with_pointwise
func.func @depthwise_and_pointwise(%x: !padded, %taps: tensor<3x3x16xf16>, %w: !w) -> !x {
  %zeros = arith.constant dense<0.0> : !x
  %a = linalg.depthwise_conv_2d_nhwc_hwc ins(%x, %taps : !padded, tensor<3x3x16xf16>)
      outs(%zeros : !x) -> !x
  %y = linalg.conv_2d_nhwc_fhwc ins(%a, %w : !x, !w) outs(%zeros : !x) -> !x
  return %y : !x
}

// CHECK-LABEL: @a_second_reader
// CHECK-COUNT-2: "convgemm.conv"
func.func @a_second_reader(%x: !x, %w: !w) -> (!x, !x) {
  %zeros = arith.constant dense<0.0> : !x
  %a = linalg.conv_2d_nhwc_fhwc ins(%x, %w : !x, !w) outs(%zeros : !x) -> !x
  %y = linalg.conv_2d_nhwc_fhwc ins(%a, %w : !x, !w) outs(%zeros : !x) -> !x
  return %a, %y : !x, !x
}

// CHECK-LABEL: @shortcut
// CHECK: "convgemm.conv"(%arg1, %arg3, %arg0, %arg2)
// CHECK: addend = {conv = {{.*}}taps = 1
// CHECK-NOT: convgemm.conv
// HOPPER-LABEL: @shortcut
// HOPPER: flow.dispatch @convgemm_conv_{{.*}}_with_shortcut
func.func @shortcut(%x: !x, %z: !padded, %v: !w, %w: tensor<16x3x3x16xf16>) -> !x {
  %zeros = arith.constant dense<0.0> : !x
  %a = linalg.conv_2d_nhwc_fhwc ins(%z, %w : !padded, tensor<16x3x3x16xf16>) outs(%zeros : !x) -> !x
  %b = linalg.conv_2d_nhwc_fhwc ins(%x, %v : !x, !w) outs(%zeros : !x) -> !x
  %y = arith.addf %a, %b : !x
  return %y : !x
}

// CHECK-LABEL: @a_product_of_two
// CHECK-COUNT-2: "convgemm.conv"
func.func @a_product_of_two(%x: !x, %v: !w, %w: !w) -> !x {
  %zeros = arith.constant dense<0.0> : !x
  %a = linalg.conv_2d_nhwc_fhwc ins(%x, %w : !x, !w) outs(%zeros : !x) -> !x
  %b = linalg.conv_2d_nhwc_fhwc ins(%x, %v : !x, !w) outs(%zeros : !x) -> !x
  %y = arith.mulf %a, %b : !x
  return %y : !x
}

// CHECK-LABEL: @scaled
// CHECK-NOT: linalg.generic
// CHECK: "convgemm.conv"(%arg0, %arg1, %arg2)
// CHECK: prologue = {extras = [{dtype = "f16", layout = ["n", "c"]}]
func.func @scaled(%x: !x, %scale: tensor<2x16xf16>, %w: !w) -> !x {
  %zeros = arith.constant dense<0.0> : !x
  %a = linalg.generic {
      indexing_maps = [#each, affine_map<(n, h, w, c) -> (n, c)>, #each],
      iterator_types = ["parallel", "parallel", "parallel", "parallel"]}
      ins(%x, %scale : !x, tensor<2x16xf16>) outs(%zeros : !x) {
    ^bb0(%element: f16, %factor: f16, %unused: f16):
      %product = arith.mulf %element, %factor : f16
      linalg.yield %product : f16
  } -> !x
  %y = linalg.conv_2d_nhwc_fhwc ins(%a, %w : !x, !w) outs(%zeros : !x) -> !x
  return %y : !x
}

// CHECK-LABEL: @upsampled
// CHECK-NOT: linalg.generic
// CHECK: "convgemm.conv"(%arg0, %arg1)
// CHECK: repeats = 2 : i64, size = 8
func.func @upsampled(%x: tensor<2x8x16x16xf16>, %w: !w) -> !x {
  %zeros = arith.constant dense<0.0> : !x
  %two = arith.constant 2 : index
  %a = linalg.generic {
      indexing_maps = [#each], iterator_types = ["parallel", "parallel", "parallel", "parallel"]}
      outs(%zeros : !x) {
    ^bb0(%unused: f16):
      %n = linalg.index 0 : index
      %h = linalg.index 1 : index
      %v = linalg.index 2 : index
      %c = linalg.index 3 : index
      %half = arith.floordivsi %h, %two : index
      %element = tensor.extract %x[%n, %half, %v, %c] : tensor<2x8x16x16xf16>
      linalg.yield %element : f16
  } -> !x
  %y = linalg.conv_2d_nhwc_fhwc ins(%a, %w : !x, !w) outs(%zeros : !x) -> !x
  return %y : !x
}

// CHECK-LABEL: @pointwise_and_depthwise
// CHECK: "convgemm.conv"(%arg0, %arg1, %arg2)
// CHECK: head = {conv = {{.*}}channels = 16
// CHECK-NOT: convgemm.conv
// HOPPER-LABEL: @pointwise_and_depthwise
// HOPPER: flow.dispatch @convgemm_conv_{{.*}}_after_pointwise
func.func @pointwise_and_depthwise(%x: !padded, %w: !w, %taps: tensor<3x3x16xf16>) -> !x {
  %wide = arith.constant dense<0.0> : !padded
  %zeros = arith.constant dense<0.0> : !x
  %a = linalg.conv_2d_nhwc_fhwc ins(%x, %w : !padded, !w) outs(%wide : !padded) -> !padded
  %y = linalg.depthwise_conv_2d_nhwc_hwc ins(%a, %taps : !padded, tensor<3x3x16xf16>)
      outs(%zeros : !x) -> !x
  return %y : !x
}
