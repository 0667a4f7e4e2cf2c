// A 3x3 convolution from 16 channels to 32, and a ReLU.
!image = tensor<2x18x18x16xf32>
!filter = tensor<3x3x16x32xf32>
!result = tensor<2x16x16x32xf32>

func.func @main(%image: !image, %filter: !filter) -> !result {
  %zeros = arith.constant dense<0.0> : !result
  %sums = linalg.conv_2d_nhwc_hwcf ins(%image, %filter : !image, !filter)
                                   outs(%zeros : !result) -> !result
  %positive = arith.maximumf %sums, %zeros : !result
  return %positive : !result
}
