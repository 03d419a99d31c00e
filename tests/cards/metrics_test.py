"""wick fabric status --format prometheus, as promtool and perfquery judge it."""

import subprocess
import unittest

from wick_testing.cards import CardTest
from wick_testing.fabric import SubnetTest

# A metric, its counter, and the bytes in that counter's unit.
COUNTERS = [("transmit_bytes_total", "PortXmitData", 4), ("receive_bytes_total", "PortRcvData", 4),
            ("transmit_packets_total", "PortXmitPkts", 1),
            ("receive_packets_total", "PortRcvPkts", 1)]
ERRORS = [("symbol_errors_total", "SymbolErrorCounter"), ("receive_errors_total", "PortRcvErrors"),
          ("link_downs_total", "LinkDownedCounter"),
          ("transmit_discards_total", "PortXmitDiscards")]


class Metrics(CardTest, SubnetTest):
    def test_promtool_accepts_each_kind_of_fabric(self):
        self.up("fat-tree:16")
        self.wick("fabric", "up", "ethernet", "--link", "roce", "--ports", 2)
        self.wick("run", "--fabric", "ethernet", "--bond", "--", "ibv_devinfo")
        text = self.wick("fabric", "status", "--format", "prometheus").out
        self.assertIn('_up{fabric="ethernet",node="node1",kind="adapter",port="2"} 1', text)
        done = subprocess.run(["promtool", "check", "metrics"], input=text, text=True,
                              capture_output=True, timeout=60)
        self.assertEqual((done.returncode, done.stdout + done.stderr), (0, ""))

    def test_every_ports_counters_are_perfquerys(self):
        self.up("fat-tree:16")
        for state in ("down", "up"):
            self.link(3, 1, state)
        self.link(1, 1, "--ber", "1e-7", "--fec", "off")
        for job in self.perftest("ib_write_bw -n 500"):
            job.finish()
        # The queries are traffic too, so a counter lies between a reading before and one after.
        before, traffic, errors, after = (self.metrics(), self.counters(), self.counters(""),
                                          self.metrics())
        self.assertEqual(set(traffic), {(node, str(port)) for _, node, port in after})
        for (node, port), counted in traffic.items():
            for name, counter, unit in COUNTERS:
                key = name, node, int(port)
                self.assertLessEqual(before[key] // unit, int(counted[counter]), key)
                self.assertLessEqual(int(counted[counter]), after[key] // unit, key)
            for name, counter in ERRORS:
                self.assertEqual(after[name, node, int(port)], int(errors[node, port][counter]))
        self.assertGreater(sum(int(each["SymbolErrorCounter"]) for each in errors.values()), 0)


if __name__ == "__main__":
    unittest.main()
