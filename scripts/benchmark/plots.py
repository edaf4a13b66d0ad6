"""Latency and bandwidth against message size, as SVG files."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import median

from .programs import Setup, Times
from .rows import (BANDWIDTH, KIB, MEDIAN, MEMCPY, MIB, PUT_LAT, SEND_BW, SEND_LAT, TAG_BW, TAG_LAT,
                   TCP_LAT, TCP_TAG_LAT, WRITE_BW, WRITE_LAT, Metric, Peers, Runner, named)
from .tables import progress

SIZES = [8, 64, 512, 4 * KIB, 32 * KIB, 256 * KIB, MIB]
COLOURS = ["#0072b2", "#d55e00", "#009e73", "#777777"]


def mapped(runner: Runner) -> Runner:
    def run(setup: Setup, size: int) -> Times:
        return runner(replace(setup, mapped=True), size)

    return run


# Where several versions of a peer are installed, each point is that of the fastest.
PLOTS: dict[str, tuple[str, Metric, dict[str, Peers]]] = {
    "latency": ("Send latency", MEDIAN, {
        "dapl-ng shm": named("", SEND_LAT),
        "UCX tag_lat": TAG_LAT,
        "dapl-ng tcp": named("", TCP_LAT),
        "UCX tag_lat on TCP": TCP_TAG_LAT,
    }),
    "write-latency": ("RDMA write latency on shm", MEDIAN, {
        "dapl-ng, mapped": named("", mapped(WRITE_LAT)),
        "UCX ucp_put_lat": PUT_LAT,
        "dapl-ng, by default": named("", WRITE_LAT),
    }),
    "bandwidth": ("Bandwidth", BANDWIDTH, {
        "dapl-ng shm send": named("", SEND_BW),
        "UCX tag_bw": TAG_BW,
        "dapl-ng shm RDMA write": named("", WRITE_BW),
        "memcpy": named("", MEMCPY),
    }),
}


def size_name(size: int) -> str:
    return f"{size // MIB} MiB" if size >= MIB else f"{size // KIB} KiB" if size >= KIB else f"{size} B"


def draw(title: str, series: dict[str, list[float]]) -> str:
    """An SVG of values against SIZES, with both axes logarithmic."""
    left, right, top, bottom = 60, 500, 40, 340
    logs = [math.log10(value) for values in series.values() for value in values]
    low, high = math.floor(min(logs)), math.floor(max(logs)) + 1

    def x_of(size: int) -> float:
        return left + (right - left) * math.log(size / SIZES[0], SIZES[-1] / SIZES[0])

    def y_of(value: float) -> float:
        return bottom - (bottom - top) * (math.log10(value) - low) / (high - low)

    def text(x: float, y: float, words: str, anchor: str, colour: str = "black") -> str:
        return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" fill="{colour}">{words}</text>'

    def line(points: Sequence[tuple[float, float]], colour: str, width: int) -> str:
        path = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
        return f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="{width}"/>'

    parts = ['<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 690 375" width="690" '
             'height="375" font-family="sans-serif" font-size="12">',
             '<rect width="100%" height="100%" fill="white"/>', text(left, top - 16, title, "start")]
    for size in SIZES:
        parts += [line([(x_of(size), top), (x_of(size), bottom)], "#dddddd", 1),
                  text(x_of(size), bottom + 18, size_name(size), "middle")]
    for value in (10.0**power for power in range(low, high + 1)):
        parts += [line([(left, y_of(value)), (right, y_of(value))], "#dddddd", 1),
                  text(left - 8, y_of(value) + 4, f"{value:g}", "end")]
    for index, ((name, values), colour) in enumerate(zip(series.items(), COLOURS)):
        parts += [line(list(zip(map(x_of, SIZES), map(y_of, values))), colour, 2),
                  text(right + 16, top + 12 + 20 * index, name, "start", colour)]
    return "\n".join([*parts, "</svg>\n"])


def plot(setup: Setup, directory: Path, rounds: int) -> None:
    setup = replace(setup, milliseconds=max(1, setup.milliseconds // 4))
    directory.mkdir(parents=True, exist_ok=True)
    for name, (title, metric, curves) in PLOTS.items():
        runners = [(label, run) for label, peers in curves.items() for run in peers(setup).values()]
        series: dict[str, list[float]] = {label: [] for label in curves}
        for size in SIZES:
            progress(f"{name} at {size_name(size)}")
            runs = [[metric.time(run(setup, size)) for _, run in runners] for _ in range(rounds)]
            medians = [(label, median(times)) for (label, _), times in zip(runners, zip(*runs))]
            for label, values in series.items():
                values.append(metric.shown(min(t for each, t in medians if each == label), size))
        (directory / f"{name}.svg").write_text(draw(f"{title}, {metric.unit}", series), "utf-8")
    progress("")
