"""Compares the cost model's choice with the tuner's, and the tuner's with an exhaustive search."""

import argparse
import math
import statistics
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from random import Random

from convgemm_passes import database
from layer import Layer, read_table
from linalg_module import linalg_module

EVERY_SCHEDULE = 100_000
WIDTHS = (32, 48, 64, 96, 128, 160, 192, 256, 320, 384, 512, 640, 768, 1024)


def drawn(random: Random) -> Layer:
    """A dense layer of a size that networks have."""
    while True:
        n, side = random.choice((1, 2, 4, 8, 16, 32, 64)), random.randint(7, 120)
        c, k = random.choices(WIDTHS, k=2)
        taps, stride = random.choice((1, 1, 3, 3, 3, 5)), random.choice((1, 1, 1, 2))
        direction = random.choice(("fwd", "fwd", "dgrad", "wgrad"))
        axes = ((x, x) for x in (side, taps, stride, 1, (taps // 2, taps // 2)))
        layer = Layer(n, c, k, 1, *axes, direction)
        largest = max(math.prod(layer.torch_shape(role)) for role in "xy")
        if 2e8 < layer.operations < 6e10 and largest < 3e7:
            return replace(layer, name=f"{direction} {n}x{side}x{side} {c}->{k} {taps}/{stride}")


def tune(layers: list[Layer], db: Path, target: str, trials: int) -> list[dict[str, float]]:
    """Each layer's choice."""
    model = db.with_suffix(".mlir")
    functions = (linalg_module(x).replace("@main", f"@layer{i}") for i, x in enumerate(layers))
    model.write_text("".join(functions))
    flags = [f"--target={target}", f"--db={db}", f"--trials={trials}"]
    subprocess.run([sys.executable, "-m", "convgemm", "tune", model, *flags], check=True)
    return [record["choice"] for record in database.read(db)["records"]]


def compare(title: str, layers: list[Layer], times: list[float], best: list[float]) -> None:
    print(title)
    ratios = [time / least for time, least in zip(times, best, strict=True)]
    for layer, time, least, ratio in zip(layers, times, best, ratios, strict=True):
        print(f"  {layer.name:36}{time:9.1f}{least:9.1f}{ratio - 1:+8.1%}")
    print(f"  mean {statistics.geometric_mean(ratios) - 1:+.1%}, worst {max(ratios) - 1:+.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--match", default="dense", help="a pattern for rows of shapes.tsv")
    parser.add_argument("--draw", type=int, default=0, help="random layers to take instead")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--exhaustive", action="store_true")
    parser.add_argument("--target", default="sm_90")
    parser.add_argument("--db", type=Path, help="to keep, and to resume from")
    arguments = parser.parse_args()

    table = read_table(Path(__file__).parent / "shapes.tsv", arguments.match)
    random = Random(arguments.seed)
    layers = [drawn(random) for _ in range(arguments.draw)] or [x for x, _ in table]
    with tempfile.TemporaryDirectory() as folder:
        db = arguments.db or Path(folder, "tuned.json")
        choices = tune(layers, db, arguments.target, 50)
        tuned = [x["microseconds"] for x in choices]
        compare("untuned, tuned (µs)", layers, [x["default_microseconds"] for x in choices], tuned)
        if arguments.exhaustive:
            best = [x["microseconds"] for x in tune(layers, db, arguments.target, EVERY_SCHEDULE)]
            compare("tuned, exhaustive (µs)", layers, tuned, best)


if __name__ == "__main__":
    main()
