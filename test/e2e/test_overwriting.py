"""A result takes the memory of a residual, but only of one that nothing else still needs."""

from random import Random

import pytest
import torch.nn.functional as F

import forcing
import support
from frontends.cases import arrays, f16, f32
from frontends.from_torch import export
from ptx.host import Interpreter

FAMILY = {"sm_90": "wgmma", "sm_80": "matrix"}.get(support.TARGET, "fma")


def conv(x, w):
    return F.conv2d(x, w, padding=w.shape[-1] // 2)


def block(y, v, w):
    return y + conv(conv(y, v).relu(), w)


def spent(y, v, w):
    return conv(block(block(y, v, w), v, w), v)


def returned(y, v, w):
    return block(y, v, w)


def with_an_outlet(y, v, w):
    z = block(y, v, w)
    return conv(z, v), conv(z.relu(), v)


def pooled(y, v, w):
    z = block(y, v, w)
    return conv(z, v), conv(F.max_pool2d(z, 2), v)


def read_later(y, v, w):
    return conv(block(y, v, w), v), conv(y, w)


def read_beside(y, v, w):
    return conv(y, w), conv(block(y, v, w), v)


def also_the_image(y, v, w):
    return conv(y + conv(y, w), v)


def also_returned(y, v, w):
    return conv(block(y, v, w), v), y


OVERWRITES = {spent: 2, returned: 1, with_an_outlet: 1, pooled: 1}
OVERWRITES |= dict.fromkeys((read_later, read_beside, also_the_image, also_returned), 0)


def exported(function, dtype):
    """Small whole numbers, so that no rounding between the layers hides an error."""
    shapes = (3, 24, 10, 14), (24, 24, 1, 1), (24, 24, 3, 3)
    x, v, w = (
        (each / scale).round().astype(dtype)
        for each, scale in zip(arrays(f32, *shapes), (1, 3.5, 5), strict=True)
    )
    return export(lambda x, v, w: function(conv(x, v), v, w), x, v, w)


def overwrites(plans):
    return sum(x.problem.overwrites is not None for x in plans)


def unsplit(random):
    return lambda found: random.choice([x for x in found if x.splits == 1 or x.clustered])


@pytest.mark.parametrize("function", OVERWRITES, ids=lambda function: function.__name__)
def test_a_residual_is_overwritten_once_it_is_spent(function):
    case = exported(function, f16)
    for seed in support.seeds(1):
        with forcing.schedule(FAMILY, pick=unsplit(Random(seed))), forcing.watching() as plans:
            case.check()
        assert overwrites(plans) == OVERWRITES[function]


def test_an_argument_keeps_its_values():
    def function(x, v, w):
        return block(x.permute(0, 3, 1, 2), v, w).permute(0, 2, 3, 1), x + 1

    case = export(function, *arrays(f32, (2, 9, 9, 16), (16, 16, 1, 1), (16, 16, 3, 3)))
    with forcing.schedule(FAMILY if FAMILY == "fma" else "matrix"), forcing.watching() as plans:
        case.check()
    assert not overwrites(plans)


def test_mma_sync_overwrites_a_residual():
    case = exported(spent, f16)
    with forcing.schedule("matrix", pick=unsplit(Random(0))), forcing.watching() as plans:
        support.assert_close(*Interpreter().run(case.source, *case.inputs), *case.expected)
    assert overwrites(plans) == 2
