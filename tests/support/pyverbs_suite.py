"""Holds a run of rdma-core's own tests to pyverbs-skips.txt."""

import re
import subprocess
from fnmatch import fnmatchcase
from pathlib import Path

from unittest_output import outcomes, verdict

COMMAND = "/usr/bin/python3 -B tests/run_tests.py --dev mlx5_0 -v"
SKIPS = Path(__file__).with_name("pyverbs-skips.txt")
RELEASES, LINKS, WAYS = {"44", "56"}, {"ib", "roce"}, {"run", "vm"}
OPTIONAL = "maybe"


def release():
    version = subprocess.check_output(["dpkg-query", "-Wf", "${Version}", "python3-pyverbs"])
    return version.decode().split(".")[0]


def listed(*circumstances):
    """Gives the patterns of the tests that may skip, and of those among them that must."""
    may, must = [], []
    for line in SKIPS.read_text().splitlines():
        pattern, *words = line.partition("#")[0].split() or [None]
        assert set(words) <= RELEASES | LINKS | WAYS | {OPTIONAL}, f"unknown word in '{line}'"
        named = [kind & set(words) for kind in (RELEASES, LINKS, WAYS)]
        if pattern and all(not some or some & set(circumstances) for some in named):
            may.append(pattern)
            if OPTIONAL not in words:
                must.append(pattern)
    return may, must


def short_name(case):
    """Of "tests.test_cq.CQTest.test_resize_cq", it is "cq.CQTest.resize_cq"."""
    return ".".join(part.removeprefix("test_") for part in case.split(".")[1:])


def check(test, output, link, way):
    """Fails if a test failed, or if the skips are not those listed. Gives how many passed."""
    version = release()
    test.assertIn(version, RELEASES, f"{SKIPS.name} does not know this release of rdma-core")
    failures = re.findall(r"(?ms)^(?:ERROR|FAIL): .*?\n\n", output)
    test.assertRegex(verdict(output), "^OK", "".join(failures) or output[-4000:])
    reasons = {short_name(case): reason for case, reason in outcomes(output).items()}
    test.assertIn(f"\nRan {len(reasons)} tests ", output)
    may, must = listed(version, link, way)
    wrong = [f"{name} skipped: {reason}" for name, reason in reasons.items()
             if reason is not None and not any(fnmatchcase(name, each) for each in may)]
    wrong += [f"{name} no longer skips" for name, reason in reasons.items()
              if reason is None and any(fnmatchcase(name, each) for each in must)]
    passed = list(reasons.values()).count(None)
    print(f"rdma-core {version}, {link}, wick {way}: {passed} of {len(reasons)} passed")
    if wrong:
        test.fail("\n".join([f"against {SKIPS.name}, for {version} {link} {way}:", *wrong]))
    return passed
