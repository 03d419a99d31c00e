"""`wick sim`: its patterns, faults and refusals."""

import os
import unittest

from wick_testing.sim import MIB, SimTest

PATTERNS = ("incast", "permutation", "all-to-all", "ring-allreduce", "doubling-allreduce",
            "tree-allreduce")
DUMP = """
Switch 4 "S-1" # "leaf"
[1] "H-1"[1] # 4xHDR
[2] "H-2"[1] # 4xHDR
[3] "H-3"[2] # 1xHDR
Ca 1 "H-1" # "Mellanox Technologies Aggregation Node"
Ca 1 "H-4" # "unplugged"
Ca 1 "H-2" # "fast"
Ca 2 "H-3" # "slow"
"""


class Patterns(SimTest):
    def test_each_finishes_with_its_data_verified_on_each_link(self):
        flows = dict(zip(PATTERNS, (5, 6, 30, 6, 6, 6)))
        for link in ("ib", "roce"):
            for pattern in PATTERNS[:None if link == "ib" else -1]:
                with self.subTest(link=link, pattern=pattern):
                    run = self.sim("leaf-spine:2,2,3", pattern, "--link", link, "--bytes", 40008)
                    self.assertEqual((run["flows"], run["finished_flows"], run["lost_packets"]),
                                     (flows[pattern], flows[pattern], 0))
                    self.assertGreaterEqual(run["verified_bytes"], 40008 * flows[pattern])

    def test_an_incast_takes_as_long_as_its_bottleneck(self):
        run = self.sim("star:5:4xEDR", "incast", "--bytes", 5 * MIB)
        self.assertAlmostEqual(run["seconds"] / (4 * 5 * MIB * 8 / 100e9), 1.01, delta=0.01)
        self.assertAlmostEqual(run["gbps"] * run["seconds"], 4 * 5 * MIB * 8e-9)
        self.assertEqual(run["completion_seconds"]["most"], run["seconds"])
        self.assertEqual(run["hottest_links"][0]["link"], "switch1[1] -> node1[1]")

    def test_a_vector_may_be_shorter_than_the_ring(self):
        self.assertEqual(self.sim("star:7", "ring-allreduce", "--bytes", 16)["verified_bytes"], 192)

    def test_no_generated_topology_deadlocks(self):
        for topology in ("torus:7", "torus:5x3", "hypercube:3", "dragonfly:3,1,1"):
            for routing in ("static", "adaptive"):
                with self.subTest(topology=topology, routing=routing):
                    run = self.sim(topology, "all-to-all", "--routing", routing, "--bytes", 1 << 17)
                    self.assertEqual(run["lost_packets"], 0)

    def test_only_a_dumps_real_hosts_take_part_at_their_own_rates(self):
        run = self.sim(self.write("dump", DUMP), "incast")
        self.assertEqual((run["hosts"], run["hottest_links"][0]["link"]), (2, "slow[2] -> leaf[3]"))
        self.assertAlmostEqual(run["gbps"], 49, delta=1)

    def test_a_seed_repeats_a_run(self):
        runs = [self.sim("fat-tree:16", "permutation", "--routing", "adaptive", "--congestion",
                         "on", "--fault", "drop=0.01", "--bytes", 1 << 17, "--seed", seed)
                for seed in (5, 5, 6)]
        self.assertEqual(runs[0], runs[1])
        self.assertNotEqual(runs[0]["packet_hops"], runs[2]["packet_hops"])

    def test_progress_shows_only_on_a_terminal(self):
        words = ("sim", "--topology", "star:3", "--pattern", "incast")
        self.assertEqual(self.wick(*words).err, "")
        near, far = os.openpty()
        self.addCleanup(os.close, near)
        self.addCleanup(os.close, far)
        self.start("sh", "-c", '"$@" 2>&0', "-", "wick", *words, stdin=far).finish()
        self.assertIn(b"1 of 3 hosts are up", os.read(near, 4096))


class Faults(SimTest):
    def test_lost_packets_are_counted_and_sent_again(self):
        run = self.sim("star:4", "all-to-all", "--fault", "drop=0.02,corrupt=0.01")
        self.assertEqual(run["lost_packets"], sum(run["faults"].values()))
        self.assertGreater(run["retransmitted_packets"], 0)

    def test_without_pfc_an_incast_loses_packets(self):
        words = ("star:9", "incast", "--link", "roce", "--bytes", 4 * MIB)
        self.assertEqual(self.sim(*words)["lost_packets"], 0)
        self.assertGreater(self.sim(*words, "--pfc", "off")["lost_packets"], 0)

    def test_adaptive_routing_need_not_wait_for_the_manager(self):
        words = ("leaf-spine:2,2,4", "all-to-all", "--cut", "leaf1:5@0s")
        self.assertGreater(self.sim(*words)["seconds"], 10e-3)
        self.assertLess(self.sim(*words, "--routing", "adaptive")["seconds"], 1e-3)

    def test_a_flow_that_cannot_finish_is_named(self):
        run = self.sim("star:3", "incast", "--cut", "node3:1@10us", status=1)
        self.assertIn("the flow from node3 to node1 failed", run["error"])
        self.assertEqual(run["finished_flows"], 1)


class Refusals(SimTest):
    def test_wrong_usage_is_refused_with_its_cause(self):
        for cause, *words in (
                ("2 to 8192 hosts", "star:1", "incast"),
                ("2 to 8192 hosts", "fat-tree:9000", "incast"),
                ("GiB of memory", "fat-tree:1024", "all-to-all", "--bytes", "1GiB"),
                ("the limit is 256 GiB", "fat-tree:1024", "permutation", "--bytes", "1GiB"),
                ("from 1 to 1 GiB", "star:2", "incast", "--bytes", 0),
                ("--bytes", "star:2", "incast", "--bytes", "lots"),
                ("multiple of 8", "star:2", "ring-allreduce", "--bytes", 12),
                ("needs --link ib", "star:2", "tree-allreduce", "--link", "roce"),
                ("needs --link roce", "star:2", "incast", "--pfc", "off"),
                ("too few for 3 senders", "star:3", "incast", "--senders", 3),
                ("and a bystander", "star:2", "incast", "--bystander"),
                ("need --pattern incast", "star:3", "permutation", "--bystander"),
                ("NODE:PORT@TIME", "star:2", "incast", "--cut", "switch1:1"),
                ("torus:4x0", "torus:4x0", "incast"),
                ("would overwrite", self.write("dump", DUMP), "incast", "--report", "dump")):
            with self.subTest(words=words):
                self.assertIn(cause, self.sim(*words, status=2)["error"])

    def test_what_would_fail_at_the_end_fails_at_the_start(self):
        for cause, *words in (("cannot write", "--report", "absent/page.html"),
                              ("Is a directory", "--report", "."),
                              ("no node 'leaf9'", "--cut", "leaf9:1@1s")):
            run = self.sim("star:2", "incast", *words, status=1)
            self.assertIn(cause, run["error"])
            self.assertNotIn("seconds", run)


if __name__ == "__main__":
    unittest.main()
