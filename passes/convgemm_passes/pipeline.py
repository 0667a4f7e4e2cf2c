"""The passes, in order."""

from .frontends.repair import repair_input
from .graph.concatenation import join_results
from .graph.emission import emit_kernels
from .graph.fusion import fuse
from .graph.layers import fuse_layers, fuse_readers
from .graph.layouts import assign_layouts
from .graph.maps import raise_elementwise
from .graph.normalisation import raise_normalisation
from .graph.ordering import order_tiles
from .graph.pooling import raise_pooling, raise_reductions
from .graph.raising import raise_convolutions
from .graph.resampling import raise_resampling
from .graph.scheduling import pad_shared, promote_shared, tile, to_implicit_gemm
from .graph.slices import read_slices
from .graph.targets import describe_targets
from .runner import Pass

PASSES = (
    Pass("convgemm-repair-input", repair_input, "Mends what IREE misconverts", hook="input"),
    Pass("convgemm-describe-targets", describe_targets, "Describes the GPUs that IREE lacks"),
    Pass("convgemm-raise", raise_convolutions, "Finds convolutions and absorbs their padding"),
    Pass("convgemm-raise-resampling", raise_resampling, "Finds nearest and linear resizes"),
    Pass("convgemm-fuse", fuse, "Moves elementwise operations into epilogues"),
    Pass("convgemm-raise-pooling", raise_pooling, "Finds poolings, and fuses what follows them"),
    Pass("convgemm-raise-normalisation", raise_normalisation, "Finds normalisations of channels"),
    Pass("convgemm-raise-reductions", raise_reductions, "Takes the other reductions, for SPIR-V"),
    Pass("convgemm-assign-layouts", assign_layouts, "Keeps tensors channels-last between kernels"),
    Pass("convgemm-join-results", join_results, "Writes results into their concatenations"),
    Pass("convgemm-fuse-layers", fuse_layers, "Joins layers where the cost model says it pays"),
    Pass("convgemm-raise-elementwise", raise_elementwise, "Takes chains that no epilogue could"),
    Pass("convgemm-fuse-readers", fuse_readers, "Pools and maps a result in its own kernel"),
    Pass("convgemm-read-slices", read_slices, "Reads slices of channels where they lie"),
    Pass("convgemm-order-tiles", order_tiles, "Reads first what is still in the cache"),
    Pass("convgemm-to-implicit-gemm", to_implicit_gemm, "Chooses each convolution's M, N and K"),
    Pass("convgemm-tile", tile, "Chooses tiles and split-K by the cost model"),
    Pass("convgemm-promote-shared", promote_shared, "Chooses the copies and the stages"),
    Pass("convgemm-pad-shared", pad_shared, "Chooses padding and swizzles by the bank model"),
    Pass("convgemm-emit-kernels", emit_kernels, "Writes the kernels and their dispatches"),
)
