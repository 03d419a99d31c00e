"""Reads what a verbose run of Python's unittest printed."""

import re


def outcomes(output: str) -> dict[str, str | None]:
    """For each case, by its dotted name: the reason for which it or a subtest skipped, or None."""
    # A docstring, or what the case prints, may stand between its name and its outcome.
    parts = re.split(r"(?m)^ *\w+ \((\w+(?:\.\w+)+)\)", output)
    found: dict[str, str | None] = {}
    for case, text in zip(parts[1::2], parts[2::2]):
        skip = re.search(r"(?m)(?:^| )skipped ['\"](.*)['\"]$", text)
        found[case] = skip[1] if skip else found.get(case)
    return found


def verdict(output: str) -> str:
    """The last line of the last run, as in "OK (skipped=2)". Empty if it is no such output."""
    lines = re.findall(r"(?m)^Ran \d+ tests? in .*\n\n((?:OK|FAILED).*)", output)
    return lines[-1] if lines else ""
