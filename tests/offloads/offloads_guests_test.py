"""Our driver's offloads behind the real vfio-pci, and behind Linux's own DevX."""

import unittest

from offloads_test import ON_ANY_DEVICE
from wick_testing.guest import GuestTest


class OnMlx5(GuestTest):
    OPTIONS = ["--bind", "mlx5"]
    STEPS = {"offloads": f"offload_tests '{ON_ANY_DEVICE}'", "log": "dmesg"}

    def test_they_pass(self):
        self.expect("offloads", "PASSED")
        self.assertNotRegex(self.output("log"), "WARNING|Call Trace|BUG")


class OnVfio(OnMlx5):
    OPTIONS = ["--bind", "vfio"]
    STEPS = {**OnMlx5.STEPS, "offloads": f"offload_tests '{ON_ANY_DEVICE}:Pipelining.*'"}


if __name__ == "__main__":
    unittest.main()
