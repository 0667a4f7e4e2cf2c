// Two uses of one convolution with a bias and a ReLU, and a strided one with a dynamic batch.
#whole = affine_map<(n, h, w, k) -> (n, h, w, k)>
#channel = affine_map<(n, h, w, k) -> (k)>
!image = tensor<2x12x12x32xf16>
!filter = tensor<32x1x1x32xf16>

func.func private @layer(%x: !image, %w: !filter, %bias: tensor<32xf16>) -> !image {
  %zero = arith.constant 0.0 : f16
  %start = arith.constant dense<0.0> : !image
  %sums = linalg.conv_2d_nhwc_fhwc ins(%x, %w : !image, !filter) outs(%start : !image) -> !image
  %y = linalg.generic {indexing_maps = [#whole, #channel, #whole],
                       iterator_types = ["parallel", "parallel", "parallel", "parallel"]}
      ins(%sums, %bias : !image, tensor<32xf16>) outs(%start : !image) {
  ^bb0(%sum: f16, %b: f16, %out: f16):
    %biased = arith.addf %sum, %b : f16
    %positive = arith.maximumf %biased, %zero : f16
    linalg.yield %positive : f16
  } -> !image
  return %y : !image
}

func.func @main(%x: !image, %w: !filter, %bias: tensor<32xf16>) -> !image {
  %0 = call @layer(%x, %w, %bias) : (!image, !filter, tensor<32xf16>) -> !image
  %1 = call @layer(%0, %w, %bias) : (!image, !filter, tensor<32xf16>) -> !image
  return %1 : !image
}

func.func @strided(%x: tensor<?x9x9x16xf32>, %w: tensor<16x3x3x16xf32>, %y: tensor<?x4x4x16xf32>)
    -> tensor<?x4x4x16xf32> {
  %0 = linalg.conv_2d_nhwc_fhwc {strides = dense<2> : tensor<2xi64>}
      ins(%x, %w : tensor<?x9x9x16xf32>, tensor<16x3x3x16xf32>)
      outs(%y : tensor<?x4x4x16xf32>) -> tensor<?x4x4x16xf32>
  return %0 : tensor<?x4x4x16xf32>
}
