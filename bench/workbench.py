"""Measures what tracing and the checker cost, and the memory that decoding takes."""

import os
import subprocess
import tempfile
import time
from pathlib import Path

from across_processes import MESSAGE_RATE, Row, compare, on_two_nodes


def message_rate(binaries: Path, *options: str) -> float:
    return on_two_nodes(binaries, "ib_write_bw -F -N -s 8 -n 300000", *options)[MESSAGE_RATE]


def decode_a_gibibyte(binaries: Path, folder: str) -> Row:
    """The trace is a self-test's records over and over, as a long run's would be."""
    trace = Path(folder, "self-test.trace")
    subprocess.run([binaries / "wick", "selftest", "--trace", trace], check=True,
                   stdout=subprocess.DEVNULL)
    whole = trace.read_bytes()
    # Leaves out the file's header of 16 bytes, and the first record, whose own header has 24.
    records = whole[16 + 24 + int.from_bytes(whole[16:20], "little"):]
    with trace.open("ab") as longer:
        while longer.tell() < 2**30:
            longer.write(records)
    start = time.monotonic()
    with subprocess.Popen([binaries / "wick", "decode", trace], stdout=subprocess.DEVNULL) as job:
        _, status, usage = os.wait4(job.pid, 0)
    if status != 0:
        raise SystemExit("wick decode failed")
    return ("Decoding a 1 GiB trace",
            f"{usage.ru_maxrss / 1024:.0f} MiB resident, {time.monotonic() - start:.0f} s", "", "")


def measure_workbench(binaries: Path) -> list[Row]:
    with tempfile.TemporaryDirectory() as folder:
        def against_plain(what: str, *options: str) -> Row:
            return compare(f"`ib_write_bw`, 8 bytes, {what}", "M/s",
                           lambda: message_rate(binaries, *options),
                           "without", lambda: message_rate(binaries))
        return [against_plain("traced to a file", "--trace", f"{folder}/run.trace"),
                against_plain("with `--check=warn`", "--check=warn"),
                decode_a_gibibyte(binaries, folder)]
