"""Two machines, one under VFIO and one on DevX, with a standard switch and a router between."""

import re
import unittest

from wick_testing.fabric import FabricGuestTest

ROUTER = "198.18.255.1"


class TwoMachines(FabricGuestTest):
    def selftests(self, binds, options):
        """Gives what the two print. `options` has the self-test's flags for each --bind."""
        ends = ("--listen ./meeting", "--connect ./meeting --payload /bin/sh")
        guests = [self.guest(node, f"wick selftest --json {end} {options[bind]}", "--bind", bind,
                             "--link", "roce")
                  for node, bind, end in zip((1, 2), binds, ends)]
        return "".join(guest.finish(seconds=400).out for guest in guests)

    def expect_pass(self, output):
        crcs = re.findall(r'"crc32": "(\w+)"', output)
        self.assertEqual((len(crcs), len(set(crcs)), output.count('"device": "devx:')), (2, 1, 1))

    def test_across_a_switch_with_a_standard_mtu(self):
        self.wick("fabric", "up", "test", "--link", "roce", "--switch-mtu", "1500")
        self.expect_pass(self.selftests(("vfio", "mlx5"),
                                        {"vfio": "--mtu 1500", "mlx5": "--mtu 1500"}))

    def test_across_a_router(self):
        self.wick("fabric", "up", "test", "--link", "roce", "--router")
        self.expect_pass(self.selftests(("mlx5", "vfio"),
                                        {"vfio": f"--gateway {ROUTER}", "mlx5": ""}))


if __name__ == "__main__":
    unittest.main()
