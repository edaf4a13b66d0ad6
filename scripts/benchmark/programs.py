"""Runs datperf and the programs it is compared with, and reads their figures."""

import csv
import os
import socket
import subprocess
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

TIMEOUT = 20  # seconds for any one measurement
WINDOW = 64  # requests outstanding in a stream
SHM, TCP, MIXED = "ofa-v2-shm", "ofa-v2-tcp", "ofa-v2-shm-tcp"
DENY = "test/shm/deny-cma"
TARGETS = ["all", DENY, "test/dat12/latency-1.2", "test/dat12/latency-2.0"]


class Failure(Exception):
    """A program did not give its figure."""


@dataclass(frozen=True)
class Times:
    """Microseconds for one operation. A stream has only a mean, which then stands for both."""

    median: float
    mean: float


def output_of(command: Sequence[object], timeout: float | None = TIMEOUT) -> str:
    words = [str(word) for word in command]
    try:
        done = subprocess.run(words, capture_output=True, text=True, timeout=timeout)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise Failure(str(error)) from error
    if done.returncode:
        raise Failure(f"{' '.join(words)}: {(done.stderr or done.stdout).strip()}")
    return done.stdout


class Batch:
    """A running datperf that takes one test after another."""

    def __init__(self, command: Sequence[object], libraries: Path) -> None:
        self.libraries = libraries
        self.process = subprocess.Popen(
            [*map(str, command), "--csv", "--timeout", str(TIMEOUT // 4), "-"], text=True,
            stdin=subprocess.PIPE, stdout=subprocess.PIPE,
            env={**os.environ, "LD_LIBRARY_PATH": str(libraries)})
        assert self.process.stdout
        self.rows = csv.DictReader(self.process.stdout)
        if not self.rows.fieldnames:
            self.stop()
            raise Failure("datperf did not start")
        # A run path, or a dat.conf, could have the wrong installation measured.
        maps = Path(f"/proc/{self.process.pid}/maps").read_text().splitlines()
        for path in (Path(line.split(maxsplit=5)[-1]) for line in maps):
            if path.name.startswith(("libdat", "libdapl")) and path.parent != libraries:
                self.stop()
                raise Failure(f"datperf loaded {path}, which is not in {libraries}")

    def run(self, line: str, count: int = 1) -> list[dict[str, str]]:
        assert self.process.stdin
        os.write(self.process.stdin.fileno(), f"{line}\n".encode())
        watchdog = threading.Timer(TIMEOUT * count, self.process.kill)
        watchdog.start()
        try:
            rows = [row for _, row in zip(range(count), self.rows)]
        finally:
            watchdog.cancel()
        if len(rows) < count:
            self.stop()
            raise Failure(f"datperf {line} failed")
        return rows

    def stop(self) -> None:
        try:
            self.process.communicate(timeout=TIMEOUT)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.communicate()


@dataclass
class Setup:
    """Where the programs are, the conditions under which they run, and those that are running."""

    build: Path
    base: Path | None  # another installation of ours
    ucx: dict[str, Path]  # the ucx_perftest of each version
    cpus: Sequence[int]
    milliseconds: int
    batches: dict[tuple[object, ...], Batch] = field(default_factory=dict)

    def stop(self) -> None:
        while self.batches:
            self.batches.popitem()[1].stop()

    def prefix(self, denied: bool) -> list[object]:
        return [self.build / DENY] if denied else []

    def count(self, microseconds_each: float) -> int:
        """For programs that take no time limit."""
        return max(20, int(1000 * self.milliseconds / microseconds_each))


@dataclass(frozen=True)
class Datperf:
    ia: str
    test: str  # with its options
    options: str = ""  # for the process
    denied: bool = False  # cross-memory attach fails
    one_core: bool = False  # both ends share the first CPU
    base: bool = False  # on the libraries of the other installation

    def batch(self, setup: Setup) -> Batch:
        libraries = (setup.base / "lib" if self.base and setup.base else setup.build / ".libs")
        command = (*setup.prefix(self.denied), setup.build / ".libs/datperf", "-P", self.ia,
                   "-c", setup.cpus[0], "-C", setup.cpus[not self.one_core], *self.options.split())
        key = (libraries, *command)
        if key not in setup.batches or setup.batches[key].process.poll() is not None:
            setup.batches[key] = Batch(command, libraries.resolve())
        return setup.batches[key]

    def run(self, setup: Setup, size: int) -> Times:
        sized = "" if self.test.split()[-1].startswith(("fadd", "cswap", "connect")) else f"-b {size}"
        line = f"-t {setup.milliseconds} -W {WINDOW} {sized} {self.test}"
        # With --idle, the first row is without the idle connections.
        row = self.batch(setup).run(line, 1 + ("--idle" in self.test))[-1]
        return Times(float(row["median_us"] or row["mean_us"]), float(row["mean_us"]))


@dataclass(frozen=True)
class Ucx:
    version: str
    test: str
    tcp: bool = False
    denied: bool = False

    def run(self, setup: Setup, size: int) -> Times:
        latency = self.test == "tag_lat"
        if self.tcp:
            settings = ["UCX_TLS=tcp,self", "UCX_NET_DEVICES=lo"]
            count = setup.count((1 + latency) * (4 + size / 4000))
        else:
            settings = ["UCX_TLS=posix,self" if self.denied else "UCX_TLS=posix,cma,self"]
            count = setup.count((0.3 + size / 5000) if latency else (0.06 + size / 10000))
        if tuple(map(int, self.version.split(".")[:2])) >= (1, 22):
            # Its default way to hook mmap adds 0.4 seconds to each start. 1.13 hangs with this one.
            settings.append("UCX_MEM_MMAP_HOOK_MODE=reloc")
        port = free_port()

        def command(cpu: int) -> list[object]:
            return [*setup.prefix(self.denied), "taskset", "-c", cpu, "env", *settings,
                    setup.ucx[self.version], "-p", port]

        with subprocess.Popen(list(map(str, command(setup.cpus[1]))),
                              stdout=subprocess.DEVNULL) as server:
            try:
                deadline = time.monotonic() + TIMEOUT
                while not is_listening(port):
                    if server.poll() is not None or time.monotonic() > deadline:
                        raise Failure(f"the ucx_perftest of UCX {self.version} did not listen")
                    time.sleep(0.002)
                output = output_of([*command(setup.cpus[0]), "127.0.0.1", "-t", self.test,
                                    "-s", size, "-n", count, "-w", count // 2, "-f", "-v",
                                    *([] if latency else ["-O", WINDOW])])
            finally:
                server.kill()
        fields = output.splitlines()[-1].split(",")
        # The rate has more digits than the mean. It counts each half of a round trip.
        mean = 1e6 / float(fields[-1])
        return Times(float(fields[1]) if latency else mean, mean)


@dataclass(frozen=True)
class ApiPingpong:
    """One 8-byte ping-pong, as compiled for this version of DAT."""

    ia: str
    version: str

    def run(self, setup: Setup, _: int) -> Times:
        latency = float(output_of([
            "taskset", "-c", ",".join(map(str, setup.cpus)),
            "env", f"LD_LIBRARY_PATH={setup.build / '.libs'}",
            setup.build / f"test/dat12/latency-{self.version}", self.ia,
            max(1010, setup.count(10 if self.ia == TCP else 0.3))]))
        return Times(latency, latency)


Program = Datperf | Ucx | ApiPingpong


def cache_line(setup: Setup) -> float:
    """The microseconds that a cache line now takes from one CPU to the other."""
    return float(Datperf(SHM, "").batch(setup).run("-n 500 cacheline")[0]["median_us"])


def other_work(cpus: Sequence[int]) -> float:
    """A count of the seconds that these CPUs ran anything but this process and its past children."""
    lines = (line.split() for line in Path("/proc/stat").read_text().splitlines())
    ticks = sum(int(field) for name, *fields in lines if name in {f"cpu{cpu}" for cpu in cpus}
                for field in fields[:3])
    return ticks / os.sysconf("SC_CLK_TCK") - sum(os.times()[:4])


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def is_listening(port: int) -> bool:
    """Reads /proc, because the server would take a trial connection for its client."""
    entries = (line.split() for line in Path("/proc/net/tcp").read_text().splitlines())
    return any(entry[1].endswith(f":{port:04X}") and entry[3] == "0A" for entry in entries)


def find_ucx(prefixes: Sequence[Path]) -> dict[str, Path]:
    """Every version of UCX that is on the PATH or under one of the prefixes."""
    found: dict[str, Path] = {}
    for directory in [*(prefix / "bin" for prefix in prefixes), *map(Path, os.get_exec_path())]:
        if os.access(directory / "ucx_perftest", os.X_OK):
            version = output_of([directory / "ucx_info", "-v"]).splitlines()[0].split()[-1]
            found.setdefault(version, directory / "ucx_perftest")
    return found
