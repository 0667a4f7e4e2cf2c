"""Hopper: persistent workgroups in which one warpgroup copies and the others multiply."""

from ...kernels import main_loop
from ...kernels.builder import Flag, all_of, equal, less, natural
from ...kernels.kernel import Kernel
from ...kernels.main_loop import Role
from ...model.families.wgmma import geometry
from ...model.families.wgmma.geometry import WARPGROUP
from ...model.schedule import Plan
from ..ptx import ptx
from .copies import AsyncCopy, PlainCopy, TensorCopy
from .drain import way_out
from .mma import Wgmma
from .ring import MAP_BYTES, ConsumerSync, ProducerSync, Ring, SharedMemory


def emit(plan: Plan, parameters: int) -> Kernel:
    plans, threads = plan.variants, WARPGROUP + 32 * geometry.consumer_warps(plan)
    kernel = Kernel(plan.target, parameters, threads, max(map(geometry.workgroups, plans)))
    kernel.attributes.append("nvvm.minctasm = 1 : i32")
    if plan.schedule.clustered:
        kernel.attributes.append(f"nvvm.cluster_dim = array<i32: {plan.schedule.splits}, 1, 1>")
    memory = SharedMemory.for_any_of(kernel, plans)
    remaining: Flag = True
    for variant in plans:
        tiles, limit = kernel.size(variant.tiles), variant.schedule.most_tiles
        is_last = variant is plans[-1]
        chosen = all_of(remaining, is_last or less(tiles, limit + 1))
        with kernel.variant(chosen, geometry.workgroups(variant)):
            _body(Ring(kernel, variant, memory))
        remaining = all_of(remaining, is_last or less(limit, tiles))
    return kernel


def _body(ring: Ring) -> None:
    kernel, plan = ring.kernel, ring.plan
    warps, segments = geometry.consumer_warps(plan), range(len(plan.segments))
    # A and B, for each of the tile's sums.
    copies = [_copy(ring, side, segment) for segment in segments for side in (0, 1)]
    leaving = way_out(ring)
    engines = [copy for copy in copies if isinstance(copy, TensorCopy)]
    if engines:
        scratch = kernel.bind_scratch((len(copies) * kernel.workgroups + 1) * MAP_BYTES)
        for engine in engines:
            engine.locate_map(scratch)

    # The shuffle tells the assembler that a warp's threads all take the same branches.
    shuffle = "shfl.sync.idx.b32 $0, $1, 0, 31, -1;"
    warp = natural(ptx(kernel, shuffle, kernel.thread // 32, results=["i32"])[0], 4 + warps)
    # The producer's four warps each prepare something.
    for i, copy in enumerate(copies):
        if isinstance(copy, TensorCopy):
            copy.takes_part = equal(warp, i % 2)
            with kernel.when(copy.takes_part):
                copy.build_map()
    with kernel.when(equal(kernel.thread, 2 * 32)):
        ring.initialise([copy.arrivals for copy in copies])
    with kernel.when(equal(kernel.thread, 3 * 32)):
        for copy in copies[1::2]:
            copy.prefetch()
    kernel.effect("nvvm.barrier")

    # With two consumers, the three warpgroups share 504 registers a thread.
    producer_registers = 40 if engines == copies else 136
    with kernel.when(less(warp, 4)):
        if warps == 8:
            ptx(kernel, f"setmaxnreg.dec.sync.aligned.u32 {producer_registers};")
        _produce(ring, copies)
    with kernel.when(less(3, warp)):
        if warps == 8:
            ptx(kernel, f"setmaxnreg.inc.sync.aligned.u32 {(504 - producer_registers) // 2};")
        consumer = natural(warp - kernel.constant(4), warps)
        team = consumer // (4 * plan.schedule.workers[0])
        sync = ConsumerSync(ring, team, not any(isinstance(copy, AsyncCopy) for copy in copies))
        leaving.prepare(consumer)
        if plan.schedule.resident:
            sync.wait_for(ring.preloaded, 0)
        main_loop.run(kernel, plan, Role(sync, mma=Wgmma(ring, leaving, consumer), team=team))


def _produce(ring: Ring, copies: list[TensorCopy | AsyncCopy | PlainCopy]) -> None:
    """A tensor copy is one warp's work, and a gather is the whole warpgroup's."""
    kernel, plan = ring.kernel, ring.plan

    def stream(*sides: int) -> None:
        chosen = [copy for i, copy in enumerate(copies) if i % 2 in sides]
        main_loop.run(kernel, plan, Role(ProducerSync(ring), chosen))

    if plan.schedule.resident:
        with kernel.when(copies[1].takes_part):
            main_loop.preload(kernel, plan, copies[1::2])
    if all(isinstance(copies[side], TensorCopy) for side in geometry.streamed(plan)):
        for side in geometry.streamed(plan):
            with kernel.when(copies[side].takes_part):
                stream(side)
    else:
        stream(*geometry.streamed(plan))


def _copy(ring: Ring, side: int, segment: int) -> TensorCopy | AsyncCopy | PlainCopy:
    if ring.plan.schedule.copies[side] != "gather":
        return TensorCopy(ring, side, segment)
    return (AsyncCopy if geometry.is_asynchronous(ring.plan, side) else PlainCopy)(
        ring, side, segment
    )
