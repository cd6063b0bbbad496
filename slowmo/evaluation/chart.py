"""Line charts as inline SVG, so that the report needs no script and no other file."""

import math
from collections.abc import Mapping
from html import escape

import numpy as np

# Okabe and Ito's colours, which stay distinct to colour-blind readers.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9", "#777777")
WIDTH, HEIGHT = 520, 280
LEFT, RIGHT, TOP, BOTTOM = 48, WIDTH - 18, 10, HEIGHT - 42
MOST_POINTS = 400
MOST_DOTS = 40


def line_chart(title: str, x_label: str, x: np.ndarray, lines: Mapping[str, np.ndarray]) -> str:
    """A figure with a line for each name. Very long lines are averaged over equal stretches."""
    x = _condense(x)
    lines = {name: _condense(y) for name, y in lines.items()}
    x_ticks, y_ticks = _ticks(x), _ticks(np.concatenate(list(lines.values())))

    def across(value: float) -> float:
        return round(float(np.interp(value, x_ticks[[0, -1]], (LEFT, RIGHT))), 1)

    def down(value: float) -> float:
        return round(float(np.interp(value, y_ticks[[0, -1]], (BOTTOM, TOP))), 1)

    marks = [f'<text class="x" x="{(LEFT + RIGHT) / 2}" y="{HEIGHT - 6}">{escape(x_label)}</text>']
    for tick in x_ticks:
        marks.append(f'<text class="x" x="{across(tick)}" y="{BOTTOM + 17}">{tick:g}</text>')
    for tick in y_ticks:
        marks.append(f'<path class="grid" d="M{LEFT} {down(tick)}H{RIGHT}"/>')
        marks.append(f'<text class="y" x="{LEFT - 6}" y="{down(tick) + 4}">{tick:g}</text>')
    legend = []
    for index, (name, y) in enumerate(lines.items()):
        colour = COLOURS[index % len(COLOURS)]
        points = [(across(a), down(b)) for a, b in zip(x, y, strict=True)]
        path = " ".join(f"{a},{b}" for a, b in points)
        marks.append(f'<polyline stroke="{colour}" points="{path}"/>')
        if len(points) <= MOST_DOTS:
            marks.extend(f'<circle fill="{colour}" cx="{a}" cy="{b}" r="3"/>' for a, b in points)
        legend.append(f'<li><i style="background:{colour}"></i>{escape(name)}</li>')
    return (
        f'<figure class="chart"><figcaption>{escape(title)}</figcaption>'
        f'<svg role="img" aria-label="{escape(title)}" viewBox="0 0 {WIDTH} {HEIGHT}">'
        f"{''.join(marks)}</svg><ul>{''.join(legend)}</ul></figure>"
    )


def _condense(values: np.ndarray) -> np.ndarray:
    stretches = np.array_split(values, min(len(values), MOST_POINTS))
    return np.array([stretch.mean() for stretch in stretches])


def _ticks(values: np.ndarray) -> np.ndarray:
    """A few round numbers that span the values."""
    low, high = float(values.min()), float(values.max())
    if high - low < 1e-3:
        low, high = low - 0.5, high + 0.5
    rough = (high - low) / 6
    power = 10 ** math.floor(math.log10(rough))
    step = next(digit * power for digit in (1, 2, 5, 10, 20) if digit * power >= rough)
    return np.arange(math.floor(low / step), math.ceil(high / step) + 1) * step
