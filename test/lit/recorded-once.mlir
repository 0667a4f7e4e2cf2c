// RUN: iree-compile --iree-plugin=convgemm --iree-hal-target-device=cuda --iree-cuda-target=sm_80 \
// RUN:   --compile-to=hal %S/Inputs/conv.mlir | FileCheck %s

// The dispatches are recorded at load. A call only names its buffers.
// CHECK:      util.initializer {
// CHECK:        util.call @__{{.*}}_memoize_apply() : () -> !hal.command_buffer
// CHECK:      util.func public
// CHECK-NOT:    util.call
// CHECK:        hal.device.queue.execute.indirect
