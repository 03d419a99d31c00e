"""Learns the commands, flags and JSON keys of an installed `wick` by running it.

Each function gives {subject: set of words}, which release.py compares between releases.
"""

import contextlib
import itertools
import json
import os
import re
import shutil
import struct
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path

TESTS = Path(__file__).resolve().parent.parent

# Between them, these print every key. Each has the exit status that it must give, and may use the
# files and fabrics that those before it made. They also open the samples of each file format.
SCENES = [
    (0, "info"),
    (0, "info --link roce"),
    (0, "info --model version-1.profile"),
    (1, "info --fault stuck --boot-timeout 1"),
    (2, "info --no-such-flag"),
    (0, "selftest --payload paste --trace first.trace"),
    (0, "selftest --link roce --trace second.trace"),
    (1, "selftest --fault fail:command=CREATE_QP"),
    (0, "selftest --against emu"),
    (1, "diff first.trace second.trace"),
    (0, "replay first.trace"),
    (0, "coverage first.trace"),
    (0, "sim --topology star:4 --pattern incast --bystander --bytes 4096"),
    (1, "sim --topology torus:5 --tables ring --pattern all-to-all --bytes 512KiB --fault drop=0"),
    (1, "fabric check --topology torus:5 --tables ring"),
    (0, "info --model version-2.profile"),
    (0, "decode version-1.trace"),
    (0, "decode paste"),
    (0, "cmd QUERY_ADAPTER"),
    (0, "reg PAOS local_port=1"),
    (0, "fabric up subnet --topology two-switches.topology"),
    (0, "fabric status subnet --format topology"),
    (0, "fabric link subnet left 4 down"),
    (1, "fabric check subnet"),
    (0, "fabric down subnet"),
    (0, "fabric up lan --link roce"),
    (0, "fabric fault lan drop=0.001"),
    (0, "play frame.pcap --fabric lan --node 1"),
    (0, "fabric status lan"),
    (0, "fabric status"),
    (0, "fabric card lan 1 remove"),
    (0, "fabric down lan"),
]


def output_of(*words, status=0, **options):
    done = subprocess.run(words, capture_output=True, text=True, timeout=300, **options)
    if done.returncode != status:
        raise AssertionError(f"{' '.join(map(str, words))} gave {done.returncode}, not {status}:\n"
                             f"{done.stdout[-2000:]}{done.stderr[-4000:]}")
    return done.stdout


def flags_of(wick, *command):
    """From --help, where CLI11 indents each entry by two spaces, and puts more before its text."""
    subject = " ".join(["wick", *command])
    found = {subject: set()}
    section, place = "", 0
    for line in output_of(wick, *command, "--help").splitlines():
        if line.endswith(":") and not line.startswith("   "):
            section = line.strip()
        elif entry := re.match(r" {2,4}(\S+)((?: \S+)*)", line):
            names, details = entry.groups()
            if names.startswith("-"):
                found[subject] |= {word for name in names.split(",")
                                   for word in describe(name, details)}
            elif section == "Positionals:":  # A script depends on its place, not on its name.
                place += 1
                found[subject] |= describe(f"argument-{place}", details)
            elif section == "Subcommands:":
                found[subject].add(names)
                found |= flags_of(wick, *command, names)
    return found


def describe(name, details):
    """Such as --sm=VALUE, --sm=external for one of its choices, and --sm:default=builtin."""
    details = re.split(r" (?:Needs|Excludes):", details)[0]
    words = {f"{name}=VALUE" if details else name}
    if "REQUIRED" in details:
        words.add(f"{name}:required")
    if choices := re.search(r"\{(.*)\}", details):
        words |= {f"{name}={each}" for each in choices[1].split(",")}
    if default := re.search(r"=(\S+)| \[(\S+)\]", details):  # CLI11 2.1's form, and 2.4's.
        words.add(f"{name}:default={default[1] or default[2]}")
    return words


def keys_in(value, path, found):
    """Adds each key, with the type of its value, under the path of its object."""
    if isinstance(value, list):
        for each in value:
            keys_in(each, f"{path}[]", found)
    elif isinstance(value, dict):
        for key, each in value.items():
            kind = {bool: "boolean", int: "number", float: "number", str: "string", list: "list",
                    dict: "object"}.get(type(each))
            found[path] |= {f"{key}:{kind}" if kind else key}
            keys_in(each, f"{path}.{key}", found)


def json_keys_of(wick):
    found = defaultdict(set)
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp")))
        shutil.copytree(TESTS / "samples", folder, dirs_exist_ok=True)
        folder.chmod(0o700)
        shutil.copy(TESTS / "fuzz/inputs/pastes/every-kind", folder / "paste")
        (folder / "frame.pcap").write_bytes(
            struct.pack("<IHHQII4I", 0xa1b2c3d4, 2, 4, 0, 65535, 1, 0, 0, 60, 60) + b"\xff" * 60)
        output_of("c++", TESTS / "release/receiver.cc", "-libverbs", "-o", folder / "receiver")
        there = {"cwd": folder,
                 "env": {"PATH": os.defpath, "WICK_RUNTIME_DIR": str(folder / "runtime")}}

        for status, scene in SCENES:
            words = scene.split()
            if words[:2] == ["fabric", "up"]:
                stack.callback(subprocess.run, [wick, "fabric", "down", words[2]],
                               capture_output=True, timeout=60, **there)
            if words[0] == "play":
                receiver = stack.enter_context(subprocess.Popen(
                    [wick, "run", "--quiet", "--fabric", "lan", "--", "./receiver"],
                    stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                    **there))
                said = receiver.stdout.readline()
                assert said == b"ready\n", said
            command = itertools.islice(words, 2 if words[0] == "fabric" else 1)
            result = json.loads(output_of(wick, *words, "--json", status=status, **there))
            keys_in(result, f"wick {' '.join(command)} --json | $", found)
    return dict(found)
