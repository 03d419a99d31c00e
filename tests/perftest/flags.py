"""The flags in perftest's help, how each is tried, and which fail on Linux too."""

import json
import os
import re
import subprocess
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
PROGRAMS = [f"ib_{verb}_{what}" for verb in ("send", "write", "read", "atomic")
            for what in ("bw", "lat")]
LINKS = {"ib": "IB", "roce": "Ethernet"}
# Below the ports that Linux hands out. No other test uses these.
FIRST_PORTS = {"ib": 21000, "roce": 23000}
VERSION = subprocess.run([PROGRAMS[0], "-V"], capture_output=True, text=True).stdout


def rows_of(name):
    return [line.split("\t") for line in (HERE / name).read_text().splitlines() if line[0] != "#"]


def flags_of(program):
    text = subprocess.run([program, "--help"], capture_output=True, text=True).stdout
    return re.findall(r"(?m)^\s+(?:-\w, +)?(--[\w-]+)", text)


def cases():
    """Each way of trying a flag, with the programs that have it."""
    flags = {program: flags_of(program) for program in PROGRAMS}
    return [(words, programs) for flag, words in rows_of("flags.tsv")
            if (programs := [each for each in PROGRAMS if flag in flags[each]])]


def fails_on_linux(program, words):
    return any(all(map(re.search, row[:3], (program, words, VERSION)))
               for row in rows_of("failures.tsv"))


def command_of(program, words, link):
    count = "" if re.search(r"-[nD] ", words) else "-n 20"
    units = "bandwidth" if program.endswith("bw") else "latency"
    words = words.replace("{link_type}", LINKS[link]).replace("{units}", units)
    return f"{program} -F {count} {words}"


def outcomes(subcommand, link, tries, prelude=""):
    """Runs each (program, words) under `wick run` or `wick vm`, and gives "ok" or the output."""
    script = f"{prelude}\nexec /usr/bin/python3 -B {HERE}/pairs.py {FIRST_PORTS[link]}"
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run(
            [os.environ["WICK"], subcommand, "--link", link, "--fabric",
             f"flags-{link}-{os.getpid()}", "--", "sh", "-ec", script], cwd=folder,
            input="".join(command_of(*each, link) + "\n" for each in tries), text=True,
            capture_output=True, timeout=3000)
    assert done.returncode == 0, done.stderr[-3000:]
    return dict(zip(tries, map(json.loads, done.stdout.splitlines()), strict=True))
