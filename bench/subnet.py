"""Times OpenSM's first sweep of a fat tree, on Wick and on ibsim."""

import json
import os
import re
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

Row = tuple[str, str, str, str]


def peak_mebibytes(pid: int) -> float:
    return int(re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) / 1024


def sweep(launcher: list[str], environment: dict[str, str]) -> float:
    with tempfile.TemporaryDirectory() as home:
        start = time.monotonic()
        subprocess.run([*launcher, "/usr/sbin/opensm", "-o", "-f", f"{home}/log"], check=True,
                       capture_output=True, cwd=home, timeout=900,
                       env={**environment, "OSM_CACHE_DIR": home, "OSM_TMP_DIR": home})
        seconds = time.monotonic() - start
        if "SUBNET UP" not in Path(home, "log").read_text():
            raise SystemExit(f"OpenSM did not bring the subnet up under {launcher[0]}")
    return seconds


def on_wick(wick: str, hosts: int, topology: Path) -> tuple[float, float]:
    """Gives seconds and MiB, and saves the topology."""
    name = f"bench-{os.getpid()}"

    def fabric(command: str, *options: str) -> str:
        return subprocess.run([wick, "fabric", command, name, *options], check=True, text=True,
                              capture_output=True).stdout

    fabric("up", "--topology", f"fat-tree:{hosts}", "--sm", "external")
    try:
        seconds = sweep([wick, "run", "--fabric", name, "--"], dict(os.environ))
        topology.write_text(fabric("status", "--format", "topology"))
        service = json.loads(fabric("status", "--json"))["service_pid"]
        # OpenSM's process wrote the tables, so the service's own figure lacks most of them.
        shared = sum(fd.stat().st_blocks for fd in Path(f"/proc/{service}/fd").iterdir()
                     if fd.exists()) / 2048
        return seconds, peak_mebibytes(service) + shared
    finally:
        fabric("down")


def on_ibsim(topology: Path) -> tuple[float, float]:
    environment = {**os.environ, "IBSIM_SOCKNAME": f"bench-{os.getpid()}"}
    text = topology.read_text()
    nodes = len(re.findall(r"(?m)^(Switch|Ca)\t", text))
    limits = ["-N", str(nodes + 1), "-S", str(text.count("Switch\t") + 1), "-P", str(8 * nodes)]
    with subprocess.Popen(["ibsim", "-s", "-n", *limits, topology], env=environment,
                          stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as simulator:
        try:
            while environment["IBSIM_SOCKNAME"] not in Path("/proc/net/unix").read_text():
                if simulator.poll() is not None:
                    raise SystemExit("ibsim refused the topology")
                time.sleep(0.05)
            return sweep(["ibsim-run"], environment), peak_mebibytes(simulator.pid)
        finally:
            simulator.kill()


def measure_subnet(binaries: Path) -> list[Row]:
    rows = []
    for hosts, rounds in ((1024, 5), (10_000, 1)):
        with tempfile.NamedTemporaryFile() as file:
            runs = [(*on_wick(str(binaries / "wick"), hosts, Path(file.name)),
                     *on_ibsim(Path(file.name))) for _ in range(rounds)]
        ours, our_memory, theirs, their_memory = map(statistics.median, zip(*runs))
        rows.append((f"`opensm -o`, fat tree of {hosts:,} hosts",
                     f"{ours:.1f} s, {our_memory:.0f} MiB",
                     f"ibsim, {theirs:.1f} s, {their_memory:.0f} MiB",
                     f"{statistics.median(run[0] / run[2] for run in runs):.2f} times"))
    return rows
