"""Drives traffic through a fabric's cards, and reads what each port has counted."""

import re

from wick_testing.shim import ShimTest, wait_for

LAG_TESTS = "/usr/bin/python3 -B tests/run_tests.py --dev mlx5_bond_0 -k test_mlx5_lag_affinity"


class CardTest(ShimTest):
    def link(self, node, port, *change):
        self.wick("fabric", "link", "test", node, port, *change)

    def metrics(self):
        """The ports' Prometheus metrics, keyed by (name, node, port)."""
        text = self.wick("fabric", "status", "test", "--format", "prometheus").out
        rows = re.findall(r'(?m)^wick_port_(\w+)\{.*node="(.*?)".*port="(\d+)"\} (\S+)$', text)
        return {(name, node, int(port)): float(value) for name, node, port, value in rows}

    def sent(self, node, port):
        return self.metrics().get(("transmit_bytes_total", f"node{node}", port), 0)

    def wait_for_traffic(self, job, node, port, seconds=20):
        def carried():
            metrics = self.metrics()
            return sum(metrics.get((f"{way}_bytes_total", f"node{node}", port), 0)
                       for way in ("transmit", "receive"))

        before = carried()
        wait_for(lambda: job.process.poll() is not None and job.finish("more traffic") or
                 carried() > before + (1 << 20), f"traffic on port {port}", seconds)

    def cut_each_port_in_turn(self, job, node):
        """While each port is cut, the job's traffic must go on by the other."""
        for port in (1, 2):
            self.link(node, port, "down")
            self.wait_for_traffic(job, node, 3 - port)
            self.link(node, port, "up")
