"""convgemm explain."""

import json
from collections import Counter
from html.parser import HTMLParser
from pathlib import Path

import pytest

import support
from convgemm.explain import banks
from convgemm.sources import opened
from convgemm.survey import survey
from convgemm_passes.backends import EMITTERS
from layer import Layer
from layers import floor
from linalg_module import linalg_module

WINDOWS = (3, 3), (1, 1), (1, 1), ((1, 1), (1, 1))
DENSE = Layer(8, 128, 256, 1, (28, 28), *WINDOWS)
DEPTHWISE = Layer(8, 64, 64, 64, (28, 28), (7, 7), (1, 1), (1, 1), ((3, 3), (3, 3)))
NAME = '<script>alert("é")</script>\x1b'
SPELLED = r'@"<script>alert(\22é\22)</script>\1b"'


def module_of(*layers):
    return "\n".join(linalg_module(x).replace("@main", f"@f{i}") for i, x in enumerate(layers))


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.links, self.text = Counter(), [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags[tag] += 1
        self.links += [value for name, value in attributes if name in ("href", "src")]

    def handle_data(self, data):
        self.text += data


def test_report_and_page(command, sample):
    doubles = sample.read_text().replace("f32", "f64")
    Path("a&b.mlir").write_text(
        doubles + module_of(DENSE, DEPTHWISE, DENSE).replace("@f0", SPELLED)
    )
    words = "a&b.mlir --target=sm_90 --json --html=page --iree-input-demote-f64-to-f32=false"
    report = json.loads(command("explain", *words.split()))

    dense, depthwise = report["layers"]
    assert [use["function"] for use in dense["uses"]] == [NAME, "f2"]
    line = int(dense["uses"][1]["location"].split(":")[1])
    assert "linalg." in Path("a&b.mlir").read_text().splitlines()[line - 1]
    assert dense["gemm"] == {"batch": 1, "m": 8 * 28 * 28, "n": 256, "k": 9 * 128}
    assert (dense["schedule"]["family"], dense["fused"]) == ("wgmma", ["arith.truncf"])
    for found, layer, bound in ((dense, DENSE, "arithmetic"), (depthwise, DEPTHWISE, "memory")):
        assert found["floor"]["operations"] == layer.operations
        assert found["floor"]["time"] == pytest.approx(floor(layer))
        assert found["floor"]["bound"] == bound
    # Eight lines of 128 bytes all start in the first bank, until the swizzle turns each.
    read = {"kind": "read", "conflicts": 1, "conflicts_unpadded": 8}
    assert dense["tiles"][0]["accesses"][0] == read
    assert report["remarks"] == [
        {"location": "a&b.mlir:8:11", "title": "left to IREE", "reason": "it sums f64 in f64"}
    ]

    page = Page(Path("page").read_text())
    assert NAME in page.text
    assert "it sums f64 in f64" in page.text
    assert page.tags["script"] == 0
    assert page.links == ["#layer-1", "#layer-2"]
    assert page.tags["svg"] == 1 + len(dense["tiles"]) + len(depthwise["tiles"])


@pytest.mark.parametrize("target", ["sm_90", "gfx942", "llvmpipe"])
def test_tiles_are_what_the_kernel_allocates(target):
    with opened(module_of(DENSE, DEPTHWISE)) as model:
        dense, depthwise = survey(model, support.target_flags(target)).convolutions
    for plan in (dense.plan, depthwise.plan):
        tiles = banks.tiles(plan)
        allocated = support.launch_of(EMITTERS[plan.schedule.family](plan, 0).executable())[2]
        # The rest is barriers, tensor maps and alignment.
        assert 0 <= allocated - sum(tile.bytes * tile.copies for tile in tiles) <= 1536
        for tile in tiles:
            held = [line for row in tile.picture for line in row]
            assert all(held[word] is not None for word in tile.first_read if word < len(held))
