"""Draw the figures of `./dev bench peers` as a bar chart.

usage: scripts/chart.py .cache/peers/figures.json > docs/peers.svg
"""

import json
import sys
from html import escape
from pathlib import Path

WIDTH, MARGIN, ROW, BAR = 720, 20, 30, 18
BARS_LEFT, BARS_TOP, BARS_WIDTH = 200, 72, 430
INK, FAINT, OURS, THEIRS, PAPER = "#1f2328", "#59636e", "#0969da", "#8c959f", "#ffffff"
TITLE = "Median time to run /bin/true (shorter is better)"
# A bar this many times the next would flatten all the others, so it is drawn broken.
OUTLIER = 3


def text(x: float, y: float, content: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {attributes}>{escape(content)}</text>'


def row(top: int, name: str, ms: float, full_scale: float) -> list[str]:
    is_ours = name.startswith("pinfold")
    weight = 'font-weight="bold"' if is_ours else ""
    length = min(ms / full_scale, 1) * BARS_WIDTH
    baseline = top + BAR - 4
    parts = [
        text(BARS_LEFT - 10, baseline, name, f'text-anchor="end" {weight}'),
        f'<rect x="{BARS_LEFT}" y="{top}" width="{length:.1f}" height="{BAR}" '
        f'fill="{OURS if is_ours else THEIRS}"/>',
        text(BARS_LEFT + length + 8, baseline, f"{ms:,.{1 if ms < 100 else 0}f} ms", weight),
    ]
    if ms > full_scale:
        parts += [f'<path d="M{BARS_LEFT + BARS_WIDTH - 40} {top - 1}h8l-8 {BAR + 2}h-8z" '
                  f'fill="{PAPER}"/>',
                  text(BARS_LEFT + 8, baseline - 1, "not to scale", 'font-size="12"')]
    return parts


def chart(conditions: str, medians: dict[str, float]) -> str:
    names = sorted(medians, key=medians.__getitem__)
    second, longest = (medians[name] for name in names[-2:])
    full_scale = second * 1.25 if longest > OUTLIER * second else longest
    height = BARS_TOP + ROW * len(names) + MARGIN // 2
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
        f'viewBox="0 0 {WIDTH} {height}" role="img" font-family="sans-serif" font-size="14" '
        f'fill="{INK}">',
        f"<title>{TITLE}</title>",
        # An image cannot know the colour of its page, so it brings its own.
        f'<rect width="{WIDTH}" height="{height}" rx="6" fill="{PAPER}"/>',
        text(MARGIN, 30, TITLE, 'font-size="16" font-weight="bold"'),
        text(MARGIN, 50, conditions, f'font-size="12" fill="{FAINT}"'),
    ]
    for number, name in enumerate(names):
        parts += row(BARS_TOP + ROW * number, name, medians[name], full_scale)
    return "\n".join([*parts, "</svg>"])


def main() -> None:
    if len(sys.argv) != 2:
        raise SystemExit(__doc__)
    figures = json.loads(Path(sys.argv[1]).read_text())
    print(chart(figures["conditions"], figures["median_ms"]))


if __name__ == "__main__":
    main()
