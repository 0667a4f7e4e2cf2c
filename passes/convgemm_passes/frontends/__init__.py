"""Repairs, ahead of IREE's input conversion, the convolutions that it fails on or gets wrong."""

from collections.abc import Callable, Sequence

from iree.compiler import ir

# A repair returns the values that replace an op's results (None for an unused one). Where IREE
# converts the op rightly, it builds nothing and returns None.
type Repair = Callable[[ir.Operation], Sequence[ir.Value | None] | None]
