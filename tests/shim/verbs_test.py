"""Runs the tests that are written against libibverbs and librdmacm, on both links."""

import unittest

from wick_testing.shim import ShimTest


class Verbs(ShimTest):
    def run_on(self, link):
        job = self.start("wick", "run", "--node", "1,2", "--link", link, "--expect-traffic", "--",
                         "verbs_tests").finish(seconds=400)
        self.assertRegex(job.out, r"PASSED  \] \d\d tests")
        self.assertRegex(job.err, r"wick: 3 processes opened the device; .* page faults")

    def test_on_infiniband(self):
        self.run_on("ib")

    def test_on_roce(self):
        self.run_on("roce")


if __name__ == "__main__":
    unittest.main()
