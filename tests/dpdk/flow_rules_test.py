"""Rules of dpdk-testpmd that jump, match VXLAN, rewrite and drop, under `wick run`."""

import unittest

from flow_rules import FlowRulesTest


class Rules(FlowRulesTest):
    def test_a_capture_shows_what_each_rule_did(self):
        self.start_fabric()
        forwarder = self.dpdk_on(1)
        self.expect_rules_to_act(forwarder)
        self.expect_healthy_end(forwarder)
        self.expect_capture()


if __name__ == "__main__":
    unittest.main()
