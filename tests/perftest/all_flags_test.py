"""Each flag with each program that has it works under `wick run`, or else fails in a guest too."""

import unittest
from concurrent.futures import ThreadPoolExecutor

from flags import LINKS, cases, fails_on_linux, outcomes
from wick_testing.guest import IPOIB


def check(link):
    """Gives what is wrong."""
    tries = list(dict.fromkeys((each, words) for words, programs in cases() for each in programs))
    listed = [each for each in tries if fails_on_linux(*each)]
    ours = outcomes("run", link, [each for each in tries if each not in listed])
    linuxs = outcomes("vm", link, listed, IPOIB if link == "ib" else "")
    print(f"{link}: {len(ours)} tries under wick run, and {len(linuxs)} in a guest")
    return ([f"{link}, {each}: {outcome}" for each, outcome in ours.items() if outcome != "ok"]
            + [f"{link}, {each} is listed, but works in a guest"
               for each, outcome in linuxs.items() if outcome == "ok"])


class AllFlags(unittest.TestCase):
    def test_on_both_links(self):
        with ThreadPoolExecutor() as threads:
            wrong = sum(threads.map(check, LINKS), [])
        self.assertFalse(wrong, "\n".join(wrong))


if __name__ == "__main__":
    unittest.main()
