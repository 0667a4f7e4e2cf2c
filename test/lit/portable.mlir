// One kernel, down to each back end's code.

// RUN: rm -rf %t && mkdir %t
// RUN: iree-compile --iree-plugin=convgemm %sm_80 %S/Inputs/conv.mlir --iree-hal-dump-executable-binaries-to=%t -o %t/cuda.vmfb
// RUN: cat %t/*.ptx | FileCheck %s --check-prefix=NVVM
// NVVM: .entry convgemm_conv_0
// NVVM: st.shared.v4
// NVVM: bar.sync
// NVVM: ld.shared.v4
// NVVM: fma.rn.f32

// RUN: iree-compile --iree-plugin=convgemm %gfx942 %S/Inputs/conv.mlir --iree-hal-dump-executable-intermediates-to=%t -o %t/hip.vmfb
// RUN: cat %t/*.rocmasm | FileCheck %s --check-prefix=ROCDL
// ROCDL: ds_write_b128
// ROCDL: s_barrier
// ROCDL: ds_read_b128
// ROCDL: fma

// RUN: iree-compile --iree-plugin=convgemm %llvmpipe %S/Inputs/conv.mlir --compile-to=executable-targets | FileCheck %s --check-prefix=SPIRV
// SPIRV: spirv.Load "StorageBuffer" {{.*}}vector<4xf16>
// SPIRV: spirv.Store "Workgroup" {{.*}}vector<4xf32>
// SPIRV: spirv.ControlBarrier
// SPIRV: spirv.GL.Fma
