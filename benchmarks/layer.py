"""One convolution layer: a row of a table, its linalg module, and what PyTorch makes of it."""

import csv
import math
import re
from dataclasses import dataclass
from pathlib import Path

import torch

TORCH_TYPES = {
    "f32": torch.float32,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "i8": torch.int8,
    "i32": torch.int32,
}
TOLERANCES = {"f32": 1e-4, "f16": 1e-3, "bf16": 8e-3}
SHIFT = 12


@dataclass(frozen=True)
class Layer:
    """`c`, `k` and `size` are the forward convolution's, whatever the direction."""

    n: int
    c: int
    k: int
    groups: int
    size: tuple[int, ...]
    filter: tuple[int, ...]
    stride: tuple[int, ...]
    dilation: tuple[int, ...]
    pad: tuple[tuple[int, int], ...]
    direction: str = "fwd"  # or "dgrad", "wgrad"
    dtype: str = "f16"
    layout: str = "nhwc"  # or "nchw"
    filter_layout: str = ""  # "fhwc", "hwcf" or "fchw"; by default the one that goes with `layout`
    dynamic_batch: bool = False
    requantised: bool = False  # An i8 result: the sum shifted right by `SHIFT`, and clamped.
    name: str = ""

    @property
    def outputs(self) -> tuple[int, ...]:
        axes = zip(self.size, self.filter, self.stride, self.dilation, self.pad, strict=True)
        return tuple(
            (size + sum(pad) - (taps - 1) * d - 1) // s + 1 for size, taps, s, d, pad in axes
        )

    @property
    def operations(self) -> int:
        return 2 * self.n * self.k * self.c // self.groups * math.prod(self.outputs + self.filter)

    @property
    def roles(self) -> str:
        """The two inputs and the result, of the image `x`, the filter `w` and the output `y`."""
        return {"fwd": "xwy", "dgrad": "ywx", "wgrad": "xyw"}[self.direction]

    @property
    def result_type(self) -> str:
        return "i32" if self.dtype == "i8" and not self.requantised else self.dtype

    def torch_shape(self, role: str) -> tuple[int, ...]:
        return {
            "x": (self.n, self.c, *self.size),
            "w": (self.k, self.c // self.groups, *self.filter),
            "y": (self.n, self.k, *self.outputs),
        }[role]

    def order(self, role: str) -> tuple[int, ...]:
        """PyTorch's axes, in the order in which the module stores them."""
        spatial = tuple(range(2, 2 + len(self.size)))
        layout = (self.filter_layout or self.layout) if role == "w" else self.layout
        if layout == "hwcf":
            return (*spatial, 1, 0)
        return (0, *spatial, 1) if layout.endswith("c") else (0, 1, *spatial)

    def random_inputs(self, seed: int = 0, device: str = "cpu") -> list[torch.Tensor]:
        """In PyTorch's order of axes, and scaled so that sums stay near 1."""
        generator = torch.Generator(device).manual_seed(seed)
        shapes = [self.torch_shape(role) for role in self.roles[:2]]
        if self.dtype == "i8":
            options = {"generator": generator, "device": device, "dtype": torch.int8}
            return [torch.randint(-128, 128, shape, **options) for shape in shapes]
        terms = self.operations / 2 / max(math.prod(self.torch_shape(self.roles[2])), 1)
        scale = max(terms, 1) ** -0.25
        tensors = [torch.randn(shape, generator=generator, device=device) for shape in shapes]
        return [tensor.mul_(scale).to(TORCH_TYPES[self.dtype]) for tensor in tensors]

    def evaluate(self, first: torch.Tensor, second: torch.Tensor) -> torch.Tensor:
        """PyTorch's result, in the inputs' type."""
        total = self._convolve(first, second)
        return (
            total.round_().div_(1 << SHIFT).floor_().clamp_(-128, 127)
            if self.requantised
            else total
        )

    def _convolve(self, first: torch.Tensor, second: torch.Tensor) -> torch.Tensor:
        rank = len(self.size)
        own = [max(min(pad), 0) for pad in self.pad]
        rest = [n - p for pad, p in zip(self.pad[::-1], own[::-1], strict=True) for n in pad]
        tensors = dict(zip(self.roles, (first, second), strict=False))
        if "x" in tensors and any(rest):
            tensors["x"] = torch.nn.functional.pad(tensors["x"], rest)
        window = (self.stride, own, self.dilation, False, [0] * rank, self.groups)
        if self.direction == "fwd":
            return torch.convolution(tensors["x"], tensors["w"], None, *window)
        padded = [n + sum(pad) - 2 * p for n, pad, p in zip(self.size, self.pad, own, strict=True)]
        shape = (self.n, self.c, *padded) if self.direction == "dgrad" else self.torch_shape("w")
        # PyTorch takes the result's layout from this placeholder.
        last = {2: torch.channels_last, 3: torch.channels_last_3d}.get(rank)
        plain = last is None or (first.is_contiguous() and second.is_contiguous())
        tensors[self.roles[2]] = torch.empty(
            shape,
            dtype=first.dtype,
            device=first.device,
            memory_format=torch.contiguous_format if plain else last,
        )
        wanted = [self.direction == "dgrad", self.direction == "wgrad", False]
        gradients = torch.ops.aten.convolution_backward(
            tensors["y"], tensors["x"], tensors["w"], None, *window, wanted
        )
        if self.direction == "wgrad":
            return gradients[1]
        return (
            torch.nn.functional.pad(gradients[0], [-n for n in rest]) if any(rest) else gradients[0]
        )


def error_ratio(actual: torch.Tensor, expected: torch.Tensor, dtype: str) -> float:
    """The worst error over what the type allows: a result is right if this is at most 1."""
    if dtype not in TOLERANCES or expected.numel() == 0:
        return 0.0 if torch.equal(actual.to(expected.dtype), expected.round()) else math.inf
    allowed = TOLERANCES[dtype] * (expected.abs() + expected.square().mean().sqrt())
    errors = (actual.to(expected.dtype) - expected).abs_()
    return float(torch.where(errors == 0, 0, errors / allowed).nan_to_num_(math.inf).max())


def read_table(path: Path, match: str = "") -> list[tuple[Layer, dict[str, str]]]:
    """Each row whose name and family `match` finds, as a layer beside all of its columns."""

    def layer(row: dict[str, str]) -> Layer:
        axes = [row[name].split("x") for name in ("size", "filter", "stride", "dilation")]
        pad = [axis.split(":") for axis in row["pad"].split("x")]
        return Layer(
            *(int(row[name]) for name in ("n", "c", "k", "groups")),
            *(tuple(map(int, numbers)) for numbers in axes),
            tuple((int(low), int(high)) for low, high in pad),
            **{name: row[name] for name in ("name", "direction", "dtype", "layout") if name in row},
        )

    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = [(layer(row), row) for row in csv.DictReader(file, delimiter="\t")]
    return [(x, row) for x, row in rows if re.search(match, f"{x.name} {row.get('family', '')}")]
