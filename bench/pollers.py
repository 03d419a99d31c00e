"""Measures programs that ring doorbells and poll CQEs by themselves: UCX, MPI and Wick's own."""

import json
import os
import subprocess
from functools import partial
from pathlib import Path

from across_processes import (UCX_LATENCY, UCX_RATE, Row, compare, numbers_from, on_two_nodes, ucx,
                              ucx_latency, ucx_rate)

TCP = "UCX_TLS=tcp UCX_NET_DEVICES=lo"
MPIRUN = ("mpirun --allow-run-as-root --oversubscribe --bind-to none --mca pml ucx --mca btl self "
          "--mca pml_ucx_tls any --mca pml_ucx_devices any").split()


def ucx_on(binaries: Path, transport: str, options: str, column: int) -> float:
    return on_two_nodes(binaries, f"env UCX_TLS={transport} ucx_perftest -f {options}")[column]


def two_cores() -> list[str]:
    return ["taskset", "-c", ",".join(map(str, sorted(os.sched_getaffinity(0))[:2]))]


def all_reduce(binaries: Path, ranks: int, on_wick: bool) -> float:
    launcher: list[str | Path] = ([binaries / "wick", "run", "--", "env", "UCX_TLS=rc_x"]
                                  if on_wick else ["env", *TCP.split()])
    return numbers_from(*two_cores(), *launcher, *MPIRUN, "-np", str(ranks),
                        binaries / "all_reduce")[0]


def own_api(binaries: Path, column: int) -> float:
    return numbers_from(binaries / "two_processes")[column]


def self_test_write(*command: str | Path) -> float:
    output = subprocess.run([*command, "--json"], check=True, capture_output=True).stdout
    return float(json.loads(output)["timings"]["write_8_bytes_ns"])


def measure_pollers(binaries: Path) -> list[Row]:
    wick = binaries / "wick"
    rows = [compare(f"UCX `tag_lat` on `{transport}`, 8 bytes", "µs",
                    partial(ucx_on, binaries, transport, "-t tag_lat -s 8 -n 200000", UCX_LATENCY),
                    "on loopback TCP", lambda: ucx("-t tag_lat -s 8 -n 20000", TCP)[UCX_LATENCY])
            for transport in ("rc_x", "dc_x")]
    rows.append(compare("UCX `tag_bw` on `rc_x`, 8 bytes", "M/s",
                        lambda: ucx_on(binaries, "rc_x", "-t tag_bw -s 8 -n 1000000",
                                       UCX_RATE) / 1e6,
                        "on loopback TCP",
                        lambda: ucx("-t tag_bw -s 8 -n 50000", TCP)[UCX_RATE] / 1e6))
    rows += [compare(f"`MPI_Allreduce` on `rc_x`, {ranks} ranks on two cores", "µs",
                     partial(all_reduce, binaries, ranks, True),
                     "on loopback TCP", partial(all_reduce, binaries, ranks, False))
             for ranks in (2, 4, 8)]
    return rows + [
        compare("Wick's API between two processes, 8 bytes: latency", "µs",
                partial(own_api, binaries, 0), "UCX `tag_lat`", ucx_latency),
        compare("The same: message rate", "M/s",
                partial(own_api, binaries, 1), "UCX `tag_bw`", ucx_rate),
        compare("The self-test's 8-byte write on `devx:` under `wick run`", "ns",
                lambda: self_test_write(wick, "run", "--", wick, "selftest", "--device",
                                        "devx:mlx5_0"),
                "on `emu`", lambda: self_test_write(wick, "selftest", "--device", "emu"))]
