func.func @main(%x: tensor<?x30x30x128xf16>, %w: tensor<256x3x3x128xf16>, %start: tensor<?x28x28x256xf16>)
    -> tensor<?x28x28x256xf16> {
  %y = linalg.conv_2d_nhwc_fhwc ins(%x, %w : tensor<?x30x30x128xf16>, tensor<256x3x3x128xf16>)
      outs(%start : tensor<?x28x28x256xf16>) -> tensor<?x28x28x256xf16>
  return %y : tensor<?x28x28x256xf16>
}
