"""Measures perftest under `wick run` beside its peers: UCX's shared memory, and a futex."""

import os
import re
import socket
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

PAIRS = 15
MESSAGE_RATE = 4  # Its column in perftest's results.
UCX_LATENCY, UCX_RATE = 3, -1  # Their columns in ucx_perftest's results.
Row = tuple[str, str, str, str]


def run_pair(server: list[str], client: list[str]) -> list[float]:
    """Gives the numbers on the client's last line of results."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    listening = re.compile(rf":{port:04X} 0+:0000 0A")
    with subprocess.Popen([*server, "-p", str(port)], stdout=subprocess.DEVNULL,
                          stderr=subprocess.DEVNULL) as first:
        try:
            while first.poll() is None and not any(listening.search(table.read_text())
                                                   for table in Path("/proc/net").glob("tcp*")):
                time.sleep(0.01)
            output = subprocess.run([*client, "-p", str(port), "127.0.0.1"], check=True,
                                    timeout=120, capture_output=True, text=True).stdout
            first.wait(30)
        finally:
            first.kill()
    line = re.findall(r"(?m)^(?:Final:)?([ \t]+\d[\d. \t]+)$", output)[-1]
    return [float(word) for word in line.split()]


def on_two_nodes(binaries: Path, command: str, *options: str) -> list[float]:
    server, client = ([str(binaries / "wick"), "run", "--fabric", f"bench-{os.getpid()}", "--node",
                       node, *options, "--", *command.split()] for node in "12")
    return run_pair(server, client)


def perftest(binaries: Path, command: str) -> list[float]:
    return on_two_nodes(binaries, command + " -F")


def ucx(options: str, setting: str = "UCX_TLS=sm") -> list[float]:
    server, client = (["env", *setting.split(), "ucx_perftest", "-c", str(core), "-f",
                       *options.split()]
                      for core in sorted(os.sched_getaffinity(0))[:2])
    return run_pair(server, client)


def ucx_latency() -> float:
    return ucx("-t tag_lat -s 8 -n 200000")[UCX_LATENCY]


def ucx_rate() -> float:
    return ucx("-t tag_bw -s 8 -n 2000000")[UCX_RATE] / 1e6


def compare(work: str, unit: str, ours: Callable[[], float], peer: str,
            theirs: Callable[[], float]) -> Row:
    pairs = [(ours(), theirs()) for _ in range(PAIRS)]
    first, second = (statistics.median(each) for each in zip(*pairs))
    return (work, f"{first:.3g} {unit}", f"{peer}, {second:.3g} {unit}",
            f"{statistics.median(a / b for a, b in pairs):.2f} times")


def numbers_from(*command: str | Path) -> list[float]:
    output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return [float(word) for word in output.split()]


def measure_across_processes(binaries: Path) -> list[Row]:
    # Where each tool prints its mean.
    latency, bandwidth, ucx_bandwidth = 5, 3, 5
    gigabits_per_mebibyte = 8 * 2**20 / 1e9
    share, memory = numbers_from(binaries / "wick", "run", "--", binaries / "idle_cost")
    return [
        compare("`ib_send_lat`, 8 bytes", "µs",
                lambda: perftest(binaries, "ib_send_lat -s 8 -n 200000")[latency],
                "UCX `tag_lat`", ucx_latency),
        compare("`ib_write_bw`, 8 bytes", "M/s",
                lambda: perftest(binaries, "ib_write_bw -N -s 8 -n 500000")[MESSAGE_RATE],
                "UCX `tag_bw`", ucx_rate),
        compare("`ib_write_bw`, 64 KiB", "Gb/s",
                lambda: perftest(binaries, "ib_write_bw --report_gbits -N -n 20000")[bandwidth],
                "UCX `tag_bw`",
                lambda: ucx("-t tag_bw -s 65536 -n 20000")[ucx_bandwidth] * gigabits_per_mebibyte),
        compare("`ib_write_lat`, 8 bytes", "µs",
                lambda: perftest(binaries, "ib_write_lat -s 8 -n 5000")[latency],
                "a futex wake-up", lambda: numbers_from(binaries / "wake_latency")[0]),
        ("An open, idle device", f"{share:.1f}% of a core, {memory:.1f} MiB", "", ""),
    ]
