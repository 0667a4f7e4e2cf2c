// RUN: iree-opt %to_tile %from_tile %s | FileCheck %s
// RUN: iree-opt %to_tile %from_tile --convgemm-emit-kernels %s | FileCheck %s --check-prefix=KERNEL

// Two stride phases in one dispatch, each with at most two of the three taps.
// CHECK-LABEL: @data
// CHECK: gemm_extents = {batch = 2 : i64, k = 64 : i64, m = 264 : i64, n = 32 : i64}
func.func @data(%dy: tensor<8x32x32xf32>, %w: tensor<3x32x32xf32>) -> tensor<8x65x32xf32> {
  %zeros = arith.constant dense<0.0> : tensor<8x67x32xf32>
  %spaced = tensor.insert_slice %dy into %zeros[0, 2, 0] [8, 32, 32] [1, 2, 1] : tensor<8x32x32xf32> into tensor<8x67x32xf32>
  %start = arith.constant dense<0.0> : tensor<8x65x32xf32>
  %0 = linalg.conv_1d_nwc_wcf ins(%spaced, %w : tensor<8x67x32xf32>, tensor<3x32x32xf32>) outs(%start : tensor<8x65x32xf32>) -> tensor<8x65x32xf32>
  return %0 : tensor<8x65x32xf32>
}

// The batch ("c" here) is innermost in K, both tiles are written transposed and padded for it,
// and K is split.
// CHECK-LABEL: @weights
// CHECK: gemm = {k = "0c", m = "0n", n = "k"}
// CHECK-SAME: padding = [{pad = 16 : i64, period = 4 : i64}, {pad = 16 : i64, period = 4 : i64}], splits =
func.func @weights(%x: tensor<7x4002x64xf32>, %dy: tensor<7x4000x64xf32>) -> tensor<3x64x64xf32> {
  %start = arith.constant dense<0.0> : tensor<3x64x64xf32>
  %0 = linalg.generic {
      indexing_maps = [affine_map<(t, c, k, n, o) -> (n, o + t, c)>, affine_map<(t, c, k, n, o) -> (n, o, k)>, affine_map<(t, c, k, n, o) -> (t, c, k)>],
      iterator_types = ["parallel", "parallel", "parallel", "reduction", "reduction"]}
      ins(%x, %dy : tensor<7x4002x64xf32>, tensor<7x4000x64xf32>) outs(%start : tensor<3x64x64xf32>) {
  ^bb0(%a: f32, %b: f32, %sum: f32):
    %product = arith.mulf %a, %b : f32
    %next = arith.addf %sum, %product : f32
    linalg.yield %next : f32
  } -> tensor<3x64x64xf32>
  return %0 : tensor<3x64x64xf32>
}

// The main loop moves through the batch of 7 without dividing by it.
// KERNEL: scf.for {{.*}}vector<4xf32>
// KERNEL-NOT: ui %{{[0-9]+}}, %c7_i32
// KERNEL: gpu.barrier
