"""Measures the trading path beside libmlx5, with an idle device. Run alone, it prints its rows."""

import json
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Cost:
    instructions: float
    system_calls: int
    allocations: int
    nanos: list[int]

    def __str__(self) -> str:
        median, high, highest = self.nanos
        return (f"{self.instructions:.0f} instructions; {median} ns, 99% {high} ns, "
                f"99.9% {highest} ns")


def measure(launcher: list[str | Path], program: list[str | Path]) -> Cost:
    def run(*words: str | Path) -> bytes:
        return subprocess.run([*launcher, *words], check=True, stdout=subprocess.PIPE).stdout

    timed = json.loads(run(*program))
    with tempfile.TemporaryDirectory() as folder:
        counted = json.loads(run("valgrind", "--quiet", "--tool=callgrind", "--collect-atstart=no",
                                 "--collect-systime=yes", f"--callgrind-out-file={folder}/%p",
                                 *program))
        # Only one process counts anything, and a count of zero at the end is left out.
        instructions, system_calls, *_ = max(
            [*map(int, re.findall(r"^totals: (.*)", path.read_text(), re.M)[0].split()), 0]
            for path in Path(folder).iterdir())
    return Cost(instructions / counted["steps"], system_calls, timed["allocations"], timed["nanos"])


def measure_costs(binaries: Path) -> tuple[Cost, Cost, Cost]:
    """Of a firing, of a reply, and of libmlx5's reply."""
    return (measure([], [binaries / "trading_bench", "fire"]),
            measure([], [binaries / "trading_bench", "reply"]),
            measure([binaries / "wick", "run", "--link", "roce", "--"],
                    [binaries / "libmlx5_trading_bench"]))


def measure_trading(binaries: Path) -> list[tuple[str, str, str, str]]:
    fire, reply, peer = measure_costs(binaries)
    return [("Patch and fire a prepared 64-byte frame, device idle", str(fire), "", ""),
            ("Receive a frame and fire a reply, device idle", str(reply), f"libmlx5, {peer}",
             f"{reply.instructions / peer.instructions:.2f} of the instructions"),
            ("Allocations and system calls in both", f"{fire.allocations + reply.allocations} and "
             f"{fire.system_calls + reply.system_calls}", "", "")]


if __name__ == "__main__":
    for row in measure_trading(Path(sys.argv[1])):
        print("| " + " | ".join(row) + " |")
