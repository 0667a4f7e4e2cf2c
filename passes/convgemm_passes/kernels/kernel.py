"""A kernel under construction, and the `hal.executable.source` that holds it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from ..model.activations import EXP2, RECIPROCAL
from ..model.contraction import Access
from ..model.size import Lookup, Parameter, Size, evaluate
from ..model.target import Target
from . import vectors
from .builder import (
    Builder,
    Flag,
    Index,
    Value,
    all_of,
    equal,
    join,
    less,
    natural,
    select,
    split_constant,
)

# The name under which a kernel is written. Its executable gets a name of its own later.
PLACEHOLDER = "convgemm_kernel"
# IREE would run these on one element at a time or, for AMD, sm_90a and GPUs before sm_80, swap
# them for operations that drop a NaN.
_LLVMS_OWN = {f"arith.{x}f": f"llvm.intr.{x}" for x in ("maximum", "minimum", "maxnum", "minnum")}
_APPROXIMATIONS = {EXP2: "ex2.approx.ftz.f32", RECIPROCAL: "rcp.approx.ftz.f32"}


class Kernel(Builder):
    """Its bindings are the inputs, the result and, if it asks for any, scratch memory."""

    def __init__(self, target: Target, parameters: int, threads: int, workgroups: int) -> None:
        super().__init__()
        self.target, self.threads, self.workgroups = target, threads, workgroups
        self.attributes: list[str] = []
        self.scratch_bytes = 0
        self.fixes_subgroups = False  # at the target's size, where a driver could choose another
        self._grid, self._bound = workgroups, 0
        self._writable: dict[int, bool] = {}
        self.thread = self._id("gpu.thread_id x", threads)
        self.workgroup = self._id("hal.interface.workgroup.id[0] : index", workgroups)
        load = "hal.interface.constant.load layout(#layout) ordinal({}) : i32"
        self._parameters = [natural(self.impure(load.format(i), "i32")) for i in range(parameters)]

    @contextmanager
    def variant(self, chosen: Flag, workgroups: int) -> Iterator[None]:
        """One of several bodies. Each declares the bindings anew, and may leave workgroups idle."""
        self.workgroups, self._bound = workgroups, 0
        with self.when(all_of(chosen, less(self.workgroup, workgroups))):
            yield

    def in_order(self, number: Index, count: Index, reversible: bool) -> Index:
        """A tile's number, counted from the end where the dispatch asks for that."""
        if not reversible:
            return number
        return natural(select(equal(self._parameters[-1], 0), number, count - 1 - number))

    def size(self, size: Size, at: Mapping[str, Index] | None = None, dtype: str = "i32") -> Index:
        """A size's value. `at` gives the dimensions that it may look up."""

        def leaf(x: Parameter | Lookup) -> Index:
            if isinstance(x, Parameter):
                return self.widened(self._parameters[x.index], dtype)
            assert at is not None
            result: Index = x.table[0]
            for i, entry in enumerate(x.table):
                if entry != x.table[0]:
                    result = select(equal(at[x.dim], i), entry, result)
            return self.widened(natural(result) if min(x.table) >= 0 else result, dtype)

        return evaluate(size, leaf)  # type: ignore[no-any-return]

    def widened(self, x: Index, dtype: str) -> Index:
        varying, constant = split_constant(x)
        return (
            constant if isinstance(varying, int) else self.cast("extsi", varying, dtype) + constant
        )

    def apply(self, op: str, attributes: str, result: str, *operands: Value) -> Value:
        """Any elementwise operation."""
        if op in _APPROXIMATIONS:
            call = f'llvm.inline_asm "{_APPROXIMATIONS[op]} $0, $1;", "=f,f" {{}} : (f32) -> f32'
            scalars = vectors.elements(operands[0])
            return vectors.concatenate([self.pure(call.format(x), "f32", x) for x in scalars])
        op = op if self.target.is_spirv else _LLVMS_OWN.get(op, op)
        signature = f"({join(x.type for x in operands)}) -> {result}"
        text = f'"{op}"({join(operands)}) {{{attributes}}} : {signature}'
        return self.pure(text, result, *operands)

    def bind(self, element: str, length: Index, writable: bool) -> Value:
        """Declares the next binding, as a flat array."""
        index, self._bound = self._bound, self._bound + 1
        self._writable[index] = writable
        static = isinstance(length, int)
        memref = (
            f"memref<{length if static else '?'}x{element}, #hal.descriptor_type<storage_buffer>>"
        )
        dims = "" if static else f"{{{self.cast('index_castui', length, 'index')}}}"
        flags = "" if writable else " flags(ReadOnly)"
        return self.impure(
            f"hal.interface.binding.subspan layout(#layout) binding({index}) alignment(16) "
            f"offset({self.constant(0, 'index')}){flags} : {memref}{dims}",
            memref,
        )

    def bind_scratch(self, size: int) -> Value:
        self.scratch_bytes = max(self.scratch_bytes, size)
        return self.bind("i8", size, writable=True)

    def allocate_shared(self, shape: str, alignment: int = 16) -> Value:
        memref = f"memref<{shape}, #gpu.address_space<workgroup>>"
        return self.impure(f"memref.alloc() alignment = {alignment} : {memref}", memref)

    def barrier(self) -> None:
        self.effect("gpu.barrier memfence [#gpu.address_space<workgroup>]")

    def offset_type(self, access: Access) -> str:
        """Offsets are 32 bits wide where every byte of the tensor is certain to be in reach."""
        narrow = isinstance(access.elements, int) and access.bytes < 1 << 31
        return "i32" if narrow or self.target.is_spirv else "i64"

    def executable(self) -> str:
        # With indirect bindings, IREE records a function's dispatches once, and not in each call.
        bindings = join(
            f'#hal.pipeline.binding<storage_buffer, "{"" if writable else "ReadOnly|"}Indirect">'
            for writable in self._writable.values()
        )
        layout = (
            f"#hal.pipeline.layout<constants = {len(self._parameters)}, bindings = [{bindings}]>"
        )
        translation = (
            "translation_info = #iree_codegen.translation_info<"
            f"pipeline = #iree_codegen.no_pipeline workgroup_size = [{self.threads}, 1, 1]"
            f"{f' subgroup_size = {self.target.subgroup}' * self.fixes_subgroups}>"
        )
        return f"""#layout = {layout}
hal.executable.source private @{PLACEHOLDER} {{
  hal.executable.export public @{PLACEHOLDER} ordinal(0) layout(#layout)
      count(%device: !hal.device) -> (index, index, index) {{
    %workgroups = arith.constant {self._grid} : index
    %one = arith.constant 1 : index
    hal.return %workgroups, %one, %one : index, index, index
  }}
  builtin.module {{
    func.func @{PLACEHOLDER}() attributes {{{join([*self.attributes, translation])}}} {{
{self.text}
      return
    }}
  }}
}}"""

    def _id(self, text: str, count: int) -> Any:
        return natural(self.cast("index_castui", self.impure(text, "index"), "i32"), count)


def grid(tiles: Size, target: Target) -> int:
    """A workgroup for each tile where that is possible. Otherwise each takes several in turn."""
    return min(tiles if isinstance(tiles, int) else 32 * target.chip.units, target.workgroups)
