// Dense layers on AMD's GPUs, down to machine code.

// RUN: rm -rf %t && mkdir %t
// RUN: iree-compile --iree-plugin=convgemm %gfx942 %S/Inputs/conv.mlir --iree-hal-dump-executable-intermediates-to=%t/cdna -o %t/cdna.vmfb
// RUN: cat %t/cdna/*.rocmasm | FileCheck %s --check-prefix=CDNA
// CDNA: buffer_load_dwordx4
// CDNA: ds_write_b128
// CDNA: s_barrier
// CDNA: ds_read_b128
// CDNA: v_mfma_f32_16x16x16_f16

// RUN: iree-compile --iree-plugin=convgemm %gfx1100 %S/Inputs/conv.mlir --iree-hal-dump-executable-intermediates-to=%t/rdna -o %t/rdna.vmfb
// RUN: cat %t/rdna/*.rocmasm | FileCheck %s --check-prefix=RDNA
// RDNA: buffer_load_b128
// RDNA: ds_store_b128
// RDNA: s_barrier
// RDNA: ds_load_b128
// RDNA: v_wmma_f32_16x16x16_f16
