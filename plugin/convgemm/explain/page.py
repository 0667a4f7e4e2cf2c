"""The report as one page, with no script and no other file. ElementTree escapes all text."""

import itertools
import math
from collections.abc import Iterator
from importlib import resources
from xml.etree.ElementTree import Element, tostring

from . import text
from .banks import Tile
from .facts import Layer, Report

_CELL = 12
_WIDTH, _HEIGHT, _MARGIN = 720, 380, 56


def page(report: Report) -> str:
    title = f"{report.model} for {report.target}"
    head = _tag(
        "head",
        _tag("meta", charset="utf-8"),
        _tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        _tag("title", title),
        _tag("style", resources.files(__package__).joinpath("page.css").read_text()),
    )
    body = _tag("body", _tag("h1", title), _tag("p", text.summary(report) + "."))
    if report.remarks:
        body.extend(
            [_tag("h2", "Remarks"), _tag("ul", *(_tag("li", str(x)) for x in report.remarks))]
        )
    if report.layers:
        body.extend([_tag("h2", "Roofline"), _roofline(report.layers), _tag("p", _ROOFLINE_KEY)])
        body.extend([_tag("h2", "Convolutions"), _tag("p", _BANKS_KEY)])
        body.extend(itertools.starmap(_section, enumerate(report.layers, 1)))
    return "<!doctype html>\n" + tostring(
        _tag("html", head, body, lang="en"), "unicode", method="html"
    )


_ROOFLINE_KEY = (
    "Each dot is a convolution at the speed that the cost model expects, which is not a "
    "measurement. The line above it is its limit. Choose a dot to go to its convolution."
)
_BANKS_KEY = (
    "A picture shows the start of a tile in shared memory, with a column for each bank. A colour "
    "is a line of the tile, and a gap is padding. Dots mark the words that are asked for at once: "
    "two in a column are a conflict."
)


def _tag(tag: str, /, *contents: Element | str, **attributes: object) -> Element:
    values = {
        name.rstrip("_").replace("_", "-"): f"{x:.1f}" if isinstance(x, float) else str(x)
        for name, x in attributes.items()
    }
    element = Element(tag, values)
    element.text = "".join(x for x in contents if isinstance(x, str))
    element.extend(x for x in contents if isinstance(x, Element))
    return element


def _section(number: int, layer: Layer) -> Element:
    rows = (_tag("tr", _tag("th", label), _tag("td", value)) for label, value in text.rows(layer))
    figures = (
        _tag("figure", _banks(x), _tag("figcaption", f"{x.name}: {text.tile_line(x)}"))
        for x in layer.tiles
    )
    heading = _tag("h3", f"{number}. {layer.name}")
    return _tag(
        "section", heading, _tag("table", *rows), _tag("div", *figures), id=f"layer-{number}"
    )


def _banks(tile: Tile) -> Element:
    banks, rows = len(tile.picture[0]), len(tile.picture)
    size = {"width": banks * _CELL, "height": rows * _CELL}
    box = f"0 0 {size['width']} {size['height']}"
    picture = _tag("svg", viewBox=box, role="img", aria_label=f"{tile.name} over the banks", **size)
    for row, lines in enumerate(tile.picture):
        bank = 0
        for line, run in itertools.groupby(lines):
            length = len(list(run))
            if line is not None:
                place = {"x": bank * _CELL, "y": row * _CELL, "width": length * _CELL - 1}
                colour = f"hsl({line * 137 % 360} 55% 72%)"
                picture.append(_tag("rect", height=_CELL - 1, fill=colour, **place))
            bank += length
    for row, bank in (divmod(word, banks) for word in tile.first_read):
        if row < rows:
            picture.append(_tag("circle", cx=(bank + 0.46) * _CELL, cy=(row + 0.46) * _CELL, r=2.5))
    return picture


class _Scale:
    """Logarithmic, over whole powers of ten."""

    def __init__(self, values: list[float], start: int, end: int) -> None:
        self._low = math.floor(math.log10(min(values)))
        self._high = math.floor(math.log10(max(values))) + 1
        self._start, self._end = start, end

    def __call__(self, value: float) -> float:
        share = (math.log10(value) - self._low) / (self._high - self._low)
        return self._start + share * (self._end - self._start)

    @property
    def ticks(self) -> list[float]:
        return [10.0**power for power in range(self._low, self._high + 1)]


def _roofline(layers: list[Layer]) -> Element:
    floors = [layer.floor for layer in layers]
    per, unit = (1e6, "TFLOP/s") if floors[0].unit == "µs" else (1, "operations per cycle")
    roofs = sorted({(x.peak_operations / per, x.peak_bytes / per) for x in floors})
    points = [(x.operations / x.bytes, x.operations / x.estimate / per) for x in floors]
    across = [*(x for x, _ in points), *(peak / rate for peak, rate in roofs)]
    x_of = _Scale(across, _MARGIN, _WIDTH - 24)
    least, most = x_of.ticks[0], x_of.ticks[-1]
    heights = [*(y for _, y in points), *(y for peak, rate in roofs for y in (peak, least * rate))]
    y_of = _Scale(heights, _HEIGHT - _MARGIN, 24)

    plot = _tag("svg", viewBox=f"0 0 {_WIDTH} {_HEIGHT}", class_="plot", aria_label="Roofline")
    plot.extend(_axes(x_of, y_of, unit))
    for peak, rate in roofs:
        corners = ((least, least * rate), (peak / rate, peak), (most, peak))
        plot.append(
            _tag("polyline", points=" ".join(f"{x_of(x):.1f},{y_of(y):.1f}" for x, y in corners))
        )
    for number, (layer, (x, y)) in enumerate(zip(layers, points, strict=True), 1):
        dot = _tag("circle", _tag("title", f"{number}. {layer.name}"), cx=x_of(x), cy=y_of(y), r=9)
        label = _tag("text", str(number), x=x_of(x), y=y_of(y) + 3.5)
        plot.append(_tag("a", dot, label, href=f"#layer-{number}"))
    return plot


def _axes(x_of: _Scale, y_of: _Scale, unit: str) -> Iterator[Element]:
    left, right = x_of(x_of.ticks[0]), x_of(x_of.ticks[-1])
    bottom, top = y_of(y_of.ticks[0]), y_of(y_of.ticks[-1])
    for tick in x_of.ticks:
        yield _tag("line", x1=x_of(tick), x2=x_of(tick), y1=bottom, y2=top)
        yield _tag("text", text.amount(tick), x=x_of(tick), y=bottom + 18, text_anchor="middle")
    for tick in y_of.ticks:
        yield _tag("line", x1=left, x2=right, y1=y_of(tick), y2=y_of(tick))
        yield _tag("text", text.amount(tick), x=left - 6, y=y_of(tick) + 4, text_anchor="end")
    yield _tag(
        "text", "operations per byte", x=(left + right) / 2, y=bottom + 40, text_anchor="middle"
    )
    yield _tag("text", unit, x=left, y=top - 10)
