// Mali's shared memory is only its cache, so threads read a pointwise layer's operands themselves.

// RUN: iree-compile %valhall4 --compile-to=preprocessing %s | iree-opt %to_tile %from_tile -o %t.padded
// RUN: FileCheck %s --check-prefix=COPIES < %t.padded
// COPIES: copies = ["direct", "direct"], family = "fma"

// RUN: iree-opt --convgemm-emit-kernels %t.padded | FileCheck %s
// CHECK: hal.executable.source private @convgemm_conv_0
// CHECK-NOT: address_space<workgroup>
// CHECK: math.fma
// CHECK-NOT: address_space<workgroup>

// A window cannot be read in that way.
// RUN: iree-opt %to_tile %from_tile %S/Inputs/conv.mlir | sed 's/"gather"/"direct"/' \
// RUN:   | not iree-opt --convgemm-emit-kernels 2>&1 | FileCheck %s --check-prefix=WINDOW
// WINDOW: error: this schedule cannot run: threads cannot read A straight from memory; use "gather"

func.func @main(%x: tensor<1x28x28x128xf32>, %w: tensor<256x1x1x128xf32>) -> tensor<1x28x28x256xf32> {
  %start = arith.constant dense<0.0> : tensor<1x28x28x256xf32>
  %y = linalg.conv_2d_nhwc_fhwc ins(%x, %w : tensor<1x28x28x128xf32>, tensor<256x1x1x128xf32>)
      outs(%start : tensor<1x28x28x256xf32>) -> tensor<1x28x28x256xf32>
  return %y : tensor<1x28x28x256xf32>
}
