"""Counts shared memory's conflicts with ncu, beside the bank model's, with padding on and off.

Off, a tile has no padding and no swizzle, unless TMA writes it: that needs the swizzle.
"""

import argparse
import csv
import multiprocessing
import re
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
from convgemm_passes.model.schedule import Plan, Schedule
from convgemm_passes.model.shared import Padding
from layer import Layer, read_table
from linalg_module import linalg_module

WAVEFRONTS = "l1tex__data_pipe_lsu_wavefronts_mem_shared{}.sum"
CONFLICTS = "l1tex__data_bank_conflicts_pipe_lsu_mem_shared{}.sum"
METRICS = [
    *(x.format(kind) for x in (WAVEFRONTS, CONFLICTS) for kind in ("", "_op_ld", "_op_st")),
    "memory_l1_wavefronts_shared",
    "memory_l1_wavefronts_shared_ideal",
]


def unpadded(schedule: Schedule) -> Schedule:
    paddings = [
        x if copy in ("tma", "halo") else Padding(swizzle=16 * bool(x.swizzle))
        for x, copy in zip(schedule.padding, (*schedule.copies, "result"), strict=False)
    ]
    return replace(schedule, padding=tuple(paddings))


def build(layer: Layer, padded: bool, target: str, path: Path) -> list[banks.Tile]:
    plans = []

    def pad(plan: Plan, pad: object = families.pad) -> Schedule:
        schedule = pad(plan)
        plans.append(replace(plan, schedule=schedule if padded else unpadded(schedule)))
        return plans[-1].schedule

    session, _ = compiler.open_session(["--iree-plugin=convgemm", *target_flags(target)])
    with mock.patch.object(families, "pad", pad):
        path.write_bytes(compiler.compile_text(session, linalg_module(layer)))
    runtime.load(path.read_bytes(), "cuda")  # It fills the driver's cache of code.
    return banks.tiles(plans[0])


def run(layers: list[Layer], folder: Path) -> None:
    for i, layer in enumerate(layers):
        shapes = ([layer.torch_shape(x)[axis] for axis in layer.order(x)] for x in layer.roles[:2])
        inputs = [runtime.to_device(np.zeros(shape, np.float16), "cuda") for shape in shapes]
        for padded in (True, False):
            runtime.load((folder / f"{i}{padded}").read_bytes(), "cuda").main(*inputs)


def count(folder: Path) -> list[dict[str, float]]:
    """Runs this program again, under ncu."""
    log, metrics = folder / "log", ",".join(METRICS)
    options = ["--csv", "--page=raw", "--print-units=base", f"--metrics={metrics}"]
    options += ["--clock-control=none", "--kernel-name=regex:convgemm_conv", f"--log-file={log}"]
    subprocess.run(["ncu", *options, sys.executable, *sys.argv, f"--run={folder}"], check=True)
    _, *rows = csv.DictReader(x for x in log.read_text().splitlines() if x.startswith('"'))
    return [{x: float(row[x].replace(",", "").split()[0]) for x in METRICS} for row in rows]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--match", default="dense", help="a pattern for rows of shapes.tsv")
    parser.add_argument("--target", default="sm_90")
    parser.add_argument("--run", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    table = read_table(Path(__file__).parent / "shapes.tsv")
    layers = [x for x, row in table if re.search(arguments.match, f"{x.name} {row['family']}")]
    if arguments.run:
        return run(layers, arguments.run)

    with tempfile.TemporaryDirectory() as folder, multiprocessing.Pool() as pool:
        jobs = [
            (layer, padded, arguments.target, Path(folder, f"{i}{padded}"))
            for i, layer in enumerate(layers)
            for padded in (True, False)
        ]
        tiles, counts = pool.starmap(build, jobs), count(Path(folder))
    for (layer, padded, *_), predicted, measured in zip(jobs, tiles, counts, strict=True):
        ways = [(x.name, y.kind, y.conflicts) for x in predicted for y in x.accesses]
        print(layer.name, padded, ways, list(measured.values()))
    return None


if __name__ == "__main__":
    main()
