"""Rules for dpdk-testpmd, and what a capture of the fabric must then show."""

import subprocess
from collections import Counter

from testpmd import DpdkTest, mac
from wick_testing.shim import wait_for

BURST = 32
FIELDS = ("ip.dst", "vxlan.vni", "vlan.id", "ip.checksum.status")
DATAGRAM = "eth / ipv4 / udp / end"
# The sender's frames go to 198.18.0.2. The forwarder sends back each one that reaches it.
FORWARDERS_RULES = (
    "ingress pattern eth / ipv4 / udp / vxlan vni is 1 / end actions jump group 1 / end",
    "ingress pattern eth / ipv4 / udp / vxlan vni is 2 / end actions drop / end",
    "ingress pattern eth / ipv4 / udp / vxlan vni is 3 / end actions jump group 2 / end",
    "group 1 ingress pattern eth / ipv4 / udp / vxlan / eth / ipv4 dst is 198.18.0.2 / end "
    "actions vxlan_decap / set_ipv4_dst ipv4_addr 10.0.0.1 / queue index 0 / end",
    "group 2 ingress pattern eth / ipv4 / udp / vxlan vni is 3 / end "
    "actions vxlan_decap / jump group 3 / end",
    f"group 3 ingress pattern {DATAGRAM} "
    "actions set_ipv4_dst ipv4_addr 10.0.0.3 / queue index 0 / end",
    "egress pattern eth / ipv4 dst is 10.0.0.3 / end actions count / drop / end",
    "egress pattern eth / ipv4 dst is 10.0.0.1 / end actions jump group 1 / end",
    f"group 1 egress pattern {DATAGRAM} "
    "actions of_push_vlan ethertype 0x8100 / of_set_vlan_vid vlan_vid 7 / end")
EGRESS_DROP = 6


class FlowRulesTest(DpdkTest):
    def start_fabric(self):
        self.wick("fabric", "up", "test", "--link", "roce", "--pcap", "wire.pcap")

    def create(self, program, rule):
        self.assertIn("created", program.ask(f"flow create 0 {rule}"), program.job.err)

    def captured(self, node):
        """How often the node has sent each kind of datagram."""
        lines = subprocess.check_output(
            ["tshark", "-r", "-", "-o", "ip.check_checksum:TRUE", "-Tfields",
             "-Y", f"eth.src#1 == {mac(node)} && udp.port == 9", *(f"-e{each}" for each in FIELDS)],
            input=(self.folder / "wire.pcap").read_bytes(), stderr=subprocess.DEVNULL, timeout=60)
        return Counter(tuple(line.split("\t")) for line in lines.decode().splitlines())

    def expect_rules_to_act(self, forwarder):
        """`forwarder` is on node 1."""
        sender = self.dpdk_on(2, "--forward-mode rxonly")
        for rule in FORWARDERS_RULES:
            self.create(forwarder, rule)
        forwarder.ask("set fwd mac", f"set eth-peer 0 {mac(2)}", "start")
        for sent, vni in enumerate((2, 3, 1), 1):
            sender.ask("stop", "flow flush 0",
                       f"set vxlan ip-version ipv4 vni {vni} udp-src 1 udp-dst 4789 ip-src 1.1.1.1 "
                       f"ip-dst 2.2.2.2 eth-src {mac(2)} eth-dst {mac(1)}")
            self.create(sender, f"egress pattern {DATAGRAM} actions vxlan_encap / end")
            sender.ask("start tx_first 1")
            wait_for(lambda: sender.counters("xstats")["tx_phy_packets"] >= sent * BURST, "a burst")
        sender.wait_for_frames(BURST)
        self.assertIn(f"hits: {BURST}\n", forwarder.ask(f"flow query 0 {EGRESS_DROP} count"))
        self.assertEqual(forwarder.counters()["RX-packets"], 2 * BURST)
        forwarder.ask("stop")
        self.expect_healthy_end(sender)

    def expect_capture(self):
        self.wick("fabric", "down", "test")
        self.assertEqual(self.captured(2),
                         {("2.2.2.2,198.18.0.2", vni, "", "1,1"): BURST for vni in "123"})
        self.assertEqual(self.captured(1), {("10.0.0.1", "", "7", "1"): BURST})
