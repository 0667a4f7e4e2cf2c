"""The report in words."""

from collections.abc import Iterable, Iterator

from .banks import Access, Tile
from .facts import Layer, Report

_MOST_USES = 3


def text(report: Report) -> str:
    lines = [f"{report.model} for {report.target}: {summary(report)}"]
    for number, layer in enumerate(report.layers, 1):
        lines += ["", f"{number}. {layer.name}"]
        lines += [f"   {label:10}{value}" for label, value in rows(layer)]
        lines += [f"   {'':10}{tile.name}: {tile_line(tile)}" for tile in layer.tiles]
    if report.remarks:
        lines += ["", *map(str, report.remarks)]
    return "\n".join(
        "".join(x if x.isprintable() else ascii(x)[1:-1] for x in line) for line in lines
    )


def summary(report: Report) -> str:
    uses = sum(len(layer.uses) * layer.convolutions for layer in report.layers)
    left = sum(note.title == "left to IREE" for note in report.remarks)
    result = f"{_counted(uses, 'convolution')}, {len(report.layers)} distinct; {left} left to IREE"
    if not report.layers:
        return result
    floor = sum(len(layer.uses) * layer.floor.time for layer in report.layers)
    return f"{result}. Their floor is {amount(floor)} {report.layers[0].floor.unit}"


def rows(layer: Layer) -> Iterator[tuple[str, str]]:
    schedule, floor, gemm = layer.schedule, layer.floor, layer.gemm
    places = [" ".join(filter(None, (f"@{x.function}", x.location))) for x in layer.uses]
    more = len(places) - _MOST_USES
    yield "at", ", ".join(places[:_MOST_USES]) + f" and {more} more" * (more > 0)
    tensors = layer.tensors.items()
    yield (
        "tensors",
        ", ".join(f"{role} {x.dtype} [{' '.join(filter(None, x.layout))}]" for role, x in tensors),
    )
    batch = f"{gemm['batch']} times " * (gemm["batch"] > 1)
    yield "GEMM", f"{batch}M {gemm['m']}, N {gemm['n']}, K {gemm['k']}"
    parts = {
        f"{schedule.family}{' (tuned)' * layer.tuned}": True,
        f"tile {_by(schedule.tile)}": True,
        f"workers {_by(schedule.workers)}": schedule.workers,
        f"{schedule.teams} teams": schedule.teams > 1,
        f"K split {schedule.splits} ways{' in a cluster' * schedule.clustered}": schedule.splits
        > 1,
        f"copies {' and '.join(schedule.copies)}": schedule.copies,
        _counted(schedule.stages, "stage"): layer.tiles,
        "B resident": schedule.resident,
        f"{len(schedule.smaller)} more for smaller sizes": schedule.smaller,
    }
    yield "schedule", ", ".join(part for part, shown in parts.items() if shown)
    yield "fused", ", ".join(op.partition(".")[2] for op in layer.fused) or "nothing"
    yield (
        "floor",
        f"{amount(floor.time)} {floor.unit}, bound by {floor.bound} "
        f"({amount(floor.operations / 1e6)} million operations, {amount(floor.bytes / 1e6)} MB); "
        f"the cost model expects {amount(floor.estimate)}",
    )
    yield (
        "shared",
        f"{layer.shared_bytes:,} bytes of tiles" if layer.tiles else "no tiles of its own",
    )


def tile_line(tile: Tile) -> str:
    size = f"{tile.copies} x {tile.bytes:,} bytes, padding {tile.padding}"
    return "; ".join([size, *map(_conflicts, tile.accesses)])


def amount(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _conflicts(access: Access) -> str:
    ways, unpadded = access.conflicts, access.conflicts_unpadded
    verdict = f"{ways:g}-way conflicts" if ways > 1 else "no conflicts"
    return f"{access.kind}s: {verdict}" + f" ({unpadded:g}-way unpadded)" * (unpadded != ways)


def _by(sizes: Iterable[int]) -> str:
    return "x".join(map(str, sizes))


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"
