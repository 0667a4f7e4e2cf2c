"""Counts shared memory's conflicts with ncu, beside the bank model's, with padding on and off.

Off, a tile has no padding and no swizzle, unless TMA writes it: that needs the swizzle.
"""

import argparse
import csv
import math
import multiprocessing
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np

from convgemm import runtime
from convgemm.devices import target_flags
from convgemm.explain import banks
from convgemm.tuning import compiler
from convgemm_passes.model import families
from convgemm_passes.model.families.wgmma import geometry
from convgemm_passes.model.schedule import Plan, Schedule
from convgemm_passes.model.shared import Padding
from convgemm_passes.model.types import BYTES
from layer import Layer, read_table
from linalg_module import linalg_module

# The first two count what each instruction asks for. The others are the hardware's, and also count
# the turns that an access loses to TMA and wgmma.
METRICS = (
    "memory_l1_wavefronts_shared",
    "memory_l1_wavefronts_shared_ideal",
    "l1tex__data_pipe_lsu_wavefronts_mem_shared.sum",
    "l1tex__data_bank_conflicts_pipe_lsu_mem_shared.sum",
)


def unpadded(schedule: Schedule) -> Schedule:
    kept = [copy in ("tma", "halo") for copy in schedule.copies] + [False] * len(schedule.padding)
    pairs = zip(schedule.padding, kept, strict=False)
    paddings = (x if keep else Padding(swizzle=16 * bool(x.swizzle)) for x, keep in pairs)
    return replace(schedule, padding=tuple(paddings))


def predicted(plan: Plan) -> float:
    """The wavefronts that conflicts add to a wgmma kernel, whose threads write what they copy."""
    if plan.schedule.family != "wgmma":
        return math.nan
    (rows, columns, depth), steps = plan.schedule.tile, plan.tilings[2].tiles / plan.schedule.splits
    loaded = geometry.workgroups(plan) if plan.schedule.resident else plan.tiles
    sizes = {
        "A": plan.tiles * steps * rows * depth * geometry.element_bytes(plan),
        "B": loaded * steps * columns * depth * geometry.element_bytes(plan),
        "result": plan.tiles * rows * columns * BYTES[geometry.staged_type(plan)],
    }
    return sum(
        sizes[x.name] / 128 * (y.conflicts - 1) for x in banks.tiles(plan) for y in x.accesses
    )


def build(layer: Layer, padded: bool, target: str, path: Path) -> float:
    plans = []

    def pad(plan: Plan, pad: object = families.pad) -> Schedule:
        schedule = pad(plan)
        plans.append(replace(plan, schedule=schedule if padded else unpadded(schedule)))
        return plans[-1].schedule

    session, _ = compiler.open_session(["--iree-plugin=convgemm", *target_flags(target)])
    with mock.patch.object(families, "pad", pad):
        path.write_bytes(compiler.compile_text(session, linalg_module(layer)))
    runtime.load(path.read_bytes(), "cuda")  # It fills the driver's cache of code.
    return predicted(plans[0])


def run(layers: list[Layer], folder: Path) -> None:
    for i, layer in enumerate(layers):
        shapes = ([layer.torch_shape(x)[axis] for axis in layer.order(x)] for x in layer.roles[:2])
        inputs = [runtime.to_device(np.zeros(shape, np.float16), "cuda") for shape in shapes]
        for padded in (True, False):
            runtime.load((folder / f"{i}{padded}").read_bytes(), "cuda").main(*inputs)


def count(folder: Path) -> list[list[float]]:
    """Runs this program again, under ncu."""
    log, metrics = folder / "log", ",".join(METRICS)
    options = ["--csv", "--page=raw", "--print-units=base", f"--metrics={metrics}"]
    options += ["--clock-control=none", "--kernel-name=regex:convgemm_conv", f"--log-file={log}"]
    subprocess.run(["ncu", *options, sys.executable, *sys.argv, f"--run={folder}"], check=True)
    _, *rows = csv.DictReader(x for x in log.read_text().splitlines() if x.startswith('"'))
    return [[float(row[x].replace(",", "").split()[0]) for x in METRICS] for row in rows]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--match", default="dense", help="a pattern for rows of shapes.tsv")
    parser.add_argument("--target", default="sm_90")
    parser.add_argument("--run", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    layers = [x for x, _ in read_table(Path(__file__).parent / "shapes.tsv", arguments.match)]
    if arguments.run:
        return run(layers, arguments.run)

    with tempfile.TemporaryDirectory() as folder, multiprocessing.Pool() as pool:
        jobs = [
            (layer, padded, arguments.target, Path(folder, f"{i}{padded}"))
            for i, layer in enumerate(layers)
            for padded in (True, False)
        ]
        expected, counts = pool.starmap(build, jobs), count(Path(folder))
    print(f"{'':30}{'on: conflicts':>14}{'hardware':>10}{'off: added':>14}{'predicted':>12}")
    for i, layer in enumerate(layers):
        (asked, ideal, served, lost), (bare, *_) = counts[2 * i : 2 * i + 2]
        print(
            f"{layer.name:30}{1 - ideal / asked:14.1%}{lost / served:10.1%}"
            f"{bare - asked:14,.0f}{expected[2 * i + 1] - expected[2 * i]:12,.0f}"
        )
    return None


if __name__ == "__main__":
    main()
