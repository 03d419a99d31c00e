"""Raw-packet QPs, flows and RSS under `wick run`, and the cost of the trading path beside them."""

import time
import unittest

from trading import FRAMES_IN_BATCH, measure_costs, measure_tcp_costs  # In bench/.
from wick_testing.captures import pcap
from wick_testing.guest import suite_results, unpack_suite
from wick_testing.shim import BUILD, ShimTest, wait_for

MAC = "00:02:c9:00:00:{:02x}"


class RawPackets(ShimTest):
    def test_rdma_cores_flows_and_rss(self):
        unpack_suite(self.folder / "tests")
        job = self.wick("run", "--link", "roce", "--expect-traffic", "--", "unshare", "-r",
                        "/usr/bin/python3", "-B", "tests/run_tests.py", "--dev", "mlx5_0",
                        "-k", "tests.test_flow.", "-k", "tests.test_rss_traffic.")
        self.assertEqual(suite_results(job.err), {"passed": 6})

    def start_perftest(self, node, command):
        macs = f"-B {MAC.format(node)} -E {MAC.format(3 - node)}"
        job = self.on_node(node, f"stdbuf -oL {command} -F {macs}", "--link", "roce",
                           "--expect-traffic")
        wait_for(lambda: "#bytes" in job.out or job.process.poll() is not None, command)
        return job

    def perftest(self, command):
        server = self.start_perftest(1, f"{command} --server")
        client = self.start_perftest(2, f"{command} --client").finish()
        return server.finish().out, client.out

    def test_bandwidth(self):
        for output in self.perftest("raw_ethernet_bw -n 500"):
            self.assertRegex(output, r"(?m)^ \d+ +500 ")

    def test_latency(self):
        for output in self.perftest("raw_ethernet_lat"):
            self.assertRegex(output, r"(?m)^ \d+ +1000 ")

    def test_a_capture_plays_into_a_verbs_program(self):
        frame = bytes.fromhex((MAC.format(1) + MAC.format(2)).replace(":", "")) + bytes(48)
        (self.folder / "cut").write_bytes(pcap([frame] * 501)[:-1])
        play = ("play", "cut", "--fabric", "test")
        self.assertIn("is not up", self.wick(*play, status=1).err)
        for pace in ("captured", "full"):
            server = self.start_perftest(1, "raw_ethernet_bw -n 500 --server")
            self.assertIn("nothing on node 2", self.wick(*play, "--node", 2, status=1).err)
            player = self.wick(*play, "--pace", pace, status=1)
            self.assertIn("500 frames played", player.out)
            self.assertIn("frame 501: truncated", player.err)
            self.assertRegex(server.finish().out, r"(?m)^ \d+ +500 ")

    def test_a_played_capture_meets_the_fabrics_faults_and_capture(self):
        frame = bytes.fromhex((MAC.format(1) + MAC.format(2)).replace(":", "")) + b"played" * 8
        (self.folder / "half").write_bytes(pcap([frame] * 250))
        self.wick("fabric", "up", "test", "--link", "roce", "--pcap", "wire.pcap")
        server = self.start_perftest(1, "raw_ethernet_bw -n 500 --server")
        self.wick("fabric", "fault", "test", "duplicate=1")
        self.wick("play", "half", "--fabric", "test")
        self.assertRegex(server.finish().out, r"(?m)^ \d+ +500 ")
        self.wick("fabric", "down", "test")
        self.assertEqual((self.folder / "wire.pcap").read_bytes().count(frame), 250)

    def test_a_rate_limit_limits(self):
        server = self.start_perftest(1, "raw_ethernet_bw -s 1000 -n 2000 --server")
        start = time.monotonic()
        self.start_perftest(2, "raw_ethernet_bw -s 1000 -n 2000 --client --rate_limit_type=PP "
                               "--rate_units=M --rate_limit=1").finish()
        self.assertRegex(server.finish().out, r"(?m)^ \d+ +2000 ")
        self.assertGreater(time.monotonic() - start, 1.8)


class Budgets(unittest.TestCase):
    def test_instructions_allocations_and_system_calls(self):
        fire, reply, peer = measure_costs(BUILD / "bin")
        self.assertTrue(0 < fire.instructions <= 80, fire)
        self.assertTrue(0 < reply.instructions <= peer.instructions / 3, (reply, peer))
        order, tcp_reply, batch = measure_tcp_costs(BUILD / "bin")
        self.assertTrue(0 < order.instructions - order.after_doorbell <= 1.25 * fire.instructions,
                        (order, order.after_doorbell))
        self.assertTrue(0 < tcp_reply.instructions <= 200, tcp_reply)
        self.assertTrue(0 < batch.instructions <= 25 * FRAMES_IN_BATCH, batch)
        for cost in (fire, reply, order, tcp_reply, batch):
            self.assertEqual((cost.allocations, cost.system_calls), (0, 0))


if __name__ == "__main__":
    unittest.main()
