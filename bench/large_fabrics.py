"""Times the opening of a large fabric in one process, and `wick sim` on it."""

import json
import os
import statistics
import subprocess
import time
from pathlib import Path

Row = tuple[str, str, str, str]
RUNS = 5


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


def permute(binaries: Path, hosts: int) -> tuple[float, float]:
    """Gives the seconds that 1 MiB from each host adds to one byte, and the hops for each host."""
    sim = ["sim", "--topology", f"fat-tree:{hosts}", "--pattern", "permutation", "--json"]
    idle, busy = (run(binaries / "wick", *sim, "--bytes", size) for size in ("1", "1MiB"))
    return busy[0] - idle[0], json.loads(busy[2])["packet_hops"] / hosts


def measure_large_fabrics(binaries: Path) -> list[Row]:
    runs = [(*run(binaries / "open_hosts", "1024")[:2], run(binaries / "open_hosts", "256")[0],
             *permute(binaries, 1024), *permute(binaries, 256)) for _ in range(RUNS)]
    medians: list[float] = [statistics.median(each) for each in zip(*runs)]
    opening, memory, opening_few, many, hops, few, hops_of_few = medians
    return [("Opening and closing 1,024 hosts in a test", f"{opening:.1f} s, {memory:.0f} MiB",
             f"256, {opening_few:.2f} s", f"{opening / opening_few:.1f} times"),
            ("`wick sim`: a permutation of 1 MiB from each of them", f"{many:.1f} s more",
             f"256, {few:.2f} s", f"{many / hops / (few / hops_of_few):.1f} times for each hop")]
