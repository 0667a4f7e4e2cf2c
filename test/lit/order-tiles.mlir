// RUN: iree-opt --convgemm-raise --convgemm-order-tiles %s | FileCheck %s
// RUN: iree-compile --iree-plugin=convgemm %sm_90 --compile-to=preprocessing %s --convgemm-separate-layers \
// RUN:   | FileCheck %s --check-prefix=HOPPER

// The large layers share a kernel, whichever way they run.
// HOPPER-COUNT-2: hal.executable.source
// HOPPER-NOT: hal.executable.source

!large = tensor<400000x64xf16>
!small = tensor<40x64xf16>
!w = tensor<64x64xf16>

// CHECK-LABEL: @large
// CHECK: backwards = false
// CHECK: backwards = true
// CHECK: backwards = false
func.func @large(%x: !large, %w: !w) -> !large {
  %zeros = arith.constant dense<0.0> : !large
  %a = linalg.matmul ins(%x, %w : !large, !w) outs(%zeros : !large) -> !large
  %b = linalg.matmul ins(%a, %w : !large, !w) outs(%zeros : !large) -> !large
  %c = linalg.matmul ins(%b, %w : !large, !w) outs(%zeros : !large) -> !large
  return %c : !large
}

// CHECK-LABEL: @small
// CHECK-NOT: backwards
func.func @small(%x: !small, %w: !w) -> !small {
  %zeros = arith.constant dense<0.0> : !small
  %a = linalg.matmul ins(%x, %w : !small, !w) outs(%zeros : !small) -> !small
  %b = linalg.matmul ins(%a, %w : !small, !w) outs(%zeros : !small) -> !small
  return %b : !small
}
