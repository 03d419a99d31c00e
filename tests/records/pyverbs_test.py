"""rdma-core's own tests, unmodified, under wick run."""

import sys
import unittest
from pathlib import Path

sys.path += [str(Path(__file__).parents[1] / folder) for folder in ("interop", "shim", "support")]
import pyverbs_suite  # noqa: E402
from guest import unpack_suite  # noqa: E402
from harness import ShimTest  # noqa: E402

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
