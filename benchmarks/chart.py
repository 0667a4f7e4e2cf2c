"""Draws the table of networks in docs/performance.md as docs/networks.svg."""

import re
from html import escape
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"
LEFT, WIDTH, TOP, ROW, BAR = 210, 400, 52, 30, 20
OURS, INK = "#2a6fb0", "#222"


def rows(page: str) -> list[tuple[str, float]]:
    """Each network, with the peer's time over the slower exporter's."""
    cells = re.findall(
        r"^\| (.+?) \| (\d+) \| ([\d.]+) \| ([\d.]+) \| ([\d.]+) \|",
        page.partition("## Networks")[2].partition("\n## ")[0],
        re.MULTILINE,
    )
    return [
        (f"{name}, batch {batch}", float(peer) / max(map(float, ours)))
        for name, batch, *ours, peer in cells
    ]


def chart(ratios: list[tuple[str, float]]) -> str:
    scale, bottom = WIDTH / max(x for _, x in ratios), TOP + ROW * len(ratios)
    level = LEFT + round(scale)
    parts = [
        '<rect width="100%" height="100%" fill="white"/>',
        '<text x="12" y="26" font-weight="bold">Speed over torch.compile: H100, f16</text>',
    ]
    for i, (name, ratio) in enumerate(ratios):
        top, length = TOP + ROW * i, round(ratio * scale)
        parts += [
            f'<text x="{LEFT - 10}" y="{top + 15}" text-anchor="end">{escape(name)}</text>',
            f'<rect x="{LEFT}" y="{top}" width="{length}" height="{BAR}" fill="{OURS}"/>',
            f'<text x="{max(LEFT + length, level) + 6}" y="{top + 15}">{ratio:.2f}x</text>',
        ]
    parts += [
        f'<path d="M{level} {TOP - 8}V{bottom}" stroke="{INK}" stroke-dasharray="4 3"/>',
        f'<text x="{level}" y="{bottom + 16}" text-anchor="middle">torch.compile</text>',
    ]
    size = f'width="{LEFT + WIDTH + 60}" height="{bottom + 28}"'
    style = f'font-family="sans-serif" font-size="14" fill="{INK}"'
    return "\n".join(
        [f'<svg xmlns="http://www.w3.org/2000/svg" {size} {style}>', *parts, "</svg>\n"]
    )


if __name__ == "__main__":
    (DOCS / "networks.svg").write_text(chart(rows((DOCS / "performance.md").read_text())))
