"""Times the opening of a large fabric in one process, and `wick sim` on it."""

import json
import os
import resource
import statistics
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

Row = tuple[str, str, str, str]
RUNS = 5
SIZES = ("1", "1MiB")


def run(*command: str | Path) -> tuple[float, float, bytes]:
    """Gives seconds, the most MiB that were resident, and the output."""
    start = time.monotonic()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout is not None
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        raise SystemExit(f"{command[0]} failed")
    return time.monotonic() - start, usage.ru_maxrss / 1024, output


def permutation(binaries: Path, hosts: int, size: str) -> list[str | Path]:
    return [binaries / "wick", "sim", "--topology", f"fat-tree:{hosts}", "--pattern", "permutation",
            "--json", "--bytes", size]


def permute(binaries: Path, hosts: int) -> tuple[float, float]:
    """Gives the seconds that 1 MiB from each host adds to one byte, and the hops for each host."""
    # A virtual machine's first use of a page is slow, so each is the faster of two runs.
    idle, busy = (min(run(*permutation(binaries, hosts, size)) for _ in range(2)) for size in SIZES)
    return busy[0] - idle[0], json.loads(busy[2])["packet_hops"] / hosts


def count_instructions(binaries: Path, hosts: int) -> float:
    """Gives the billions that 1 MiB from each host adds to one byte."""
    def count(size: str) -> int:
        with tempfile.NamedTemporaryFile("r") as counts:
            run("valgrind", "--log-file=/dev/null", "--tool=cachegrind", "--cache-sim=no",
                f"--cachegrind-out-file={counts.name}", *permutation(binaries, hosts, size))
            return int(counts.read().split()[-1])

    # Valgrind takes the soft limit of open files for the hard one.
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with ThreadPoolExecutor() as pool:
        idle, busy = pool.map(count, SIZES)
    return (busy - idle) / 1e9


def measure_large_fabrics(binaries: Path) -> list[Row]:
    runs = [(*run(binaries / "open_hosts", "1024")[:2], run(binaries / "open_hosts", "256")[0],
             *permute(binaries, 1024), *permute(binaries, 256)) for _ in range(RUNS)]
    medians: list[float] = [statistics.median(each) for each in zip(*runs)]
    opening, memory, opening_few, many, hops, few, hops_of_few = medians
    work, work_of_few = (count_instructions(binaries, hosts) for hosts in (1024, 256))
    return [("Opening and closing 1,024 hosts in a test", f"{opening:.1f} s, {memory:.0f} MiB",
             f"256, {opening_few:.2f} s", f"{opening / opening_few:.1f} times"),
            ("`wick sim`: a permutation of 1 MiB from each of them", f"{many:.1f} s more",
             f"256, {few:.2f} s", f"{many / hops / (few / hops_of_few):.1f} times for each hop"),
            ("The same in instructions", f"{work:.2f} billion", f"256, {work_of_few:.2f} billion",
             f"{work / hops / (work_of_few / hops_of_few):.1f} times for each hop")]
