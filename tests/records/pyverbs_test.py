"""rdma-core's own tests, unmodified, under wick run."""

import unittest

from wick_testing import pyverbs_suite
from wick_testing.guest import unpack_suite
from wick_testing.shim import ShimTest

# So that a longer list of skips cannot hide a loss. By rdma-core's release.
LEAST_PASSED = {"44": {"ib": 170, "roce": 190}, "56": {"ib": 180, "roce": 203}}


class Suite(ShimTest):
    def run_suite(self, link, *prefix):
        unpack_suite(self.folder / "tests")
        job = self.start("wick", "run", "--link", link, "--expect-traffic", "--", *prefix,
                         *pyverbs_suite.COMMAND.split()).finish(None, seconds=700)
        passed = pyverbs_suite.check(self, job.err, link, "run")
        self.assertGreaterEqual(passed, LEAST_PASSED[pyverbs_suite.release()][link])

    def test_on_infiniband(self):
        self.run_suite("ib")

    def test_on_roce(self):
        # The tests of raw packets skip unless they see user id 0.
        self.run_suite("roce", "unshare", "-r")


if __name__ == "__main__":
    unittest.main()
