"""Runs datperf and the programs it is compared with, and reads their figures."""

import csv
import os
import socket
import subprocess
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

TIMEOUT = 120  # seconds for any one program
DAT_CONF = """\
shm u2.0 nonthreadsafe default libdaplshm.so.2 dapl.2.0 "shm 0" ""
tcp u2.0 nonthreadsafe default libdaplofi.so.2 dapl.2.0 "lo 0" ""
rxm u2.0 nonthreadsafe default libdaplofi.so.2 dapl.2.0 "lo 0" "fabric=tcp;ofi_rxm"
"""


class Failure(Exception):
    """A program did not give its figure."""


@dataclass(frozen=True)
class Times:
    """Microseconds for one operation."""

    median: float
    mean: float


@dataclass(frozen=True)
class Ucx:
    """One installation of UCX."""

    perftest: Path
    version: str


@dataclass(frozen=True)
class Setup:
    """Where the programs are, and the conditions under which they run."""

    build: Path
    ucx: Sequence[Ucx]
    cpus: Sequence[int]
    milliseconds: int
    denied: bool = False  # cross-memory attach fails, as in most containers
    mapped: bool = False  # DAPL_SHM_MAP=1
    one_core: bool = False  # every thread of both ends shares the first CPU

    def command(self, words: Sequence[object]) -> list[str]:
        prefix: list[object] = []
        if self.denied:
            prefix += [self.build / "test/shm/deny-cma"]
        if self.mapped:
            prefix += ["env", "DAPL_SHM_MAP=1"]
        if self.one_core:
            prefix += ["taskset", "-c", self.cpus[0]]
        return [str(word) for word in [*prefix, *words]]

    def run(self, *words: object) -> str:
        return output_of(self.command(words))

    def run_pair(self, port: int, server: Sequence[object], client: Sequence[object]) -> str:
        """Starts a server, runs its client once it listens, and returns the client's output."""
        pinned = self.command(["taskset", "-c", self.cpus[1], *server])
        with subprocess.Popen(pinned, stdout=subprocess.DEVNULL) as process:
            try:
                deadline = time.monotonic() + 30
                while not is_listening(port):
                    if process.poll() is not None or time.monotonic() > deadline:
                        raise Failure(f"{' '.join(pinned)} did not listen")
                    time.sleep(0.005)
                return self.run("taskset", "-c", self.cpus[0], *client)
            finally:
                process.kill()

    def count(self, fixed_us: float, bytes_per_us: float, size: int) -> int:
        """Estimates the count that lasts as long as datperf's run, for programs that need one."""
        return max(20, int(1000 * self.milliseconds / (fixed_us + size / bytes_per_us)))


def output_of(command: Sequence[str]) -> str:
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise Failure(str(error)) from error
    if done.returncode:
        raise Failure(f"{' '.join(command)}: {(done.stderr or done.stdout).strip()}")
    return done.stdout


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def is_listening(port: int) -> bool:
    """Reads /proc, because these servers would take a trial connection for their client."""
    tables = [path for path in (Path("/proc/net/tcp"), Path("/proc/net/tcp6")) if path.exists()]
    entries = (line.split() for path in tables for line in path.read_text().splitlines())
    return any(entry[1].endswith(f":{port:04X}") and entry[3] == "0A" for entry in entries)


def find_ucx(prefixes: Sequence[Path]) -> list[Ucx]:
    """Every version of UCX that is on the PATH or under one of the prefixes."""
    found: dict[str, Ucx] = {}
    for directory in [*(prefix / "bin" for prefix in prefixes), *map(Path, os.get_exec_path())]:
        if os.access(directory / "ucx_perftest", os.X_OK):
            version = output_of([str(directory / "ucx_info"), "-v"]).splitlines()[0].split()[-1]
            found.setdefault(version, Ucx(directory / "ucx_perftest", version))
    return list(found.values())


def libfabric_version() -> str:
    lines = output_of(["fi_info", "--version"]).splitlines()
    return next(line.split()[-1] for line in lines if line.startswith("libfabric:"))


def datperf_rows(setup: Setup, ia: str, test: str, *options: object) -> list[dict[str, str]]:
    output = setup.run(setup.build / "datperf", "--csv", "-P", ia, "-t", setup.milliseconds,
                       "-c", setup.cpus[0], "-C", setup.cpus[not setup.one_core], *options, test)
    return list(csv.DictReader(output.splitlines()))


def datperf(setup: Setup, ia: str, test: str, size: int, *options: object) -> list[Times]:
    sized = [] if test.startswith(("fadd", "cacheline")) else ["-b", size]
    return [Times(float(row["median_us"] or row["mean_us"]), float(row["mean_us"]))
            for row in datperf_rows(setup, ia, test, *sized, *options)]


def ucx_perftest(setup: Setup, ucx: Ucx, test: str, size: int, tcp: bool) -> Times:
    latency = test.endswith("lat")
    if tcp:
        transports = ["UCX_TLS=tcp,self", "UCX_NET_DEVICES=lo"]
        count = setup.count(12 if latency else 5, 2000, size)
    else:
        transports = ["UCX_TLS=posix,self" if setup.denied else "UCX_TLS=posix,cma,self"]
        count = setup.count(0.5, 4000, size) if latency else setup.count(0.1, 8000, size)
    port = free_port()
    common = ["env", *transports, ucx.perftest, "-p", port]
    output = setup.run_pair(port, common, [*common, "127.0.0.1", "-t", test, "-s", size,
                                           "-n", count, "-w", count // 10, "-f", "-v"])
    fields = output.splitlines()[-1].split(",")
    # A latency test counts each half of a round trip as a message.
    return Times(float(fields[1]), 1e6 / float(fields[-1]))


def fi_pingpong(setup: Setup, provider: str, endpoint: str, size: int) -> Times:
    """fi_pingpong reports only a mean."""
    port = free_port()
    common = ["fi_pingpong", "-p", provider, "-e", endpoint, "-d", "lo", "-S", size,
              "-I", setup.count(10, 2000, size)]
    output = setup.run_pair(port, [*common, "-B", port], [*common, "-P", port, "127.0.0.1"])
    mean = float(output.splitlines()[-1].split()[6])
    return Times(mean, mean)


def api_pingpong(setup: Setup, version: str) -> Times:
    """One ping-pong program, as compiled for this version of the DAT API."""
    latency = float(setup.run("taskset", "-c", ",".join(map(str, setup.cpus)),
                              setup.build / f"test/dat12/latency-{version}", "shm",
                              setup.count(0.5, 4000, 8)))
    return Times(latency, latency)
