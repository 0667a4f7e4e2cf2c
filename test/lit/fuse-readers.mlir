// RUN: iree-opt --convgemm-raise --convgemm-fuse --convgemm-raise-pooling --convgemm-raise-elementwise %s \
// RUN:   | FileCheck %s --check-prefix=RAISED
// RUN: iree-opt --convgemm-raise --convgemm-fuse --convgemm-raise-pooling --convgemm-raise-elementwise \
// RUN:   --convgemm-fuse-readers %s | FileCheck %s
// RUN: iree-compile --iree-plugin=convgemm %sm_90 --compile-to=preprocessing %s \
// RUN:   | FileCheck %s --check-prefix=HOPPER

!x = tensor<2x16x16x64xf16>
!half = tensor<2x8x8x64xf16>
!w = tensor<64x1x1x64xf16>

// RAISED-LABEL: @two_results
// RAISED: "convgemm.conv"(%arg0, %arg1)
// RAISED: "convgemm.conv"(%{{[0-9]+}})
// RAISED: math.absf
// CHECK-LABEL: @two_results
// CHECK: %[[BOTH:.*]]:2 = "convgemm.conv"(%arg0, %arg1)
// CHECK: outlets = [{{.*}}math.absf
// CHECK: return %[[BOTH]]#0, %[[BOTH]]#1
// HOPPER-LABEL: @two_results
// HOPPER: flow.dispatch @convgemm_conv
// HOPPER-NOT: flow.dispatch
func.func @two_results(%x: !x, %w: !w) -> (!x, !x) {
  %zeros = arith.constant dense<0.0> : !x
  %a = linalg.conv_2d_nhwc_fhwc ins(%x, %w : !x, !w) outs(%zeros : !x) -> !x
  %y = math.absf %a : !x
  return %a, %y : !x, !x
}

// CHECK-LABEL: @pooled
// CHECK: "convgemm.conv"(%arg0, %arg1)
// CHECK: combiner = "max"{{.*}}stores_result = false{{.*}} -> tensor<2x8x8x64xf16>
// CHECK-NOT: convgemm.conv
// HOPPER-LABEL: @pooled
// HOPPER: flow.dispatch @convgemm_conv_{{.*}}_with_pooling
// HOPPER-NOT: flow.dispatch
func.func @pooled(%x: !x, %w: !w) -> !half {
  %zeros = arith.constant dense<0.0> : !x
  %least = arith.constant dense<0xFC00> : !half
  %window = tensor.empty() : tensor<2x2xf16>
  %a = linalg.conv_2d_nhwc_fhwc ins(%x, %w : !x, !w) outs(%zeros : !x) -> !x
  %y = linalg.pooling_nhwc_max {strides = dense<2> : vector<2xi64>}
      ins(%a, %window : !x, tensor<2x2xf16>) outs(%least : !half) -> !half
  return %y : !half
}

// Only a thin layer's tiles can overlap.
// CHECK-LABEL: @overlapping_windows
// CHECK-COUNT-2: "convgemm.conv"
// HOPPER-LABEL: @overlapping_windows
func.func @overlapping_windows(%x: !x, %w: !w) -> tensor<2x7x7x64xf16> {
  %zeros = arith.constant dense<0.0> : !x
  %least = arith.constant dense<0xFC00> : tensor<2x7x7x64xf16>
  %window = tensor.empty() : tensor<3x3xf16>
  %a = linalg.conv_2d_nhwc_fhwc ins(%x, %w : !x, !w) outs(%zeros : !x) -> !x
  %y = linalg.pooling_nhwc_max {strides = dense<2> : vector<2xi64>}
      ins(%a, %window : !x, tensor<3x3xf16>) outs(%least : tensor<2x7x7x64xf16>) -> tensor<2x7x7x64xf16>
  return %y : tensor<2x7x7x64xf16>
}

// CHECK-LABEL: @stem
// CHECK: "convgemm.conv"(%arg0, %arg1)
// CHECK: combiner = "max"{{.*}}stores_result = false{{.*}} -> tensor<1x7x7x16xf16>
// CHECK-NOT: convgemm.conv
// HOPPER-LABEL: @stem
// HOPPER: flow.dispatch @convgemm_conv_{{.*}}_with_pooling
// HOPPER-NOT: flow.dispatch
func.func @stem(%x: tensor<1x18x18x3xf16>, %w: tensor<16x3x3x3xf16>) -> tensor<1x7x7x16xf16> {
  %zeros = arith.constant dense<0.0> : tensor<1x16x16x16xf16>
  %least = arith.constant dense<0xFC00> : tensor<1x7x7x16xf16>
  %window = tensor.empty() : tensor<3x3xf16>
  %a = linalg.conv_2d_nhwc_fhwc ins(%x, %w : tensor<1x18x18x3xf16>, tensor<16x3x3x3xf16>)
      outs(%zeros : tensor<1x16x16x16xf16>) -> tensor<1x16x16x16xf16>
  %y = linalg.pooling_nhwc_max {strides = dense<2> : vector<2xi64>}
      ins(%a, %window : tensor<1x16x16x16xf16>, tensor<3x3xf16>)
      outs(%least : tensor<1x7x7x16xf16>) -> tensor<1x7x7x16xf16>
  return %y : tensor<1x7x7x16xf16>
}
