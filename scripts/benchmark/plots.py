"""SVG files: a heat map of a grid, and curves from the output of the OSU benchmarks."""

import math
import re
import textwrap
from collections.abc import Iterable, Sequence
from html import escape
from itertools import cycle
from pathlib import Path

from .grids import Grid
from .measure import Cell
from .programs import Failure
from .tables import figure, summary

COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#777777"]


def svg(width: int, height: int, parts: Iterable[str]) -> str:
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" '
        f'height="{height}" font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>', *parts, "</svg>\n"])


def text(x: float, y: float, words: str, anchor: str = "start", style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" {style}>{escape(words)}</text>'


def line(points: Sequence[tuple[float, float]], colour: str = "#dddddd", width: int = 1) -> str:
    path = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
    return f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="{width}"/>'


def shade(ratio: float) -> str:
    """White at 1, deepening to blue at a quarter and to orange at four."""
    depth = min(1.0, abs(math.log(ratio, 4)))
    full = (86, 160, 220) if ratio < 1 else (235, 120, 50)
    return "#" + "".join(f"{round(255 + depth * (part - 255)):02x}" for part in full)


def heat_map(grid: Grid, cells: Sequence[Cell]) -> str:
    bold = 'font-weight="bold"'
    sizes = sorted({size for row in grid.rows for size in row.sizes})
    notes = [*textwrap.wrap(summary(grid, cells), 115),
             "Our time over the peer's, by bytes. Blue is faster; bold is over the target."]
    left, top, width, height = 170, 56 + 16 * len(notes), 70, 20
    parts = [text(10, 20, grid.title, style=bold),
             *(text(10, 38 + 16 * i, note) for i, note in enumerate(notes)),
             *(text(left + width * (i + 0.5), top - 6, f"{size:,}", "middle")
               for i, size in enumerate(sizes)),
             *(text(left - 8, top + height * i + 14, row.name, "end")
               for i, row in enumerate(grid.rows))]
    for cell in cells:
        x, y = left + width * sizes.index(cell.size), top + height * grid.rows.index(cell.row)
        parts += [f'<rect x="{x}" y="{y}" width="{width - 1}" height="{height - 1}" '
                  f'fill="{shade(cell.ratio)}"/>',
                  text(x + width / 2, y + 14, figure(cell.ratio, 2), "middle",
                       bold if cell.missed else "")]
    return svg(left + width * max(10, len(sizes)) + 10, top + height * len(grid.rows) + 10, parts)


def read_osu(path: Path) -> tuple[str, dict[int, float]]:
    """The heading of the second column, and its value at each size above 0."""
    content = path.read_text("utf-8-sig", "replace")
    heading = re.search(r"(?m)^# Size\s+(\S+(?: \S+)*)", content)
    points = re.findall(r"(?m)^(\d+)[ \t]+(\d+\.\d+)\s", content + "\n")
    values = {int(size): float(value) for size, value in points if int(size) and float(value)}
    if not heading or not values:
        raise Failure(f"{path} is not the output of an OSU benchmark")
    return heading[1], values


def curves(title: str, files: Sequence[Path]) -> str:
    """A curve for each file, with both axes logarithmic."""
    headings, series = zip(*map(read_osu, files))
    if len({heading.split()[-1] for heading in headings}) > 1:
        raise Failure(f"the files of {title} differ in their units")
    left, right, top, bottom = 70, 540, 40, 340
    logs = [math.log10(value) for values in series for value in values.values()]
    low, high = math.floor(min(logs)), math.floor(max(logs)) + 1
    octaves = max(1, *(math.ceil(math.log2(max(values))) for values in series))

    def x_of(size: int) -> float:
        return left + (right - left) * math.log2(size) / octaves

    def y_of(value: float) -> float:
        return bottom - (bottom - top) * (math.log10(value) - low) / (high - low)

    parts = [text(left, top - 16, f"{title}: {headings[0]} by bytes")]
    for size in (1 << power for power in range(0, octaves + 1, 3)):
        parts += [line([(x_of(size), top), (x_of(size), bottom)]),
                  text(x_of(size), bottom + 18, f"{size:,}", "middle")]
    for value in (10.0**power for power in range(low, high + 1)):
        parts += [line([(left, y_of(value)), (right, y_of(value))]),
                  text(left - 8, y_of(value) + 4, figure(value, 1), "end")]
    for index, (path, values, colour) in enumerate(zip(files, series, cycle(COLOURS))):
        parts += [line([(x_of(size), y_of(value)) for size, value in values.items()], colour, 2),
                  text(right + 16, top + 12 + 20 * index, path.stem, style=f'fill="{colour}"')]
    return svg(820, 375, parts)
