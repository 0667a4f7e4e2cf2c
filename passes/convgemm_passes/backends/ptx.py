"""Inline PTX, and the few instructions that several parts of the back end use."""

from collections.abc import Sequence

from ..kernels.builder import Builder, Flag, Index, Value, join, natural
from ..kernels.vectors import vector_type
from ..model.types import BYTES

_SHARED = "!llvm.ptr<3>"
_LETTERS = {"i1": "b", "i32": "r", "i64": "l", "f32": "f"}


def ptx(
    b: Builder,
    text: str,
    *arguments: Index,
    results: Sequence[str] = (),
    update: Sequence[Value] = (),
    when: Flag = True,
) -> list[Value]:
    """`$0`, `$1`, ... are the `results` or the values to `update`, and then the arguments.

    It is convergent, or LLVM would copy an instruction that a whole warp must run together into
    both sides of a branch that splits the warp.
    """
    if when is False:
        return []
    types = [*results, *(x.type for x in update)]
    inputs = [b.value(x) for x in arguments]
    if when is not True:
        text, inputs = f"@${len(types) + len(inputs)} {text}", [*inputs, when]
    constraints = [f"={_LETTERS[t]}" for t in types] + [_LETTERS[x.type] for x in inputs]
    constraints += [*map(str, range(len(update))), "~{memory}"]
    inputs += update
    call = (
        f'llvm.inline_asm has_side_effects convergent "{text}", "{",".join(constraints)}" '
        f"{join(inputs)} : ({join(x.type for x in inputs)}) -> "
    )
    if not types:
        b.effect(call + "()")
        return []
    if len(types) == 1:
        return [b.impure(call + types[0], types[0])]
    struct = f"!llvm.struct<({join(types)})>"
    packed = b.impure(call + struct, struct)
    return [b.impure(f"llvm.extractvalue {packed}[{i}] : {struct}", t) for i, t in enumerate(types)]


def registers(first: int, count: int) -> str:
    return "{" + join(f"${i}" for i in range(first, first + count)) + "}"


def address(b: Builder, memref: Value, dtype: str) -> Value:
    text = f"memref.extract_aligned_pointer_as_index {memref} : {memref.type} -> index"
    return b.cast("index_castui", b.pure(text, "index", memref), dtype)


def load_shared(b: Builder, place: Index, dtype: str, length: int) -> Value:
    """One aligned vector."""
    kind, text = vector_type(dtype, length), f"llvm.inttoptr {b.value(place)} : i32 to {_SHARED}"
    pointer, alignment = b.pure(text, _SHARED, hoist=False), length * BYTES[dtype]
    return b.impure(f"llvm.load {pointer} <alignment = {alignment}> : {_SHARED} -> {kind}", kind)


def cp_async(size: int, cached: bool) -> str:
    """Only 16 bytes can go past the first cache."""
    return f"cp.async.{'cg' if size == 16 and not cached else 'ca'}.shared.global"


def lane_id(b: Builder) -> Index:
    """Read anew, so that nothing derived from it is kept in registers across the main loop."""
    return natural(ptx(b, "mov.u32 $0, %laneid;", results=["i32"])[0], 32)


def sync_warp(b: Builder) -> None:
    """It also keeps the assembler from hoisting loads until it has no registers left."""
    ptx(b, "bar.warp.sync -1;")


def elect(b: Builder) -> Value:
    """Picks one thread of a warp in the way that lets the assembler use uniform registers."""
    return ptx(b, "elect.sync _|$0, -1;", results=["i1"])[0]


def wait(b: Builder, barrier: Index, parity: Index) -> None:
    ptx(
        b,
        "{ .reg .pred done; AGAIN: mbarrier.try_wait.parity.shared::cta.b64 done, [$0], $1; "
        "@!done bra AGAIN; }",
        barrier,
        parity,
    )


def arrive(b: Builder, barrier: Index, when: Flag = True) -> None:
    ptx(b, "mbarrier.arrive.shared::cta.b64 _, [$0];", barrier, when=when)


def fence_for_async_reads(b: Builder) -> None:
    """Makes ordinary writes to shared memory visible to wgmma and TMA."""
    ptx(b, "fence.proxy.async.shared::cta;")
