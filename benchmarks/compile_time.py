"""Times `iree-compile` with and without the plugin, on the given modules and on a few layers."""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

from convgemm.devices import target_flags
from layer import read_table
from linalg_module import linalg_module


def seconds(command: list[str]) -> float:
    start = time.perf_counter()
    subprocess.run(command, check=True)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("modules", nargs="*", type=Path)
    parser.add_argument("--target", default="sm_80", help="IREE's CUDA target")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        modules = list(arguments.modules)
        for layer, _ in read_table(Path(__file__).parent / "shapes.tsv")[:2]:
            modules.append(Path(folder, f"{layer.name}.mlir"))
            modules[-1].write_text(linalg_module(layer))
        stock = [
            "iree-compile",
            "-o",
            str(Path(folder, "out.vmfb")),
            *target_flags(arguments.target),
        ]
        print(f"{'best time in seconds':34}{'stock':>8}{'convgemm':>10}")
        for module in modules:
            commands = [*stock, str(module)], [*stock, "--iree-plugin=convgemm", str(module)]
            rounds = [list(map(seconds, commands)) for _ in range(arguments.repeats)]
            without, with_plugin = map(min, zip(*rounds, strict=True))
            print(f"{module.name:34}{without:8.1f}{with_plugin:10.1f}")


if __name__ == "__main__":
    main()
