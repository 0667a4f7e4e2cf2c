func.func @main(%x: tensor<32x28x28x128xf16>, %w: tensor<256x3x3x128xf16>) -> tensor<32x28x28x256xf16> {
  %zero = arith.constant 0.0 : f16
  %padded = tensor.pad %x low[0, 1, 1, 0] high[0, 1, 1, 0] {
  ^bb0(%n: index, %h: index, %v: index, %c: index):
    tensor.yield %zero : f16
  } : tensor<32x28x28x128xf16> to tensor<32x30x30x128xf16>
  %start = arith.constant dense<0.0> : tensor<32x28x28x256xf16>
  %y = linalg.conv_2d_nhwc_fhwc ins(%padded, %w : tensor<32x30x30x128xf16>, tensor<256x3x3x128xf16>)
      outs(%start : tensor<32x28x28x256xf16>) -> tensor<32x28x28x256xf16>
  return %y : tensor<32x28x28x256xf16>
}
