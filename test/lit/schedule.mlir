// Each pass runs alone on what the one before it printed, and shows what it decided.

// RUN: iree-opt --convgemm-raise %S/Inputs/conv.mlir | iree-opt --convgemm-to-implicit-gemm -o %t.gemm
// RUN: FileCheck %s --check-prefix=GEMM < %t.gemm
// GEMM: gemm = {k = "01c", m = "n01", n = "k"}
// GEMM-SAME: gemm_extents = {batch = 1 : i64, k = 1152 : i64, m = 25088 : i64, n = 256 : i64}

// RUN: iree-opt --convgemm-tile %t.gemm -o %t.tile
// RUN: FileCheck %s --check-prefix=TILE < %t.tile
// TILE: schedule = {boxes = {{\[\[}}1, 1, 1], [4], [1, 1, 4]], family = "fma", tile = [{{[0-9, ]+}}], workers = [{{[0-9, ]+}}]}

// From here on the tile is the test's: 32 by 64, in steps of 8.
// RUN: sed -E 's/tile = \[[^]]*\], workers = \[[^]]*\]/tile = [32, 64, 8], workers = [8, 16]/' %t.tile \
// RUN:   | iree-opt --convgemm-promote-shared -o %t.shared
// RUN: FileCheck %s --check-prefix=SHARED < %t.shared
// SHARED: copies = ["gather", "gather"], family = "fma", stages = 2 : i64, tile = [32, 64, 8]

// B's readers are four lines apart, which would put them all in the same banks.
// RUN: iree-opt --convgemm-pad-shared %t.shared -o %t.padded
// RUN: FileCheck %s --check-prefix=PADDED < %t.padded
// PADDED: padding = [{}, {pad = 16 : i64, period = 4 : i64}]

// A and B count the vectors of all stages.
// RUN: iree-opt --convgemm-emit-kernels %t.padded | FileCheck %s -DA=128 -DB=288
// RUN: sed 's/tile = \[32, 64, 8\]/tile = [16, 64, 16]/' %t.padded | iree-opt --convgemm-emit-kernels | FileCheck %s -DA=128 -DB=544
// RUN: sed 's/stages = 2/stages = 3/' %t.padded | iree-opt --convgemm-emit-kernels | FileCheck %s -DA=192 -DB=432
// RUN: sed 's/pad = 16/pad = 48/' %t.padded | iree-opt --convgemm-emit-kernels | FileCheck %s -DA=128 -DB=352
// RUN: sed 's/pad = 16 : i64, period = 4/offset = 16/' %t.padded | iree-opt --convgemm-emit-kernels | FileCheck %s -DA=128 -DB=272
// CHECK: hal.executable.source private @convgemm_conv_0
// CHECK: memref.alloc() {{.*}}memref<[[A]]xvector<4xf32>, #gpu.address_space<workgroup>>
// CHECK: memref.alloc() {{.*}}memref<[[B]]xvector<4xf32>, #gpu.address_space<workgroup>>
// CHECK: func.func @main
// CHECK-NOT: convgemm.conv
// CHECK: flow.dispatch @[[CONV:convgemm_conv_0_[a-z]+_[0-9x]+]]::@[[CONV]](%arg0, %arg1

// RUN: sed 's/stages = 2/stages = 9/' %t.padded | not iree-opt --convgemm-emit-kernels 2>&1 | FileCheck %s --check-prefix=FULL
// FULL: error: this schedule cannot run: 9 stages of 3328 bytes exceed the 16384 bytes of shared memory on unknown; set stages = 4
// RUN: sed 's/stages = 2/stage = 2/' %t.padded | not iree-opt --convgemm-emit-kernels 2>&1 | FileCheck %s --check-prefix=TYPO
// TYPO: error: cannot read this convolution's schedule: there is no field 'stage'
// RUN: not iree-opt --convgemm-emit-kernels %t.shared 2>&1 | FileCheck %s --check-prefix=EARLY
// EARLY: error: this schedule has no padding: run convgemm-pad-shared first

// RUN: sed 's/stages = 2/splits = 3, stages = 2/' %t.padded | iree-opt --convgemm-emit-kernels | FileCheck %s --check-prefix=SPLIT
// SPLIT: %[[PARTS:.+]] = flow.dispatch @convgemm_conv_0{{.*}}tensor<19267584xf32>
// SPLIT: flow.dispatch @[[SUM:convgemm_sum_1_[a-z]+_[0-9x]+]]::@[[SUM]](%[[PARTS]]
