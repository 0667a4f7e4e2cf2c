// RUN: iree-opt --convgemm-raise %s 2>&1 | FileCheck %s
// RUN: not iree-opt --convgemm-raise --convgemm-strict %s 2>&1 | FileCheck %s --check-prefix=STRICT
// RUN: iree-compile --iree-plugin=convgemm --iree-hal-target-backends=vmvx --compile-to=preprocessing \
// RUN:   %S/Inputs/conv.mlir 2>&1 | FileCheck %s --check-prefix=CPU
// RUN: not iree-compile --iree-plugin=convgemm --iree-hal-target-device=vulkan %S/Inputs/conv.mlir 2>&1 \
// RUN:   | FileCheck %s --check-prefix=NO-F16

// CHECK: left-to-iree.mlir:{{[0-9]+}}:8: remark: {{.*}}left to IREE{{.*}}it sums f64 in f64
// CHECK: linalg.conv_1d_nwc_wcf
// STRICT: left-to-iree.mlir:{{[0-9]+}}:8: error: convgemm cannot take this convolution: it sums f64 in f64
// CPU: remark: {{.*}}it is compiled for vmvx
// CPU: linalg.conv_2d_nhwc_fhwc
// NO-F16: error: the target {{.*}} has no storage for f16
func.func @doubles(%x: tensor<1x8x4xf64>, %w: tensor<3x4x2xf64>, %y: tensor<1x6x2xf64>) -> tensor<1x6x2xf64> {
  %0 = linalg.conv_1d_nwc_wcf ins(%x, %w : tensor<1x8x4xf64>, tensor<3x4x2xf64>) outs(%y : tensor<1x6x2xf64>) -> tensor<1x6x2xf64>
  return %0 : tensor<1x6x2xf64>
}
