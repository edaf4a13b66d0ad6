"""Takes the samples of each cell, and pairs them with its peers' by the distance of the CPUs."""

import json
import sys
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from itertools import product
from pathlib import Path
from statistics import median

from .grids import SMALLEST, Grid, Row
from .programs import Failure, Program, Setup, Times, Ucx, cache_line

ALIKE = 1.5  # two times of a cache line within this factor show the same placement of the CPUs
ATTEMPTS = 4  # in each round, at a sample for which the CPUs stay where the peers had them


@dataclass(frozen=True)
class Sample:
    times: Times
    cache_line: float


@dataclass(frozen=True)
class Cell:
    """Medians over the rounds that could be paired."""

    row: Row
    size: int
    ours: float
    peer: float
    ratio: float
    ratios: Sequence[float]
    cache_line: float

    @property
    def missed(self) -> bool:
        return bool((self.row.limit and self.ratio > self.row.limit)
                    or (self.row.limit_us and self.ours > self.row.limit_us))


def alike(first: float, second: float) -> bool:
    return max(first, second) <= ALIKE * min(first, second)


def progress(text: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\033[K{text}", end="", file=sys.stderr, flush=True)


def key(program: Program, size: int) -> str:
    return f"{program} at {size}"


def parts(row: Row, size: int) -> list[int]:
    """The sizes of the peer's messages that do the work of one of ours."""
    return [size, SMALLEST] if row.round_trip else [size]


class Samples:
    def __init__(self, setup: Setup, use_medians: bool) -> None:
        self.setup = setup
        self.use_medians = use_medians
        self.taken: dict[str, list[Sample]] = defaultdict(list)
        self.failed: set[str] = set()

    def load(self, cache: Path) -> None:
        try:
            for name, samples in json.loads(cache.read_text("utf-8")).items():
                self.taken[name] = [Sample(Times(*times), line) for times, line in samples]
        except (ValueError, TypeError, AttributeError) as error:
            raise Failure(f"{cache} is not a cache of UCX's results: {error}") from error

    def save(self, cache: Path) -> None:
        cache.write_text(json.dumps({name: list(map(astuple, samples))
                                     for name, samples in self.taken.items()
                                     if name.startswith(Ucx.__name__)}), "utf-8")

    def like(self, program: Program, size: int, line: float) -> list[Sample]:
        return [each for each in self.taken[key(program, size)] if alike(each.cache_line, line)]

    def take(self, program: Program, size: int, line: float | None = None) -> Sample | None:
        """Gives nothing if the CPUs move, or are not placed like `line`. A failure is final."""
        name = key(program, size)
        if name in self.failed:
            return None
        before = cache_line(self.setup)
        if line and not alike(before, line):
            return None
        try:
            times = program.run(self.setup, size)
        except Failure as failure:
            progress("")
            print(f"bench: {name}: {failure}", file=sys.stderr)
            self.failed.add(name)
            return None
        after = cache_line(self.setup)
        if not alike(before, after):
            return None
        self.taken[name].append(Sample(times, (before + after) / 2))
        return self.taken[name][-1]

    def run_cell(self, row: Row, size: int, number: int) -> None:
        """The rows share their peers' samples, of which each round needs one more."""
        for _ in range(ATTEMPTS):
            if not (sample := self.take(row.ours, size)):
                continue
            for peer, part in product(row.peers, parts(row, size)):
                if (len(self.taken[key(peer, part)]) < number
                        or not self.like(peer, part, sample.cache_line)):
                    self.take(peer, part, sample.cache_line)
            if self.peer_time(row, size, sample.cache_line):
                return

    def run_round(self, grid: Grid, number: int) -> None:
        for size in sorted({size for row in grid.rows for size in row.sizes}):
            for row in (row for row in grid.rows if size in row.sizes):
                progress(f"round {number}: {grid.name} {row.name} {size}")
                self.run_cell(row, size, number)
        self.setup.stop()
        progress("")

    def time(self, sample: Sample) -> float:
        return sample.times.median if self.use_medians else sample.times.mean

    def peer_time(self, row: Row, size: int, line: float) -> float | None:
        """The fastest peer's, provided that every peer has run with the CPUs placed like this."""
        found = [[self.like(peer, part, line) for part in parts(row, size)] for peer in row.peers]
        if not all(map(all, found)):
            return None
        return min(sum(median(map(self.time, samples)) for samples in each) for each in found)

    def cell(self, row: Row, size: int) -> Cell | None:
        pairs: list[tuple[float, float, float]] = []
        for sample in self.taken[key(row.ours, size)]:
            if paired := self.peer_time(row, size, sample.cache_line):
                pairs.append((self.time(sample), paired, sample.cache_line))
        if not pairs or key(row.ours, size) in self.failed:
            return None
        ratios = [ours / peer for ours, peer, _ in pairs]
        ours, peer, line = (median(column) for column in zip(*pairs))
        return Cell(row, size, ours, peer, median(ratios), ratios, line)

    def cells(self, grid: Grid) -> list[Cell]:
        return [cell for row in grid.rows for size in row.sizes if (cell := self.cell(row, size))]
