"""What is measured: each row of each table, with its peers and its target."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from .programs import Setup, Times, api_pingpong, datperf, fi_pingpong, ucx_perftest

KIB, MIB = 1 << 10, 1 << 20
OURS = "dapl-ng"


@dataclass(frozen=True)
class Metric:
    """Which of the times counts, and the unit in which it is shown."""

    unit: str
    time: Callable[[Times], float]
    shown: Callable[[float, int], float] = lambda time, _: time


MEDIAN = Metric("µs", lambda times: times.median)
MEAN = Metric("µs", lambda times: times.mean)
RATE = Metric("M/s", MEAN.time, lambda time, _: 1 / time)
BANDWIDTH = Metric("GB/s", MEAN.time, lambda time, size: size / time / 1000)

# Measures one program at one size.
Runner = Callable[[Setup, int], Times]
# The programs to compare with, by name. They depend on what is installed.
Peers = Callable[[Setup], dict[str, Runner]]
# Runs one round, backwards if the flag is set, and gives each program's times by name.
Round = Callable[[Setup, int, bool], dict[str, Times]]


def ours(ia: str, test: str, *options: object) -> Runner:
    return lambda setup, size: datperf(setup, ia, test, size, *options)[0]


def named(name: str, runner: Runner) -> Peers:
    return lambda _: {name: runner}


def ucx(test: str, tcp: bool = False) -> Peers:
    def run(index: int, setup: Setup, size: int) -> Times:
        return ucx_perftest(setup, setup.ucx[index], test, size, tcp)

    return lambda setup: {f"UCX {each.version} `{test}`": partial(run, index)
                          for index, each in enumerate(setup.ucx)}


def libfabric(provider: str, endpoint: str) -> Peers:
    return named(f"`fi_pingpong -e {endpoint}`",
                 lambda setup, size: fi_pingpong(setup, provider, endpoint, size))


def versus(us: Runner, *peers: Peers, denied: bool = False, mapped: bool = False,
           one_core: bool = False) -> Round:
    def run(setup: Setup, size: int, backwards: bool) -> dict[str, Times]:
        setup = replace(setup, denied=denied, mapped=mapped, one_core=one_core)
        order = [(OURS, us), *(item for each in peers for item in each(setup).items())]
        return {name: runner(setup, size) for name, runner in order[::-1 if backwards else 1]}

    return run


def after(name: str, test: str, *options: object) -> Round:
    """One run of datperf measures both before a change and after it."""

    def run(setup: Setup, size: int, _: bool) -> dict[str, Times]:
        plain, changed = datperf(setup, "shm", test, size, *options)
        return {OURS: changed, name: plain}

    return run


def shared_core(ia: str) -> Round:
    yielding = named("the same, with the caller yielding", ours(ia, "send_lat", "--yield"))
    return versus(ours(ia, "send_lat"), yielding, one_core=True)


@dataclass(frozen=True)
class Row:
    name: str
    work: str
    size: int
    metric: Metric
    run: Round
    target: float | None = None  # the most that our time may be, as a multiple of the peer's


@dataclass(frozen=True)
class Table:
    name: str
    title: str
    rows: list[Row]


WINDOW = ("-W", 64)
SEND_LAT, SEND_BW = ours("shm", "send_lat"), ours("shm", "send_bw", *WINDOW)
WRITE_LAT, WRITE_BW = ours("shm", "write_lat"), ours("shm", "write_bw", *WINDOW)
FADD_LAT, MEMCPY = ours("shm", "fadd_lat"), ours("shm", "memcpy")
TCP_LAT = ours("tcp", "send_lat")
TAG_LAT, TAG_BW = ucx("tag_lat"), ucx("tag_bw")
TCP_TAG_LAT, TCP_TAG_BW = ucx("tag_lat", tcp=True), ucx("tag_bw", tcp=True)
PUT_LAT, PUT_BW, FADD = ucx("ucp_put_lat"), ucx("ucp_put_bw"), ucx("ucp_fadd")
TCP_PINGPONG = versus(TCP_LAT, TCP_TAG_LAT, libfabric("tcp", "msg"))
RXM_PINGPONG = versus(ours("rxm", "send_lat"), libfabric("tcp;ofi_rxm", "rdm"))
API_PINGPONG = versus(lambda setup, _: api_pingpong(setup, "1.2"),
                      named("the same program on DAT 2.0",
                            lambda setup, _: api_pingpong(setup, "2.0")))

TABLES = [
    Table("shm", "Shared memory", [
        Row("lat-8", "Send latency, 8 B", 8, MEDIAN, versus(SEND_LAT, TAG_LAT), 0.90),
        Row("lat-4k", "Send latency, 4 KiB", 4 * KIB, MEDIAN, versus(SEND_LAT, TAG_LAT), 0.80),
        Row("rate", "Sends, 8 B, 64 outstanding, every completion reaped", 8, RATE,
            versus(SEND_BW, TAG_BW), 0.67),
        Row("bw", "Sends, 1 MiB", MIB, BANDWIDTH, versus(SEND_BW, TAG_BW), 0.60),
        Row("write-bw", "RDMA writes, 1 MiB, to a target that makes no call", MIB, BANDWIDTH,
            versus(WRITE_BW, TAG_BW), 0.90),
        Row("denied-send", "Sends, 1 MiB, cross-memory attach denied to both", MIB, BANDWIDTH,
            versus(SEND_BW, TAG_BW, denied=True), 0.90),
        Row("denied-write", "RDMA writes, 1 MiB, cross-memory attach denied to both", MIB,
            BANDWIDTH, versus(WRITE_BW, TAG_BW, denied=True), 1.0),
        Row("one-core", "Send latency, 8 B, two processes polling on one core", 8, MEAN,
            shared_core("shm"), 3),
        Row("waits", "Sends, 8 B, after both ends have slept in `dat_evd_wait`", 8, RATE,
            after("the same sends before", "send_bw", *WINDOW, "--after-waits", 50), 1.4),
        Row("idle", "Send latency, 8 B, with 1,000 idle connections on the EVDs", 8, MEDIAN,
            after("the same with none", "send_lat", "--idle", 1000), 1.2),
        Row("dat12", "Send latency, 8 B, through DAT 1.2", 8, MEDIAN, API_PINGPONG, 1.15),
    ]),
    Table("mapped", "Shared memory with mapped regions", [
        Row("map-lat", "RDMA write latency, 8 B, to a target that only spins", 8, MEDIAN,
            versus(WRITE_LAT, PUT_LAT, mapped=True), 1.5),
        Row("map-bw", "RDMA writes, 1 MiB", MIB, BANDWIDTH,
            versus(WRITE_BW, PUT_BW, mapped=True), 1.05),
        Row("map-fadd", "Fetch-and-add", 8, MEAN, versus(FADD_LAT, FADD, mapped=True), 2),
    ]),
    Table("network", "TCP and fabrics, on loopback", [
        Row("tcp-8", "tcp send latency, 8 B", 8, MEAN, TCP_PINGPONG, 0.95),
        Row("tcp-1m", "tcp send latency, 1 MiB", MIB, MEAN, TCP_PINGPONG, 1.0),
        Row("tcp-rate", "tcp sends, 8 B, 64 outstanding, every completion reaped", 8, RATE,
            versus(ours("tcp", "send_bw", *WINDOW), TCP_TAG_BW), 0.25),
        Row("tcp-burst", "tcp sends, 8 B, posted and then reaped 64 at a time", 8, RATE,
            versus(ours("tcp", "send_bw", *WINDOW, "--burst"), TCP_TAG_BW), 0.25),
        Row("tcp-write", "tcp RDMA write latency, 8 B, to a target that only spins", 8, MEAN,
            versus(ours("tcp", "write_lat"), TCP_TAG_LAT), 3),
        Row("tcp-one-core", "tcp send latency, 8 B, two processes polling on one core", 8, MEAN,
            shared_core("tcp"), 3),
        Row("rxm-8", "`fabric=tcp;ofi_rxm` send latency, 8 B", 8, MEAN, RXM_PINGPONG, 1.15),
        Row("rxm-1m", "`fabric=tcp;ofi_rxm` send latency, 1 MiB", MIB, MEAN, RXM_PINGPONG, 1.15),
    ]),
    Table("losses", "Where we lose", [
        Row("put-lat", "shm RDMA write latency, 8 B, to a target that only spins", 8, MEDIAN,
            versus(WRITE_LAT, PUT_LAT)),
        Row("denied-put-lat", "The same, with cross-memory attach denied", 8, MEDIAN,
            versus(WRITE_LAT, PUT_LAT, denied=True)),
        Row("put-rate", "shm RDMA writes, 8 B", 8, RATE, versus(WRITE_BW, PUT_BW)),
        Row("put-bw", "shm RDMA writes, 1 MiB", MIB, BANDWIDTH, versus(WRITE_BW, PUT_BW)),
        Row("atomic", "shm fetch-and-add", 8, MEAN, versus(FADD_LAT, FADD)),
    ]),
    Table("limits", "The machine's limits", [
        Row("cacheline", "shm send latency, 8 B", 8, MEDIAN,
            versus(SEND_LAT, named("a cache-line ping-pong", ours("shm", "cacheline")))),
        Row("memcpy", "shm sends, 1 MiB", MIB, BANDWIDTH,
            versus(SEND_BW, named("memcpy on one CPU", MEMCPY))),
    ]),
]
