"""A bar chart of speed-ups, as SVG."""

from html import escape
from pathlib import Path

WIDTH, LEFT, TOP, ROW, BAR = 720, 230, 44, 34, 13
SERIES = {"anyfer": "#2f6fb0", "anyfer --tune": "#8fbce6"}


def label(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(words)}</text>'


def bar(x: float, y: float, length: float, colour: str) -> str:
    return f'<rect x="{x:.0f}" y="{y:.0f}" width="{length:.0f}" height="{BAR}" fill="{colour}"/>'


def write_chart(path: Path, speed_ups: dict[str, tuple[float, float]]) -> None:
    """Each entry is a case's speed-up without and with tuning."""
    unit = (WIDTH - LEFT - 60) / max([1.0, *map(max, speed_ups.values())])
    bottom = TOP + ROW * len(speed_ups)
    parts = []
    for index, (name, colour) in enumerate(SERIES.items()):
        parts += [bar(LEFT + 90 * index, 14, BAR, colour), label(LEFT + 90 * index + BAR + 6, 25, name)]
    for row, (case, values) in enumerate(speed_ups.items()):
        parts.append(label(LEFT - 8, TOP + ROW * row + BAR + 4, case, "end"))
        for index, (value, colour) in enumerate(zip(values, SERIES.values(), strict=True)):
            y = TOP + ROW * row + BAR * index
            parts += [bar(LEFT, y, value * unit, colour), label(LEFT + value * unit + 5, y + BAR - 2, f"{value:.2f}x")]
    parts.append(f'<path d="M{LEFT + unit:.0f} {TOP - 6}V{bottom}" stroke="black" stroke-dasharray="4 3"/>')
    parts.append(label(LEFT + unit, bottom + 14, "compiled PyTorch", "middle"))
    font = 'font-family="sans-serif" font-size="12"'
    header = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + 26}" {font}>'
    background = '<rect width="100%" height="100%" fill="white"/>'
    path.write_text("\n".join([header, background, *parts, "</svg>\n"]), encoding="utf-8")
