"""rdma-core's own tests, unmodified, under wick run."""

import unittest
from pathlib import Path

from wick_testing import pyverbs_suite
from wick_testing.guest import unpack_suite
from wick_testing.shim import ShimTest
from wick_testing.unittest_output import outcomes

# So that a longer list of skips cannot hide a loss. By rdma-core's release.
LEAST_PASSED = {"44": {"ib": 187, "roce": 219}, "56": {"ib": 199, "roce": 251}}
LATER_PROFILE = """wick_profile = 2
crypto.wrapped_import_method = 4
general.multi_path_rc_rdma = 1
general.dp_ordering_ooo_all_rc = 1
"""


class Suite(ShimTest):
    def run_suite(self, link, *prefix):
        self.addCleanup(Path("/tmp/dump.txt").unlink, missing_ok=True)  # The suite leaves it.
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

    def test_with_wrapped_keys_and_out_of_order_receives(self):
        unpack_suite(self.folder / "tests")
        (self.folder / "later.profile").write_text(LATER_PROFILE)
        job = self.wick("run", "--model", "./later.profile", "--", *pyverbs_suite.COMMAND.split(),
                        "-k", "test_mlx5_crypto", "-k", "test_mlx5_ooo_qp")
        results = outcomes(job.err)
        print(f"wrapped and out of order: {list(results.values()).count(None)} passed")
        self.assertTrue(any("wrapped_dek" in name for name in results), job.err)
        for name, reason in results.items():
            self.assertEqual(reason is not None, "plaintext" in name, f"{name}: {reason}")


if __name__ == "__main__":
    unittest.main()
