"""Runs the benchmarks and prints the table that docs/performance.md holds."""

import argparse
import json
import re
import statistics
import subprocess
import tempfile
import time
from functools import cache
from pathlib import Path
from typing import Any

from across_processes import measure_across_processes, numbers_from
from dpdk import measure_dpdk
from large_fabrics import measure_large_fabrics
from pollers import measure_pollers
from subnet import measure_subnet
from trading import measure_trading
from workbench import measure_workbench

ROUNDS = 15
STEPS = 10_000
SINGLE_STEPS = 256
BURST = 32  # As in workloads.h.
BOOTS = 3
SCALE_RUNS = 5


def run_benchmarks(command: list[str | Path]) -> list[dict[str, Any]]:
    output = subprocess.run([*command, "--benchmark_format=json", "--benchmark_min_time=0.01",
                             "--benchmark_repetitions=9",
                             "--benchmark_enable_random_interleaving=true"],
                            check=True, capture_output=True, text=True).stdout
    return [each for each in json.loads(output)["benchmarks"] if each["run_type"] == "iteration"]


def time_workloads(binaries: Path) -> tuple[list[dict[str, float]], int]:
    """Gives each round's nanoseconds by workload, and the allocations of all rounds."""
    rounds, allocations = [], 0
    for _ in range(ROUNDS):
        results = (run_benchmarks([binaries / "wick", "run", "--", binaries / "libmlx5_bench"])
                   + run_benchmarks([binaries / "data_path_bench"]))
        for result in results:
            if result.get("error_occurred"):
                raise SystemExit(f"{result['name']}: {result['error_message']}")
        rounds.append({name: statistics.median(each["cpu_time"] for each in results
                                               if each["name"] == name)
                       for name in {result["name"] for result in results}})
        allocations += sum(int(result.get("allocations", 0)) for result in results
                           if not result["name"].startswith("cold_"))
    return rounds, allocations


@cache
def count_instructions(binaries: Path, workload: str) -> int:
    with tempfile.NamedTemporaryFile("r") as profile:
        subprocess.run(["valgrind", "--quiet", "--tool=callgrind", "--collect-atstart=no",
                        f"--callgrind-out-file={profile.name}", binaries / "count_instructions",
                        workload, str(STEPS)], check=True)
        total = re.findall(r"^totals: (\d+)", profile.read(), re.M)[0]
    return round(int(total) / STEPS)


def step_instructions(binaries: Path, workload: str) -> int:
    """For what Valgrind cannot run. The difference leaves out the cost of starting to count."""
    few, many = (int(subprocess.run([binaries / "count_instructions", workload, str(steps),
                                     "--step"], check=True, capture_output=True).stdout)
                 for steps in (1, 1 + SINGLE_STEPS))
    return round((many - few) / SINGLE_STEPS)


def time_boots(binaries: Path, kernel: Path) -> list[tuple[str, str, str, str]]:
    guests: dict[str, list[str]] = {
        "`wick vm -- true`": [], "`wick vm --bind vfio -- true`": ["--bind", "vfio"],
        "no adapter": ["--no-adapter"]}
    seconds: dict[str, list[float]] = {name: [] for name in guests}
    for _ in range(BOOTS):
        for name, options in guests.items():
            start = time.monotonic()
            subprocess.run([binaries / "wick", "vm", "--kernel", kernel, *options, "--", "true"],
                           check=True, stdin=subprocess.DEVNULL)
            seconds[name].append(time.monotonic() - start)
    bare = statistics.median(seconds.pop("no adapter"))
    return [(name, f"{statistics.median(each):.1f} s", f"with no adapter, {bare:.1f} s",
             f"{statistics.median(each) / bare:.2f} times") for name, each in seconds.items()]


