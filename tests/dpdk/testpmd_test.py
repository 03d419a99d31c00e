"""Debian's dpdk-testpmd, unmodified, between two nodes of `wick run`."""

import re
import unittest

from testpmd import DpdkTest, mac

# Long rings let each thread do much in its turn, where there are fewer CPUs than threads.
LONG_RINGS = "--rxd 8192 --txd 4096"
BURST = 32


class Streams(DpdkTest):
    def test_a_million_frames_with_the_drivers_defaults(self):
        receiver, sender = self.dpdk_on(1, LONG_RINGS), self.dpdk_on(2, LONG_RINGS)
        self.assertIn("Vector", receiver.ask("show rxq info 0 0"))
        self.stream(sender, receiver, 1_000_000)
        for program in (receiver, sender):
            self.assertLess(program.helpers_share(), 0.25, "the bursts leave the work to a helper")
        self.expect_healthy_end(sender, receiver)

    def test_each_receive_path_goes_past_the_wrap_of_16_bits(self):
        striding = "mprq_en=1 rxqs_min_mprq=1"
        sender = self.dpdk_on(2, LONG_RINGS, "dv_flow_en=0")
        for settings, mode in (("rx_vec_en=0", "Scalar"), (striding, "MPRQ Vector"),
                               (f"{striding} rx_vec_en=0", "Multi-Packet RQ"),
                               ("dv_flow_en=0", "Vector")):
            with self.subTest(settings):
                receiver = self.dpdk_on(1, LONG_RINGS, settings)
                self.assertIn(f"Burst mode: {mode}", receiver.ask("show rxq info 0 0"))
                self.stream(sender, receiver, 100_000)
                self.expect_healthy_end(receiver)
        self.expect_healthy_end(sender)


class Bursts(DpdkTest):
    """Each burst fits the rings, so every frame must arrive."""

    def start_pair(self, receiver_options="", sender_options=""):
        self.receiver = self.dpdk_on(1, f"--forward-mode rxonly {receiver_options}")
        self.sender = self.dpdk_on(2, f"--forward-mode rxonly {sender_options}")

    def burst(self, bursts=1):
        """Gives what the receiver says of the frames."""
        self.receiver.ask("clear port stats 0", "start")
        self.sender.ask(f"start tx_first {bursts}", "stop")
        self.receiver.wait_for_frames(bursts * BURST)
        summary = self.receiver.ask("stop")
        self.assertEqual(self.receiver.counters()["RX-packets"], bursts * BURST)
        return summary

    def test_rss_uses_every_queue(self):
        self.start_pair("--rxq 4 --txq 4 --rss-udp", "--txonly-multi-flow")
        queues = re.findall(r"RX Port= 0/Queue= (\d)", self.burst(4))
        self.assertEqual(queues, ["0", "1", "2", "3"])
        self.expect_healthy_end(self.sender, self.receiver)

    def test_jumbo_frames_in_several_buffers(self):
        jumbo = "--max-pkt-len 9018 --enable-scatter --tx-offloads 0x8000 --rxd 1024"
        self.start_pair(jumbo, f"{jumbo} --txpkts 2000,2000,2000,2000,1000")
        self.burst()
        self.assertEqual(self.receiver.counters()["RX-bytes"], BURST * 9000)
        self.expect_healthy_end(self.sender, self.receiver)

    def test_a_port_restarts_and_counts(self):
        self.start_pair()
        self.assertRegex(self.receiver.ask("show port info 0"),
                         rf"(?s)MAC address: {mac(1)}.*Link status: up\nLink speed: \d+ Gbps")
        for _ in range(3):
            self.burst(4)
            counters = self.receiver.counters("xstats")
            self.assertEqual(counters["rx_good_packets"], 4 * BURST)
            for program in (self.sender, self.receiver):
                program.ask("port stop 0", "port start 0")
        self.receiver.ask("clear port xstats 0")
        self.burst()
        counters = self.receiver.counters("xstats")
        self.assertEqual((counters["rx_phy_packets"], counters["rx_unicast_packets"]), (BURST,) * 2)
        self.expect_healthy_end(self.sender, self.receiver)

    def test_rules_steer_mark_and_count(self):
        self.start_pair("--rxq 2 --txq 2")
        rule = "priority 3 ingress pattern eth / ipv4 / udp dst is 9 / end " \
               "actions mark id 7 / count / queue index 1 / end"
        self.assertIn("Flow rule #0 created", self.receiver.ask(f"flow create 0 {rule}"))
        self.receiver.ask("set verbose 1")
        self.burst()
        marked = re.findall(r"length=64 .*FDIR matched ID=0x7 .*Receive queue=0x1",
                            self.receiver.job.out)
        self.assertEqual(len(marked), BURST)
        self.assertIn(f"hits: {BURST}\n", self.receiver.ask("flow query 0 0 count"))
        self.expect_healthy_end(self.sender, self.receiver)


if __name__ == "__main__":
    unittest.main()
