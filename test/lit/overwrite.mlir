// RUN: iree-compile --iree-plugin=convgemm %sm_90 --compile-to=preprocessing %s --convgemm-separate-layers \
// RUN:   | FileCheck %s
// RUN: iree-compile --iree-plugin=convgemm %sm_90 --compile-to=stream %s --convgemm-separate-layers \
// RUN:   | FileCheck %s --check-prefix=STREAM

// STREAM-NOT: stream.cmd.copy

!x = tensor<40000x128xf16>
!w = tensor<128x128xf16>

// CHECK-LABEL: @spent(
// CHECK: %[[A:[0-9]+]]{{.*}} = flow.dispatch
// CHECK: flow.dispatch
// CHECK-NOT: flow.tensor.alloca
// CHECK: flow.dispatch {{.*}} -> {{\(?}}%[[A]]
func.func @spent(%x: !x, %w: !w) -> !x {
  %zeros = arith.constant dense<0.0> : !x
  %a = linalg.matmul ins(%x, %w : !x, !w) outs(%zeros : !x) -> !x
  %b = linalg.matmul ins(%a, %w : !x, !w) outs(%zeros : !x) -> !x
  %c = linalg.matmul ins(%b, %w : !x, !w) outs(%a : !x) -> !x
  return %c : !x
}

// CHECK-LABEL: @returned(
// CHECK-COUNT-3: flow.tensor.alloca
func.func @returned(%x: !x, %w: !w) -> (!x, !x) {
  %zeros = arith.constant dense<0.0> : !x
  %a = linalg.matmul ins(%x, %w : !x, !w) outs(%zeros : !x) -> !x
  %b = linalg.matmul ins(%a, %w : !x, !w) outs(%zeros : !x) -> !x
  %c = linalg.matmul ins(%b, %w : !x, !w) outs(%a : !x) -> !x
  return %c, %a : !x, !x
}

// On Hopper the residual is copied to shared memory ahead of the products.
// RUN: iree-compile --iree-plugin=convgemm %sm_90 --compile-to=preprocessing %s --convgemm-separate-layers \
// RUN:   | FileCheck %s --check-prefix=HELD
// HELD: setmaxnreg.inc
// HELD: cp.async.cg.shared.global
// HELD: wgmma.mma_async
// HELD: cp.async.wait_all
