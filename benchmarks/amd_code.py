"""Compiles a table of layers for AMD's GPUs, and inspects the code. Nothing is run.

No kernel may spill or exceed the shared memory. A dense row must use the matrix instruction,
with no integer division in its main loop.
"""

import argparse
import itertools
import multiprocessing
import re
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import iree.compiler

from convgemm.devices import target_flags
from layer import Layer, read_table
from linalg_module import linalg_module

# The shared memory of each target's workgroup.
TARGETS = dict.fromkeys(("gfx908", "gfx90a", "gfx942", "gfx1100", "gfx1201"), 65536)
TARGETS["gfx950"] = 163840
MATRIX = re.compile(r"\bv_(mfma|wmma)_")
# A division by a variable takes a reciprocal, and one by a constant the high half of a product.
DIVISION = re.compile(r"\bv_rcp_iflag|\b[sv]_mul_hi_")


def assembly(layer: Layer, target: str) -> str:
    with tempfile.TemporaryDirectory() as folder:
        flags = ["--iree-plugin=convgemm", "--convgemm-strict", *target_flags(target)]
        flags += [f"--iree-hal-dump-executable-intermediates-to={folder}"]
        iree.compiler.compile_str(linalg_module(layer), extra_args=flags)
        return "".join(path.read_text() for path in Path(folder).glob("*.rocmasm"))


def main_loop(code: str) -> str:
    """The shortest stretch that a branch repeats and that holds a matrix instruction, if any."""
    labels = {found[1]: found.start() for found in re.finditer(r"^(\.LBB\w+):", code, re.M)}
    branches = re.finditer(r"s_c?branch\w* (\.LBB\w+)", code)
    loops = (code[labels[branch[1]] : branch.end()] for branch in branches)
    return min(filter(MATRIX.search, loops), key=len, default="")


def faults(layer: Layer, target: str, is_dense: bool) -> list[str]:
    code = assembly(layer, target)

    def most(field: str) -> int:
        return max(map(int, re.findall(rf"\.{field}: +(\d+)", code)))

    found = {
        f"spills {most('vgpr_spill_count')} vector registers": most("vgpr_spill_count"),
        f"spills {most('sgpr_spill_count')} scalar registers": most("sgpr_spill_count"),
        "uses scratch memory": most("private_segment_fixed_size"),
        "exceeds the shared memory": most("group_segment_fixed_size") > TARGETS[target],
        "has no matrix instruction": is_dense and not MATRIX.search(code),
        "divides in its main loop": is_dense and DIVISION.search(main_loop(code)),
    }
    return [fault for fault, present in found.items() if present]


def report(job: tuple[str, Layer, bool]) -> bool:
    target, layer, is_dense = job
    if found := faults(layer, target, is_dense):
        print(f"{target} {layer.name} {layer.direction}: {', '.join(found)}", flush=True)
    return not found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", nargs="?", type=Path, default=Path(__file__).parent / "shapes.tsv")
    parser.add_argument("--match", default="", help="a pattern for the rows' names and families")
    parser.add_argument("--targets", nargs="+", default=list(TARGETS), choices=TARGETS)
    parser.add_argument("--directions", nargs="+", default=["fwd", "dgrad", "wgrad"])
    parser.add_argument("--dtype", default="f16")
    arguments = parser.parse_args()
    jobs = [
        (
            target,
            replace(layer, direction=direction, dtype=arguments.dtype),
            row["family"] == "dense",
        )
        for target, direction, (layer, row) in itertools.product(
            arguments.targets, arguments.directions, read_table(arguments.table, arguments.match)
        )
    ]
    with multiprocessing.get_context("fork").Pool() as pool:
        clean = pool.map(report, jobs, chunksize=1)
    print(f"{sum(clean)} of {len(clean)} modules are clean")
    return 0 if all(clean) else 1


if __name__ == "__main__":
    sys.exit(main())