def measure_data_path(binaries: Path) -> list[tuple[str, str, str, str]]:
    rounds, allocations = time_workloads(binaries)

    def nanos(name: str) -> float:
        return statistics.median(each[name] for each in rounds)

    def ratio(top: str, bottom: str) -> str:
        return f"{statistics.median(each[top] / each[bottom] for each in rounds):.2f} times"

    def rate(name: str) -> str:
        return f"{65536 * 8 / nanos(name):.0f} Gb/s"

    def cost(name: str) -> str:
        return f"{nanos(name):.1f} ns, {count_instructions(binaries, name):,} instructions"

    rows = [("Post an 8-byte inline write and poll it, device idle", cost("idle_post"),
             "the floor, " + cost("idle_floor"), ratio("idle_post", "idle_floor")),
            ("The same", f"{nanos('idle_post'):.1f} ns",
             f"libmlx5's `ibv_wr_*`, {nanos('libmlx5_post'):.1f} ns",
             ratio("libmlx5_post", "idle_post") + " faster")]
    for suffix, link in (("", "InfiniBand"), ("_roce", "RoCEv2")):
        rows.append((f"64 KiB RC writes between two adapters, {link}", rate("large_write" + suffix),
                     "`memcpy`, " + rate("large_copy"),
                     ratio("large_copy", "large_write" + suffix)))
        rows.append((f"An 8-byte RC write through both adapters, {link}",
                     cost("small_write" + suffix), "", ""))
    burst, alone, roce, bonded = (
        count_instructions(binaries, name)
        for name in ("small_burst", "small_write", "small_write_roce", "bonded_write"))
    rows += [
        (f"Each of a burst of {BURST} such writes, InfiniBand",
         f"{nanos('small_burst') / BURST:.1f} ns, {burst / BURST:.0f} instructions", "", ""),
        ("RoCEv2: instructions of an 8-byte write", f"{roce:,}", f"InfiniBand, {alone:,}",
         f"{roce / alone:.2f} times"),
        ("A bond: instructions of an 8-byte write", f"{bonded:,}", f"one port, {roce:,}",
         f"{bonded / roce:.2f} times"),
        ("RoCEv2: 64 KiB writes", rate("large_write_roce"), "InfiniBand, " + rate("large_write"),
         ratio("large_write", "large_write_roce")),
        ("64 KiB DC writes", rate("dc_write"), "RC, " + rate("large_write"),
         ratio("large_write", "dc_write")),
        ("64 KiB RC writes between resident on-demand pages", rate("paged_write"),
         "pinned, " + rate("large_write"), ratio("large_write", "paged_write")),
        ("Allocations after warm-up, in all of these", str(allocations), "", ""),
        ("Invalidate 64 KiB, and write to it through one fault",
         f"{nanos('cold_faulting') / 1000:.1f} µs",
         f"resident, {nanos('paged_write') / 1000:.1f} µs", ratio("cold_faulting", "paged_write")),
        ("The same with a prefetch", f"{nanos('cold_prefetching') / 1000:.1f} µs",
         f"through the fault, {nanos('cold_faulting') / 1000:.1f} µs",
         ratio("cold_faulting", "cold_prefetching") + " faster")]
    for name, work, routine in (("dif", "T10-DIF", "ISA-L's `crc16_t10dif`"),
                                ("xts", "AES-256-XTS", "OpenSSL")):
        for size in 512, 4096:
            write, routine_alone = f"{name}_write_{size}", f"{name}_alone_{size}"
            rows.append((f"64 KiB RC writes with {work}, in blocks of {size:,}", rate(write),
                         f"{routine} alone, {rate(routine_alone)}", ratio(routine_alone, write)))
    for name, work in (("cache_hit", "A hit in the registration cache, with its system call"),
                       ("cache_hit_one_thread", "The same with `kOneThread`, and no system call")):
        count = step_instructions(binaries, name)
        rows.append((work, f"{nanos(name):.1f} ns, {count} instructions",
                     f"registering, {nanos('cold_register') / 1000:.1f} µs",
                     ratio("cold_register", name) + " faster"))
    return rows


def measure_scale(binaries: Path) -> list[tuple[str, str, str, str]]:
    runs = [numbers_from(binaries / "scale") for _ in range(SCALE_RUNS)]
    medians: list[float] = [statistics.median(each) for each in zip(*runs)]
    emulator, driver, tenth, whole, alone, crowded = medians
    pairs = [numbers_from(binaries / "wick", "run", "--", binaries / "registration")
             for _ in range(ROUNDS)]
    few, many = (statistics.median(each) for each in zip(*pairs))
    return [("Heap for a QP and a key, among 100,000 of each",
             f"{emulator:,.0f} bytes in the emulator, {driver:,.0f} in the driver", "", ""),
            ("Creating and connecting 100,000 QPs", f"{whole:.2f} s", f"10,000, {tenth:.2f} s",
             f"{whole / tenth:.1f} times"),
            ("An 8-byte RC write among them", f"{crowded:.0f} ns", f"alone, {alone:.0f} ns",
             f"{alone / crowded:.2f} times the rate"),
            ("Registering 128 KiB beside 16,000 mappings", f"{many:.1f} µs", f"alone, {few:.1f} µs",
             f"{statistics.median(b / a for a, b in pairs):.2f} times")]


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    parser.add_argument("--binaries", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--kernel", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--no-guests", action="store_true", help="leave out the boot times")
    parts = {"data-path": measure_data_path, "processes": measure_across_processes,
             "pollers": measure_pollers, "dpdk": measure_dpdk,
             "scale": measure_scale, "workbench": measure_workbench, "trading": measure_trading,
             "subnet": measure_subnet, "large-fabrics": measure_large_fabrics}
    parser.add_argument("--only", nargs="+", choices=[*parts, "guests"], help="run these parts")
    arguments = parser.parse_args()
    if not arguments.no_guests:
        parts["guests"] = lambda binaries: time_boots(binaries, arguments.kernel)
    print("| Work | Wick | Baseline | Ratio |\n|---|---|---|---|")
    for name, measure in parts.items():
        for row in measure(arguments.binaries) if name in (arguments.only or parts) else []:
            print("| " + " | ".join(row) + " |", flush=True)


if __name__ == "__main__":
    main()
