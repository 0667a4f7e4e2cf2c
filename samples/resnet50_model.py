"""ResNet-50 in plain PyTorch, with the weights, labels and preprocessing of microsoft/resnet-50."""

import json
from pathlib import Path

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from PIL import Image, ImageOps
from safetensors.torch import load_file
from torch import nn

REPOSITORY = "microsoft/resnet-50"


def _named(**layers: nn.Module) -> nn.Sequential:
    """A sequence whose layers have the names that the checkpoint uses."""
    sequence = nn.Sequential()
    for name, layer in layers.items():
        sequence.add_module(name, layer)
    return sequence


def _conv(inputs: int, outputs: int, size: int, stride: int = 1, relu: bool = True) -> nn.Module:
    return _named(
        convolution=nn.Conv2d(inputs, outputs, size, stride, padding=size // 2, bias=False),
        normalization=nn.BatchNorm2d(outputs),
        activation=nn.ReLU() if relu else nn.Identity(),
    )


class _Bottleneck(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int = 1) -> None:
        super().__init__()
        narrow = outputs // 4
        self.layer = nn.Sequential(
            _conv(inputs, narrow, 1),
            _conv(narrow, narrow, 3, stride),
            _conv(narrow, outputs, 1, relu=False),
        )
        self.shortcut = (
            nn.Identity() if inputs == outputs else _conv(inputs, outputs, 1, stride, relu=False)
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.relu(self.layer(x) + self.shortcut(x))


def _stage(inputs: int, outputs: int, blocks: int, stride: int) -> nn.Module:
    rest = (_Bottleneck(outputs, outputs) for _ in range(blocks - 1))
    return _named(layers=nn.Sequential(_Bottleneck(inputs, outputs, stride), *rest))


def pretrained() -> nn.Module:
    stages = nn.Sequential(
        _stage(64, 256, blocks=3, stride=1),
        _stage(256, 512, blocks=4, stride=2),
        _stage(512, 1024, blocks=6, stride=2),
        _stage(1024, 2048, blocks=3, stride=2),
    )
    model = _named(
        resnet=_named(
            embedder=_named(embedder=_conv(3, 64, 7, 2), pooler=nn.MaxPool2d(3, 2, padding=1)),
            encoder=_named(stages=stages),
            pooler=nn.AdaptiveAvgPool2d(1),
        ),
        classifier=nn.Sequential(nn.Flatten(), nn.Linear(2048, 1000)),
    )
    model.load_state_dict(load_file(hf_hub_download(REPOSITORY, "model.safetensors")))
    return model.eval().requires_grad_(False)


def class_names() -> list[str]:
    labels = json.loads(Path(hf_hub_download(REPOSITORY, "config.json")).read_text())["id2label"]
    return [labels[str(index)].split(",")[0] for index in range(len(labels))]


def read_image(path: Path) -> torch.Tensor:
    """A batch of one: the central 224 pixels of 256, normalised as in training."""
    with Image.open(path) as image:
        upright = ImageOps.exif_transpose(image).convert("RGB")
    square = ImageOps.fit(upright, (256, 256), Image.Resampling.BICUBIC)
    pixels = np.asarray(ImageOps.crop(square, 16)) / 255
    pixels = (pixels - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    return torch.from_numpy(pixels).float().permute(2, 0, 1)[None].contiguous()
