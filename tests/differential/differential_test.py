"""Random programs do the same under `wick run` as on Linux's drivers."""

import os
import unittest

from differential import Outcome, Tester, read_known

# Each seed listed by number reaches a case that the first 150 miss.
SEEDS = [*range(int(os.environ.get("WICK_DIFFERENTIAL_SEEDS", 150))),
         157, 336, 361, 366, 413, 539, 801, 1313, 1324, 1475, 1782]

# Each of these takes about twenty seconds, since it waits for time-outs and for late events.
CUTTING_SEEDS = range(int(os.environ.get("WICK_DIFFERENTIAL_CUTS", 5)))


class Comparison(unittest.TestCase):
    def first_difference(self, ours, linuxs):
        blanks = [each for each in read_known() if each.effect == "blank"]
        return Outcome(dict(enumerate(ours)), dict(enumerate(linuxs)), blanks).first

    def test_it_finds_the_first_call_that_differs(self):
        calls = ["alloc_pd -> ok", "reg_mr pd0 -> EINVAL", "create_cq -> ok"]
        self.assertIsNone(self.first_difference(calls, calls))
        self.assertEqual(self.first_difference(calls, [calls[0], "reg_mr pd0 -> EFAULT"]), 1)
        self.assertEqual(self.first_difference(calls, calls[:2]), 2)

    def test_a_known_difference_excuses_only_its_own_call(self):
        self.assertIsNone(self.first_difference(["create_wq -> EOPNOTSUPP"],
                                                ["create_wq -> EINVAL"]))
        self.assertEqual(self.first_difference(["create_cq -> EOPNOTSUPP"],
                                               ["create_cq -> EINVAL"]), 0)


class Seeds(unittest.TestCase):
    def check(self, link):
        with Tester(link) as tester:
            for seed in SEEDS:
                difference = tester.check(seed)
                self.assertIsNone(difference, f"\nSeed {seed} differs:\n{difference}")
        self.assertGreater(tester.calls.total(), 20 * len(SEEDS))

    def test_on_infiniband(self):
        self.check("ib")

    def test_on_roce(self):
        self.check("roce")


class Cuts(unittest.TestCase):
    def check(self, link, *changes):
        with Tester(link, cuts_links=True) as tester:
            for seed in CUTTING_SEEDS:
                difference = tester.check(seed)
                self.assertIsNone(difference, f"\nSeed {seed} differs:\n{difference}")
        for name in ("link_cut", "link_mend", "link_resolve", "link_write", *changes):
            self.assertGreater(tester.calls[name], 0, name)

    def test_on_infiniband(self):
        self.check("ib")

    def test_on_roce(self):
        self.check("roce", "interface_down", "interface_up")


if __name__ == "__main__":
    unittest.main()
