"""Networks with seeded weights, and their exports as users make them. Needs torchvision."""

import copy
import subprocess
import sys
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

import onnx
import torch
import torchvision
from iree.turbine import aot
from torch import nn

# The last batch norm of a residual branch.
_BRANCH_ENDS = ("bn3", "conv.3", "block.3.1")


class UNet(nn.Module):
    def __init__(
        self,
        up: Callable[[int, int], nn.Module],
        widths: tuple[int, ...] = (64, 128, 256, 512, 1024),
    ) -> None:
        super().__init__()
        upwards = list(pairwise(widths[::-1]))
        self.down = nn.ModuleList(_twice(*pair) for pair in pairwise((3, *widths)))
        self.up = nn.ModuleList(up(*pair) for pair in upwards)
        self.merge = nn.ModuleList(_twice(*pair) for pair in upwards)
        self.head = nn.Conv2d(widths[0], 2, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        skips = []
        for down in self.down[:-1]:
            skips.append(down(x))
            x = nn.functional.max_pool2d(skips[-1], 2)
        x = self.down[-1](x)
        for up, merge in zip(self.up, self.merge, strict=True):
            x = merge(torch.cat([skips.pop(), up(x)], 1))
        return self.head(x)


def _twice(inputs: int, outputs: int) -> nn.Module:
    layers = [
        (nn.Conv2d(width, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU())
        for width in (inputs, outputs)
    ]
    return nn.Sequential(*layers[0], *layers[1])


# By their ways up.
UNETS = {
    "unet": lambda *widths: nn.ConvTranspose2d(*widths, 2, 2),
    "unet_bilinear": lambda *widths: nn.Sequential(
        nn.Conv2d(*widths, 1), nn.UpsamplingBilinear2d(scale_factor=2)
    ),
}


def seeded_model(name: str, side: int) -> nn.Module:
    """An f16 model whose norms are non-trivial and hold the activations near unit size."""
    torch.manual_seed(0)
    model = UNet(UNETS[name]) if name in UNETS else torchvision.models.get_model(name)
    model.requires_grad_(False)
    for path, layer in model.named_modules():
        if isinstance(layer, nn.BatchNorm2d | nn.LayerNorm):
            # As after training, a block adds little to its input. Otherwise errors compound.
            layer.weight.uniform_(0.5, 1.5).mul_(0.2 if path.endswith(_BRANCH_ENDS) else 1)
            # Around zero, each activation would magnify f16's rounding, in PyTorch too.
            layer.bias.normal_(0.75, 0.2)
            layer.momentum = 1.0
        if hasattr(layer, "layer_scale"):  # At 1e-6 it would hide any fault in its block.
            layer.layer_scale.uniform_(0.1, 0.5)
    model.train()(seeded_images(4, side).float())  # Sets the running statistics.
    return model.eval().half()


def seeded_images(batch: int, side: int) -> torch.Tensor:
    """Noise with a colour cast for each image, so that their logits differ."""
    torch.manual_seed(batch)
    return (torch.randn(batch, 3, side, side) + torch.randn(batch, 3, 1, 1)).half()


def export(model: nn.Module, images: torch.Tensor, exporter: str, folder: Path) -> Path:
    """Gives a file for iree-compile, with one function, `main`."""
    if exporter == "turbine":
        aot.export(model, images).save_mlir(folder / "model.mlirbc")
        return folder / "model.mlirbc"
    program = torch.onnx.export(model, (images,), verbose=False)
    program.model.graph.name = "main"
    program.save(folder / "model.onnx")
    command = ["-m", "iree.compiler.tools.import_onnx", "model.onnx", "-o", "model.mlir"]
    subprocess.run([sys.executable, *command], cwd=folder, check=True)
    return folder / "model.mlir"


def as_exported(model: nn.Module, source: Path) -> nn.Module:
    """The model that `export` wrote. ONNX's has batch norm folded in, and rounded to f16."""
    if not source.with_suffix(".onnx").exists():
        return model
    stored = onnx.load(source.with_suffix(".onnx")).graph.initializer
    tensors = {x.name: torch.tensor(onnx.numpy_helper.to_array(x)) for x in stored}
    model = copy.deepcopy(model)
    for (path, layer), (following, norm) in pairwise(list(model.named_modules())):
        if isinstance(norm, nn.BatchNorm2d) and f"{path}.weight_bias" in tensors:
            layer.weight = nn.Parameter(tensors[f"{path}.weight"], requires_grad=False)
            layer.bias = nn.Parameter(tensors[f"{path}.weight_bias"], requires_grad=False)
            model.set_submodule(following, nn.Identity())
    return model
