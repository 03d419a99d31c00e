"""Debian's dpdk-testpmd on Linux's mlx5_ib in a guest, fed by another under `wick run`."""

import unittest

from flow_rules import FlowRulesTest
from testpmd import command_line
from wick_testing.fabric import FabricGuestTest

# The kernel's own multicast frames would come back to testpmd, and be counted.
QUIET_KERNEL = 'echo 1 >/proc/sys/net/ipv6/conf/all/disable_ipv6; exec "$@"'


class Guest(FlowRulesTest, FabricGuestTest):
    def dpdk_in_guest(self):
        self.environment["XDG_CACHE_HOME"] = str(self.prefix / "cache")
        return self.start_testpmd(
            ["wick", "vm", "--kernel", self.prefix / "kernel", "--link", "roce", "--fabric", "test",
             "--node", 1, "--", "sh", "-ec", QUIET_KERNEL, "-", *command_line([0], "", "")],
            seconds=400)

    def test_a_capture_shows_what_each_rule_did(self):
        self.start_fabric()
        forwarder = self.dpdk_in_guest()
        self.expect_rules_to_act(forwarder)
        self.assertEqual(forwarder.quit(), [])
        self.expect_capture()

    def test_it_receives_with_the_drivers_defaults(self):
        receiver = self.dpdk_in_guest()
        self.assertIn("Vector", receiver.ask("show rxq info 0 0"))
        sender = self.dpdk_on(2)
        self.stream(sender, receiver, 50_000)
        self.expect_healthy_end(sender)
        self.assertEqual(receiver.quit(), [])


if __name__ == "__main__":
    unittest.main()
