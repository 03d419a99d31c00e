"""rdma-core's own tests judge the adapter, through Linux's drivers."""

import unittest

from wick_testing import pyverbs_suite
from wick_testing.guest import GuestTest


class InfiniBand(GuestTest):
    STEPS = {"pyverbs": pyverbs_suite.COMMAND, "unload": "modprobe -r mlx5_ib mlx5_core; dmesg"}

    def test_rdma_cores_suite(self):
        pyverbs_suite.check(self, self.results["pyverbs"][1], "ib", "vm")

    def test_the_drivers_then_return_every_page(self):
        self.assertNotRegex(self.output("unload"), "WARNING|Call Trace|BUG|pages counter")
        self.assertNotIn("not taken back", self.log)


class Roce(GuestTest):
    OPTIONS = ["--link", "roce", "--model", "cx7"]
    STEPS = {"pyverbs": pyverbs_suite.COMMAND}

    def test_rdma_cores_suite(self):
        pyverbs_suite.check(self, self.results["pyverbs"][1], "roce", "vm")


if __name__ == "__main__":
    unittest.main()
