"""Measures the trading path beside libmlx5, with an idle device. Run alone, it prints its rows."""

import json
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from across_processes import compare, numbers_from

FRAMES_IN_BATCH = 32


@dataclass
class Cost:
    instructions: float
    system_calls: int
    allocations: int
    nanos: list[int]
    after_doorbell: float  # Of the instructions, those of TCP's bookkeeping.

    def __str__(self) -> str:
        median, high, highest = self.nanos
        return (f"{self.instructions:.0f} instructions; {median} ns, 99% {high} ns, "
                f"99.9% {highest} ns")


def instructions_after_doorbell(profile: Path) -> int:
    summary = subprocess.run(
        ["callgrind_annotate", "--inclusive=yes", "--auto=no", "--threshold=100", profile],
        check=True, capture_output=True, text=True).stdout
    counts = re.findall(r"(?m)^ *([\d,]+) .*PreparedSend::AfterDoorbell", summary)
    return max((int(count.replace(",", "")) for count in counts), default=0)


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
        late = sum(map(instructions_after_doorbell, Path(folder).iterdir()))
    return Cost(instructions / counted["steps"], system_calls, timed["allocations"], timed["nanos"],
                late / counted["steps"])


def measure_costs(binaries: Path) -> tuple[Cost, Cost, Cost]:
    """Of a firing, of a reply, and of libmlx5's reply."""
    return (measure([], [binaries / "trading_bench", "fire"]),
            measure([], [binaries / "trading_bench", "reply"]),
            measure([binaries / "wick", "run", "--link", "roce", "--"],
                    [binaries / "libmlx5_trading_bench"]))


def measure_tcp_costs(binaries: Path) -> tuple[Cost, Cost, Cost]:
    """Of a TCP order, of a reply with one, and of a batch of received frames."""
    order, reply, batch = (measure([], [binaries / "trading_bench", name])
                           for name in ("tcp-fire", "tcp-reply", "batch"))
    return order, reply, batch


def measure_trading(binaries: Path) -> list[tuple[str, str, str, str]]:
    fire, reply, peer = measure_costs(binaries)
    order, tcp_reply, batch = measure_tcp_costs(binaries)
    ours = (fire, reply, order, tcp_reply, batch)
    to_doorbell = order.instructions - order.after_doorbell

    def round_trip(kind: str) -> float:
        return numbers_from(binaries / "tcp_round_trip", kind)[0]

    return [("Patch and fire a prepared 64-byte frame, device idle", str(fire), "", ""),
            ("Receive a frame and fire a reply, device idle", str(reply), f"libmlx5, {peer}",
             f"{reply.instructions / peer.instructions:.2f} of the instructions"),
            ("Patch and fire a prepared 32-byte TCP order, device idle",
             f"{to_doorbell:.0f} to the doorbell, of {order}", "the prepared frame",
             f"{to_doorbell / fire.instructions:.2f} of the instructions, to the doorbell"),
            ("Receive a frame and fire a TCP order, device idle", str(tcp_reply), "", ""),
            (f"Receive a batch of {FRAMES_IN_BATCH} frames, device idle",
             f"{batch.instructions / FRAMES_IN_BATCH:.1f} instructions a frame", "", ""),
            ("Allocations and system calls in those five",
             f"{sum(each.allocations for each in ours)} and "
             f"{sum(each.system_calls for each in ours)}", "", ""),
            *(compare("TCP round trip between two processes, 32 bytes", "µs",
                      partial(round_trip, "wick"), f"Linux's loopback, {kind}",
                      partial(round_trip, f"linux-{kind}")) for kind in ("sleeping", "polling"))]


if __name__ == "__main__":
    for row in measure_trading(Path(sys.argv[1])):
        print("| " + " | ".join(row) + " |")
