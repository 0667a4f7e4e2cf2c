"""Convolutions of channels-first arrays in float64, straight from their definitions.

`pads` lists the start of each spatial axis and then the end of each, as in ONNX.
"""

import numpy as np


def convolve(x, w, bias=None, *, strides=None, dilations=None, pads=None, group=1):
    rank = x.ndim - 2
    strides, dilations, pads = _or_defaults(rank, strides, dilations, pads)
    x = np.pad(x.astype(np.float64), [(0, 0), (0, 0), *zip(pads[:rank], pads[rank:], strict=True)])
    outputs = (np.array(x.shape[2:]) - _span(w.shape[2:], dilations)) // strides + 1
    x, w = _grouped(x, 1, group), _grouped(w.astype(np.float64), 0, group)
    y = sum(
        np.einsum("ngc...,gkc->ngk...", x[_under(tap, outputs, strides, dilations)], w[..., *tap])
        for tap in np.ndindex(w.shape[3:])
    )
    return _finish(y, bias)


def convolve_transposed(x, w, bias=None, *, strides=None, dilations=None, pads=None, group=1):
    """`pads` are cut from the full result. Negative ones extend it."""
    rank = x.ndim - 2
    strides, dilations, pads = _or_defaults(rank, strides, dilations, pads)
    sizes, full = x.shape[2:], _span(x.shape[2:], strides) + _span(w.shape[2:], dilations) - 1
    x, w = _grouped(x.astype(np.float64), 1, group), _grouped(w.astype(np.float64), 0, group)
    y = np.zeros((len(x), group, w.shape[2], *full))
    for tap in np.ndindex(w.shape[3:]):
        y[_under(tap, sizes, strides, dilations)] += np.einsum(
            "ngc...,gck->ngk...", x, w[..., *tap]
        )
    margin = max(0, -min(pads))
    y = np.pad(y, [(0, 0)] * 3 + [(margin, margin)] * rank)
    kept = (slice(margin + pads[i], margin + full[i] - pads[rank + i]) for i in range(rank))
    return _finish(y[..., *kept], bias)


def quantize(real, scale, zero_point):
    limits = np.iinfo(zero_point.dtype)
    levels = np.rint(real / scale) + zero_point
    return levels.clip(limits.min, limits.max).astype(zero_point.dtype)


def dequantize(levels, scale, zero_point):
    """Parameters that are vectors run along the first axis."""
    return ((levels.astype(np.float64).T - zero_point) * scale).T


def _or_defaults(rank, strides, dilations, pads):
    return strides or [1] * rank, dilations or [1] * rank, pads or [0] * 2 * rank


def _span(counts, steps):
    return (np.array(counts) - 1) * steps + 1


def _under(tap, counts, strides, dilations):
    starts = np.multiply(tap, dilations)
    return (..., *map(slice, starts, starts + _span(counts, strides), strides))


def _grouped(array, axis, group):
    return array.reshape(*array.shape[:axis], group, -1, *array.shape[axis + 1 :])


def _finish(y, bias):
    y = y.reshape(len(y), -1, *y.shape[3:])
    return y if bias is None else y + bias.astype(np.float64).reshape(-1, *[1] * (y.ndim - 2))
