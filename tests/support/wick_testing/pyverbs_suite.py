"""Holds a run of rdma-core's own tests to pyverbs-skips.txt."""

import re
import subprocess
from fnmatch import fnmatchcase
from pathlib import Path

from wick_testing.unittest_output import outcomes, verdict

COMMAND = ("env MLX5_CRYPTO_TEST_INFO=tests/pyverbs-crypto.json "
           "/usr/bin/python3 -B tests/run_tests.py --dev mlx5_0 -v")
SKIPS = Path(__file__).parents[1] / "pyverbs-skips.txt"
RELEASES, LINKS, WAYS = {"44", "56"}, {"ib", "roce"}, {"run", "vm"}
OPTIONAL, FAILING = "maybe", "fails"


def release():
    version = subprocess.check_output(["dpkg-query", "-Wf", "${Version}", "python3-pyverbs"])
    return version.decode().split(".")[0]


def listed(*circumstances):
    """Gives the patterns of the tests that may skip, and of those among them that must.

    Then come the names of those that fail."""
    may, must, failing = [], [], set()
    for line in SKIPS.read_text().splitlines():
        pattern, *words = line.partition("#")[0].split() or [None]
        known = RELEASES | LINKS | WAYS | {OPTIONAL, FAILING}
        assert set(words) <= known, f"unknown word in '{line}'"
        named = [kind & set(words) for kind in (RELEASES, LINKS, WAYS)]
        if not pattern or any(some and not some & set(circumstances) for some in named):
            continue
        if FAILING in words:
            failing.add(pattern)
            continue
        may.append(pattern)
        if OPTIONAL not in words:
            must.append(pattern)
    return may, must, failing


def short_name(case):
    """Of "tests.test_cq.CQTest.test_resize_cq", it is "cq.CQTest.resize_cq"."""
    return ".".join(part.removeprefix("test_") for part in case.split(".")[1:])


def check(test, output, link, way):
    """Fails if the failures and skips are not those listed. Gives how many passed."""
    version = release()
    test.assertIn(version, RELEASES, f"{SKIPS.name} does not know this release of rdma-core")
    may, must, failing = listed(version, link, way)
    failures = re.findall(r"(?ms)^((?:ERROR|FAIL): \w+ \(([\w.]+)\).*?\n\n)", output)
    test.assertEqual({short_name(case) for _, case in failures}, failing,
                     "".join(text for text, _ in failures))
    test.assertRegex(verdict(output), "^FAILED" if failing else "^OK", output[-4000:])
    reasons = {short_name(case): reason for case, reason in outcomes(output).items()}
    test.assertIn(f"\nRan {len(reasons)} tests ", output)
    reasons = {name: reason for name, reason in reasons.items() if name not in failing}
    wrong = [f"{name} skipped: {reason}" for name, reason in reasons.items()
             if reason is not None and not any(fnmatchcase(name, each) for each in may)]
    wrong += [f"{name} no longer skips" for name, reason in reasons.items()
              if reason is None and any(fnmatchcase(name, each) for each in must)]
    passed = list(reasons.values()).count(None)
    print(f"rdma-core {version}, {link}, wick {way}: {passed} passed")
    if wrong:
        test.fail("\n".join([f"against {SKIPS.name}, for {version} {link} {way}:", *wrong]))
    return passed
