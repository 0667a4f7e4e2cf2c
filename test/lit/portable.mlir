// The kernel of multiply-adds, on targets with no matrix instruction for its type, down to their code.

// RUN: rm -rf %t && mkdir %t
// RUN: iree-compile --iree-plugin=convgemm %sm_75 %S/Inputs/conv.mlir --iree-hal-dump-executable-binaries-to=%t -o %t/cuda.vmfb
// RUN: cat %t/*.ptx | FileCheck %s --check-prefix=NVVM
// NVVM: .entry convgemm_conv_0
// NVVM-NOT: cp.async
// NVVM: st.shared.v4
// NVVM: bar.sync
// NVVM: ld.shared.v4
// NVVM-NOT: mma.sync
// NVVM: fma.rn.f32
// NVVM-NOT: mma.sync

// RUN: sed s/f16/f32/g %S/Inputs/conv.mlir > %t/f32.mlir
// RUN: iree-compile --iree-plugin=convgemm %gfx1100 %t/f32.mlir --iree-hal-dump-executable-intermediates-to=%t -o %t/hip.vmfb
// RUN: cat %t/*.rocmasm | FileCheck %s --check-prefix=ROCDL
// ROCDL: ds_store_b128
// ROCDL: s_barrier
// ROCDL: ds_load_b128
// ROCDL: fma

// RUN: iree-compile --iree-plugin=convgemm %llvmpipe %S/Inputs/conv.mlir --compile-to=executable-targets | FileCheck %s --check-prefix=SPIRV
// SPIRV: spirv.Load "StorageBuffer" {{.*}}vector<4xf16>
// SPIRV: spirv.Store "Workgroup" {{.*}}vector<4xf32>
// SPIRV: spirv.ControlBarrier
// SPIRV: spirv.GL.Fma

// Phones, and the target that IREE assumes if none is named, which has only f32.
// RUN: iree-compile --iree-plugin=convgemm %adreno %S/Inputs/conv.mlir --compile-to=executable-targets | FileCheck %s --check-prefix=SPIRV
// RUN: iree-compile --iree-plugin=convgemm %valhall4 %S/Inputs/conv.mlir --compile-to=executable-targets | FileCheck %s --check-prefix=SPIRV
// RUN: iree-compile --iree-plugin=convgemm --iree-hal-target-device=vulkan %t/f32.mlir --compile-to=executable-targets \
// RUN:   | FileCheck %s --check-prefix=BASELINE
// BASELINE: spirv.func @convgemm_conv_0
// BASELINE: spirv.Load "StorageBuffer" {{.*}}vector<4xf32>
// BASELINE: spirv.GL.Fma
