// RUN: iree-compile --iree-plugin=convgemm %sm_90 --compile-to=executable-targets %s | FileCheck %s

// A long sum of few outputs is split among a cluster, in one dispatch.
// CHECK-NOT: convgemm_sum
// CHECK: nvvm.cluster_dim
// CHECK: barrier.cluster.arrive.aligned
// CHECK: ld.shared::cluster
// CHECK: barrier.cluster.arrive.relaxed
// CHECK-NOT: convgemm_sum
func.func @main(%x: tensor<49x2048xf16>, %w: tensor<2048x512xf16>) -> tensor<49x512xf16> {
  %zeros = arith.constant dense<0.0> : tensor<49x512xf16>
  %y = linalg.matmul ins(%x, %w : tensor<49x2048xf16>, tensor<2048x512xf16>)
      outs(%zeros : tensor<49x512xf16>) -> tensor<49x512xf16>
  return %y : tensor<49x512xf16>
}
