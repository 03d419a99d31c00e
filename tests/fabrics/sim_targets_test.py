"""What `wick sim` shows of routing and reduction, at full size and on OpenSM's tables."""

import unittest

from wick_testing.opensm import dump_tables
from wick_testing.sim import MIB, SimTest
from wick_testing.workbench import TESTS


class FullSize(SimTest):
    def test_adaptive_routing_brings_a_permutation_near_the_line_rate(self):
        for link, seed in (("ib", 1), ("ib", 2), ("roce", 3)):
            with self.subTest(link=link, seed=seed):
                static, adaptive = (self.sim("fat-tree:128", "permutation", "--routing", routing,
                                             "--link", link, "--seed", seed)
                                    for routing in ("static", "adaptive"))
                all_lines = 128 * adaptive["line_gbps"]
                self.assertGreater(adaptive["gbps"], 0.85 * all_lines)
                self.assertLess(static["gbps"], 0.6 * all_lines)
                self.assertEqual((adaptive["verified_bytes"], adaptive["retransmitted_packets"]),
                                 (128 * MIB, 0))

    def test_the_switches_reduce_sooner_than_the_hosts(self):
        tree, doubling = (self.sim("fat-tree:128", pattern, "--bytes", 8)["seconds"]
                          for pattern in ("tree-allreduce", "doubling-allreduce"))
        self.assertLess(tree, 0.6 * doubling)

    def test_data_crosses_routers(self):
        path = self.write("routed", (TESTS / "routing/three-subnets.topology").read_text())
        self.assertEqual(self.sim(path, "all-to-all", "--congestion", "on")["lost_packets"], 0)
        self.assertIn("crosses no router", self.sim(path, "tree-allreduce", status=1)["error"])
        self.assertIn("has routers", self.sim(path, "incast", "--link", "roce", status=2)["error"])


class OpenSmsTables(SimTest):
    def load(self, topology, engine, *options, status=0):
        if not (self.folder / engine).exists():
            dump_tables(topology, engine, self.folder / engine)
        return self.sim(topology, "all-to-all", "--bytes", MIB // 2, "--tables", engine, *options,
                        status=status)

    def test_a_ring_deadlocks_in_the_loop_that_the_check_finds(self):
        run = self.load("torus:6", "minhop", status=1)
        self.assertCountEqual([each["node"] for each in run["deadlock"]],
                              [f"switch{n}" for n in range(1, 7)])
        self.assertEqual(len({each["port"] for each in run["deadlock"]}), 1)
        self.assertRegex(run["error"], r"deadlock.*(switch\d\[\d\] -> ){6}")
        self.assertTrue(self.json("fabric", "check", "--topology", "torus:6", "--tables", "minhop",
                                  status=1)["credit_loop"])
        self.assertIn("minhop", self.sim("torus:7", "incast", "--tables", "minhop",
                                         status=1)["error"])

    def test_a_torus_does_not_with_either_routing(self):
        for routing in ("static", "adaptive"):
            run = self.load("torus:6x5", "torus-2QoS", "--routing", routing)
            self.assertEqual((run["finished_flows"], run["lost_packets"]), (30 * 29, 0))


if __name__ == "__main__":
    unittest.main()
