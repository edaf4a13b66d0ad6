"""What is measured: the rows and sizes of each grid, with their peers and targets."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from .programs import MIXED, SHM, TCP, ApiPingpong, Datperf, Program, Ucx

SMALLEST, LARGEST = 8, 4 << 20
SHORT = {SHM: "shm", TCP: "tcp", MIXED: "shm-tcp"}


@dataclass(frozen=True)
class Row:
    name: str
    ours: Program
    peers: Sequence[Program]  # the fastest counts
    sizes: Sequence[int]
    # Ours is a request and its answer, so the peer's time for the smallest message is added.
    round_trip: bool = False
    limit: float | None = None  # the target for each cell's ratio
    limit_us: float | None = None  # and for its time


@dataclass(frozen=True)
class Grid:
    name: str
    title: str
    rows: Sequence[Row]
    limit: float | None = None  # the target for the geometric mean


def draw_sizes(seed: int, count: int = 8) -> list[int]:
    """Both extremes, and a size from each of `count` equal steps on a logarithmic scale."""
    generator = random.Random(seed)
    steps = ((step + generator.random()) / count for step in range(count))
    return sorted({SMALLEST, LARGEST, *(round(SMALLEST * (LARGEST / SMALLEST)**x) for x in steps)})


def tag(versions: Sequence[str], kind: str, ia: str, denied: bool = False) -> list[Program]:
    return [Ucx(version, f"tag_{kind}", ia == TCP, denied) for version in versions]


def transfers(ia: str, sizes: Sequence[int], ucx: Sequence[str], limit: float,
              denied: bool = False) -> Iterator[Row]:
    styles = {"poll": "", "wait": "-w", "srq": "--srq", "split": "--split", "1in16": "--suppress"}
    for kind in ("lat", "bw"):
        for operation in ("send", "write", "read"):
            test = f"{operation}_{kind}"
            target = "" if operation == "send" else "--target-polls"
            for style, option in styles.items():
                if (style == "srq" and target) or (test, style) == ("read_lat", "1in16"):
                    continue
                yield Row(f"{test} {style}", Datperf(ia, f"{option} {target} {test}", denied=denied),
                          tag(ucx, kind, ia, denied), sizes, test == "read_lat", limit)


def passive(sizes: Sequence[int], ucx: Sequence[str]) -> Iterator[Row]:
    within = sorted({72, 100_000, *(size for size in sizes if 72 < size < 100_000)})
    for test in ("write_bw", "read_bw"):
        yield Row(test, Datperf(SHM, test), tag(ucx, "bw", SHM), within, limit=12)


def watching(ucx: Sequence[str]) -> Iterator[Row]:
    for ia in (SHM, TCP):
        for style, option in {"reap": "", "drain": "--drain"}.items():
            for suffix, bind in {"": "", " bound": "--bind"}.items():
                yield Row(f"{SHORT[ia]} {style}{suffix}", Datperf(ia, f"{option} write_lat", bind),
                          tag(ucx, "lat", ia), [SMALLEST], limit_us=100)


def features(ia: str, sizes: Sequence[int]) -> Iterator[Row]:
    def row(name: str, test: str, at: Sequence[int] = sizes) -> Row:
        plain = Datperf(ia, "send_" + test.split("_")[-1])
        return Row(f"{SHORT[ia]} {name}", Datperf(ia, test), [plain], at)

    for kind in ("lat", "bw"):
        yield row(f"ud_{kind}", f"ud_{kind}", [size for size in sizes if size <= 4096])
        yield row(f"immed_{kind}", f"immed_{kind}")
        for test in (f"fadd_{kind}", f"cswap_{kind}"):
            yield replace(row(test, f"--target-polls {test}", [SMALLEST]), round_trip=kind == "lat")
        for style in ("cno", "sleeper"):
            yield row(f"send_{kind} {style}", f"--{style} send_{kind}")
    yield row("send_bw reaper", "--reaper send_bw")
    yield row("send_lat 256 idle", "--idle 256 send_lat", [SMALLEST])
    shared = Datperf(ia, "send_lat", "--bind", one_core=True)
    yield Row(f"{SHORT[ia]} send_lat one core", shared, [replace(shared, test="--yield send_lat")],
              [SMALLEST])
    yield Row(f"{SHORT[ia]} DAT 1.2", ApiPingpong(ia, "1.2"), [ApiPingpong(ia, "2.0")], [SMALLEST])


def setting_up(sizes: Sequence[int]) -> Iterator[Row]:
    for ia in (SHM, TCP):
        yield Row(f"{SHORT[ia]} register", Datperf(ia, "register"),
                  [Datperf(ia, "register", base=True)], sizes)
    for ia, old in {SHM: SHM, TCP: TCP, MIXED: TCP}.items():
        yield Row(f"{SHORT[ia]} connect", Datperf(ia, "connect"),
                  [Datperf(old, "connect", base=True)], [SMALLEST], limit=1.5)


def mixed(sizes: Sequence[int]) -> Iterator[Row]:
    local, remote = [Datperf(SHM, "send_lat")], [Datperf(TCP, "send_lat")]
    yield Row("local", Datperf(MIXED, "send_lat"), local, sizes, limit=1.15)
    yield Row("local, 64 idle tcp", Datperf(MIXED, "--idle 64 send_lat", f"--idle-ia {TCP}"), local,
              sizes, limit=1.5)
    yield Row("remote", Datperf(MIXED, "send_lat", f"--server-ia {TCP}"), remote, sizes, limit=1.1)


def all_grids(sizes: Sequence[int], ucx: Sequence[str]) -> list[Grid]:
    few = sizes[:-1:3] or sizes
    return [
        Grid("shm", "shm over UCX", [*transfers(SHM, sizes, ucx, 1.5)], 0.80),
        Grid("denied", "shm over UCX, cross-memory attach denied to both",
             [*transfers(SHM, sizes, ucx, 1.5, denied=True)], 0.90),
        Grid("passive", "shm streams to a target that makes no call, over UCX",
             [*passive(sizes, ucx)], 3),
        Grid("tcp", "tcp over UCX", [*transfers(TCP, sizes, ucx, 1.25)], 0.45),
        Grid("watch", "Writes to a target that spins on memory, over UCX", [*watching(ucx)]),
        Grid("features", "Other calls over our plain send",
             [*features(SHM, few), *features(TCP, few)]),
        Grid("mixed", f"Send latency on {MIXED} over shm or tcp", [*mixed(few)]),
        Grid("setup", "Registering and connecting over the other installation", [*setting_up(few)]),
    ]
