"""Measures the rows, and presents them as Markdown tables."""

import math
import re
import sys
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import median

from .programs import Failure, Setup, datperf_rows
from .rows import OURS, Row

# For one row, each program's time in each round.
Results = dict[str, list[float]]


def progress(text: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\033[K{text}", end="", file=sys.stderr, flush=True)


def markdown(header: Sequence[str], lines: Sequence[Sequence[str]]) -> str:
    return "".join(f"| {' | '.join(cells)} |\n" for cells in [header, ["---"] * len(header), *lines])


def figure(value: float) -> str:
    """Three significant digits, with no exponent."""
    return f"{value:,.{max(0, 2 - math.floor(math.log10(value))) if value > 0 else 0}f}"


def measure(setup: Setup, rows: Sequence[Row], rounds: int) -> dict[str, Results]:
    """A row that fails is reported and left out, so that it does not cost the whole run."""
    results: dict[str, Results] = {row.name: defaultdict(list) for row in rows}
    for number in range(rounds):
        for row in (row for row in rows if row.name in results):
            progress(f"round {number + 1} of {rounds}: {row.name}")
            try:
                for name, times in row.run(setup, row.size, number % 2 == 1).items():
                    results[row.name][name].append(row.metric.time(times))
            except Failure as failure:
                progress("")
                print(f"bench: {row.name}: {failure}", file=sys.stderr)
                del results[row.name]
    progress("")
    return results


def describe(row: Row, results: Results) -> list[str]:
    """The peer that is shown is the one against which we do worst."""
    ratios = {name: [us / peer for us, peer in zip(results[OURS], times)]
              for name, times in results.items() if name != OURS}
    peer = max(ratios, key=lambda name: median(ratios[name]))
    ratio = median(ratios[peer])
    cells = [row.work, peer,
             *(f"{figure(row.metric.shown(median(results[name]), row.size))} {row.metric.unit}"
               for name in (OURS, peer)),
             f"**{figure(ratio)}**", f"{figure(min(ratios[peer]))} to {figure(max(ratios[peer]))}"]
    if row.target is None:
        return cells
    return [*cells, f"at most {row.target:g}", "yes" if ratio <= row.target else "**no**"]


def comparison(rows: Sequence[Row], results: dict[str, Results]) -> str:
    header = ["Work", "Compared with", "Ours", "The other", "Time ratio", "Range of ratios"]
    header += ["Target", "Met"] if rows[0].target else []
    return markdown(header, [describe(row, results[row.name]) if row.name in results
                             else [row.work, "**the run failed**", *[""] * (len(header) - 2)]
                             for row in rows])


def object_costs(setup: Setup, rounds: int) -> str:
    lines = []
    for ia in ("shm", "tcp"):
        progress(f"scale on {ia}")
        runs = [datperf_rows(setup, ia, "scale") for _ in range(rounds)]
        lines += [[ia, name, *(figure(median(float(run[2 * kind + step][column]) for run in runs))
                               for column in ("mean_us", "memory_each") for step in (0, 1))]
                  for kind, name in enumerate(["Queued event", "LMR", "Connection"])]
    progress("")
    return markdown(["Provider", "Object", "µs at 1,000", "µs at 10,000", "Bytes at 1,000",
                     "Bytes at 10,000"], lines)


def update_page(page: Path, name: str, text: str) -> None:
    """Replaces what stands between <!-- bench NAME --> and the next <!-- end -->."""
    marker = f"<!-- bench {name} -->\n"
    updated, count = re.subn(f"(?s){re.escape(marker)}.*?(?=<!-- end -->)",
                             lambda _: f"{marker}\n{text}\n", page.read_text("utf-8"))
    if count != 1:
        raise Failure(f"{page} must have the line {marker.strip()} once")
    page.write_text(updated, "utf-8")
