"""The results as text, and as Markdown in a page."""

import math
import re
from collections.abc import Sequence
from pathlib import Path
from statistics import geometric_mean

from .grids import SHORT, Grid
from .measure import Cell
from .programs import SHM, TCP, Datperf, Failure, Setup


def markdown(header: Sequence[str], lines: Sequence[Sequence[str]]) -> str:
    return "".join(f"| {' | '.join(cells)} |\n" for cells in [header, ["---"] * len(header), *lines])


def figure(value: float, digits: int = 3) -> str:
    """So many significant digits, with no exponent."""
    return f"{value:,.{max(0, digits - 1 - math.floor(math.log10(value))) if value > 0 else 0}f}"


def summary(grid: Grid, cells: Sequence[Cell]) -> str:
    total = sum(len(row.sizes) for row in grid.rows)
    absent = f" No figure for {total - len(cells)} of {total} cells." if len(cells) < total else ""
    if not cells:
        return absent.strip()

    def against(ratio: float, limit: float | None) -> str:
        return figure(ratio) + (f" (target {limit:g})" if limit else "")

    worst = max(cells, key=lambda cell: cell.ratio)
    mean = geometric_mean(cell.ratio for cell in cells)
    missed = sum(cell.missed for cell in cells)
    return (f"Geometric mean {against(mean, grid.limit)}. "
            f"Worst cell {against(worst.ratio, worst.row.limit)}: "
            f"{worst.row.name}, {worst.size:,} B, {figure(worst.ours)} µs."
            + (f" Over the target in {missed} of {total} cells." if missed else "") + absent)


def listing(grid: Grid, cells: Sequence[Cell]) -> str:
    layout = "{:32} {:>8} {:>9} {:>9} {:>7} {:>13} {:>6} {:>7} {}"
    lines = [layout.format("cell", "bytes", "ours_us", "peer_us", "ratio", "range", "rounds",
                           "line_ns", "")]
    lines += [layout.format(f"{grid.name} {cell.row.name}", cell.size,
                            *map(figure, (cell.ours, cell.peer, cell.ratio)),
                            f"{figure(min(cell.ratios), 2)}-{figure(max(cell.ratios), 2)}",
                            len(cell.ratios), round(1000 * cell.cache_line),
                            "over" if cell.missed else "") for cell in cells]
    return "".join(f"{line.rstrip()}\n" for line in lines)


def object_costs(setup: Setup) -> str:
    lines = []
    for ia in (SHM, TCP):
        rows = Datperf(ia, "").batch(setup).run("scale", 6)
        setup.stop()
        lines += [[SHORT[ia], name, *(figure(float(rows[2 * kind + step][column]))
                                      for column in ("mean_us", "memory_each") for step in (0, 1))]
                  for kind, name in enumerate(["Queued event", "LMR", "Connection"])]
    return markdown(["Adapter", "Object", "µs at 1,000", "µs at 10,000", "Bytes at 1,000",
                     "Bytes at 10,000"], lines)


def update_page(page: Path, name: str, text: str) -> None:
    """Replaces what stands between <!-- bench NAME --> and the next <!-- end -->."""
    marker = f"<!-- bench {name} -->\n"
    updated, count = re.subn(f"(?s){re.escape(marker)}.*?(?=<!-- end -->)",
                             lambda _: f"{marker}\n{text}\n", page.read_text("utf-8"))
    if count != 1:
        raise Failure(f"{page} must have the line {marker.strip()} once")
    page.write_text(updated, "utf-8")
