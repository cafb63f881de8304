"""Draw docs/performance.svg from the first table of docs/performance.md."""

import math
import re
from html import escape
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"
WIDTH, LABELS, NOTES, TOP, ROW = 720, 110, 150, 44, 24
STYLE = """
text { font: 13px sans-serif; fill: #57606a } .name { text-anchor: end; fill: #1f2328 }
.title { font-weight: bold; fill: #1f2328 } .tick { text-anchor: middle }
rect { fill: #0969da } .page { fill: #fff } line { stroke: #d0d7de }
"""


def read_ratios(page: str) -> list[tuple[str, str, float]]:
    """Each workload, its fastest peer, and the ratio to that."""
    rows = re.findall(r"^\| `([^`]+)` *\|[^|]+\|[^|]+, (\w+) *\| ([\d.]+). ", page, re.MULTILINE)
    return [(name, peer, float(ratio)) for name, peer, ratio in rows]


def draw(ratios: list[tuple[str, str, float]]) -> str:
    """Bars start at 1 on a logarithmic scale, so a loss points left as far as a like gain would."""
    logs = [math.log2(ratio) for _, _, ratio in ratios]
    low, high = min(0, math.floor(min(logs))), max(1, math.ceil(max(logs)))
    bottom = TOP + ROW * len(ratios)

    def place(log: float) -> int:
        return round(LABELS + (log - low) / (high - low) * (WIDTH - LABELS - NOTES))

    title = "Cotan's training step: times as fast as the faster of PyTorch and JAX"
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + 28}" role="img">',
        f"<title>{title}</title><style>{STYLE}</style>",
        '<rect class="page" width="100%" height="100%"/>',
        f'<text class="title" x="{LABELS}" y="24">{title}</text>',
    ]
    for log in range(low, high + 1):
        x = place(log)
        lines.append(f'<line x1="{x}" x2="{x}" y1="{TOP - 4}" y2="{bottom}"/>')
        lines.append(f'<text class="tick" x="{x}" y="{bottom + 18}">{2**log}&#215;</text>')
    for row, (name, peer, ratio) in enumerate(ratios):
        left, right = sorted((place(0), place(logs[row])))
        y = TOP + ROW * row
        lines += [
            f'<text class="name" x="{LABELS - 8}" y="{y + 13}">{escape(name)}</text>',
            f'<rect x="{left}" y="{y}" width="{right - left}" height="17"/>',
            f'<text x="{right + 6}" y="{y + 13}">{ratio:g}&#215; {peer}</text>',
        ]
    return "\n".join([*lines, "</svg>\n"])


def chart() -> str:
    return draw(read_ratios((DOCS / "performance.md").read_text()))


if __name__ == "__main__":
    (DOCS / "performance.svg").write_text(chart())
