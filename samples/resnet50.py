"""Classifies an image with ResNet-50 compiled by IREE with convgemm, beside PyTorch."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
from iree.turbine import aot
from matplotlib.cbook import get_sample_data

import convgemm
import resnet50_model

TOLERANCE = 1e-3  # On a logit.


def count_kernels(source: Path) -> int:
    """How many convolutions convgemm takes. The linear layer's image has no spatial axis 0."""
    explain = [sys.executable, "-m", "convgemm", "explain", source, "--json"]
    layers = json.loads(subprocess.check_output(explain))["layers"]
    spatial = (x for x in layers if "0" in x["tensors"]["image"]["layout"])
    return sum(len(x["uses"]) * x["convolutions"] for x in spatial)


def top_five(logits: torch.Tensor, names: list[str]) -> list[str]:
    best = logits.softmax(0).topk(5)
    return [f"{p:6.1%}  {names[i]}" for p, i in zip(best.values, best.indices, strict=True)]


def classify(path: Path) -> list[str]:
    """Prints the result, and returns what is wrong with it."""
    image = resnet50_model.read_image(path)
    model = resnet50_model.pretrained()

    print(f"Exporting and compiling {resnet50_model.REPOSITORY}")
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "resnet50.mlirbc")
        aot.export(model, image).save_mlir(source)
        start = time.perf_counter()
        vmfb = convgemm.compile(source, flags=["--convgemm-strict"])
        print(f"Compiled in {time.perf_counter() - start:.1f} s")
        kernels = count_kernels(source)
    convolutions = sum(isinstance(layer, torch.nn.Conv2d) for layer in model.modules())
    print(f"{kernels} of {convolutions} convolutions run in convgemm's kernels")

    module = convgemm.load(vmfb)
    print(f"Running on {module.device.name}, as {module.device.target}")
    ours, theirs = torch.from_numpy(module(image.numpy()))[0], model(image)[0]
    names = resnet50_model.class_names()
    print(f"\n{path.name}\n{'IREE with convgemm':40}PyTorch")
    for left, right in zip(top_five(ours, names), top_five(theirs, names), strict=True):
        print(f"{left:40}{right}")
    error = (ours - theirs).abs().max()
    print(f"\nThe logits differ by at most {error:.1e}")

    checks = {
        "some convolutions are not in convgemm's kernels": kernels == convolutions,
        "the top five differ from PyTorch's": ours.topk(5).indices.equal(theirs.topk(5).indices),
        f"the logits differ by more than {TOLERANCE}": error <= TOLERANCE,
    }
    return [problem for problem, passed in checks.items() if not passed]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "image",
        nargs="?",
        type=Path,
        default=get_sample_data("grace_hopper.jpg", asfileobj=False),
        help="a photograph (default: Matplotlib's portrait of Grace Hopper)",
    )
    path = parser.parse_args().image
    if not path.is_file():
        parser.error(f"{path} is not a file")
    try:
        problems = classify(path)
    except convgemm.Error as error:
        sys.exit(str(error))
    if problems:
        sys.exit(f"FAILED: {'; '.join(problems)}")


if __name__ == "__main__":
    main()
