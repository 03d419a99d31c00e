"""Fails if a test skipped that expected-skips.tsv does not list, or skipped for another reason.

usage: check_skips.py JUNIT_FILE, as `ctest --output-junit` writes it with whole outputs.
"""

import csv
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

from wick_testing.unittest_output import outcomes, verdict

EXPECTED = Path(__file__).with_name("expected-skips.tsv")
UNREADABLE = "its skips cannot be read; was it run with -v, and its whole output kept?"


def skips_of_unittest(file: str, output: str) -> Iterator[tuple[str, str]]:
    """CTest takes a file of unittest cases for one test, which passes however many of them skip."""
    if "part of the test output was removed" in output:
        yield file, UNREADABLE
    elif "skipped=" in verdict(output):
        skips = [(f"{file}.{case.rpartition('.')[2]}", reason)
                 for case, reason in outcomes(output).items()
                 if reason is not None and case.startswith("__main__.")]
        yield from skips or [(file, UNREADABLE)]


def skips_in(report: ElementTree.Element) -> Iterator[tuple[str, str]]:
    """Gives each test that skipped, with its reason."""
    for case in report.iter("testcase"):
        name, output = case.attrib["name"], case.findtext("system-out", "")
        if case.attrib["status"] in ("notrun", "disabled"):
            said = re.search(r"Skipped\n(.+)", output)
            yield name, said[1] if said else case.attrib["status"]
        else:
            yield from skips_of_unittest(name, output)


def main(report: str) -> int:
    with EXPECTED.open() as table:
        expected = list(csv.DictReader(table, delimiter="\t", quoting=csv.QUOTE_NONE))
    status = 0
    for test, reason in skips_in(ElementTree.parse(report).getroot()):
        if any(row["test"] == test and reason.startswith(row["reason"]) for row in expected):
            print(f"Skipped, as expected: {test}: {reason}")
        else:
            print(f"Skipped, and not in {EXPECTED.name}: {test}: {reason}", file=sys.stderr)
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]) if len(sys.argv) == 2 else __doc__)
