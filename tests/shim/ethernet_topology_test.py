"""An Ethernet fabric whose topology says which nodes there are, and who reaches whom."""

import unittest

from wick_testing.cards import CardTest
from wick_testing.fabric import SubnetTest
from wick_testing.shim import free_port, wait_for

TWO_LEAVES = '''Switch 4 "left"
[1] "node1"[1]
[2] "node2"[1]
[3] "right"[3]

Switch 4 "right"
[1] "node1"[2]
[2] "node2"[2]

Ca 2 "node1"

Ca 2 "node2"

Ca 1 "unwired"
'''
MAC = "00:02:c9:00:00:{:02x}"


class EthernetTopology(CardTest, SubnetTest):
    def up(self, topology="fat-tree:16"):
        super().up(topology, "--link", "roce")

    def set_uplinks(self, state):
        for port in (3, 4):
            self.link("leaf1", port, state)

    def test_the_topology_is_shown_and_bounds_the_nodes(self):
        self.up()
        self.assertEqual(self.port_file(16, "link_layer"), "Ethernet")
        self.assertIn("from 1 to 16", self.on_node(17, "true").finish(1).err)
        show = ("fabric", "status", "test", "--format")
        self.assertEqual(self.wick(*show, "dot").out.count(" -- "), 48)
        self.assertEqual(self.wick(*show, "topology").out.count("Switch\t4 "), 20)
        self.assertIn("--sm external needs --link ib", self.wick(
            "fabric", "up", "other", "--link", "roce", "--sm", "external", status=2).err)

    def test_a_hosts_link_follows_both_ends_of_its_cable(self):
        self.up()
        for place, state in ((("node1", 1), "down"), (("leaf1", 1), "down"),
                             (("leaf1", 1), "unplug")):
            self.link(*place, state)
            self.assertEqual([self.port_file(node, "state") for node in (1, 2)],
                             ["1: DOWN", "4: ACTIVE"])
            self.link(*place, "up")
            self.assertEqual(self.port_file(1, "state"), "4: ACTIVE")
        self.assertEqual(self.port_file(1, "counters/link_downed"), "3")
        self.tool("ip link set enwick0 down", 2)
        self.assertEqual([self.metrics()["up", "leaf1", port] for port in (1, 2)], [1, 0])

    def test_traffic_goes_round_a_cut_stops_with_no_path_and_resumes(self):
        self.up()
        # Its eight tries, half a second apart, outlast the cut.
        _, client = self.perftest("ib_write_bw --run_infinitely --qp-timeout 17", 16, 1)
        for port in (3, 4):
            self.link("leaf1", port, "down")
            self.wait_for_traffic(client, 16, 1)
            self.link("leaf1", port, "up")
        wait_for(lambda: all(self.metrics()["transmit_bytes_total", "leaf1", port] > 1 << 19
                             for port in (3, 4)), "both uplinks' counters")
        self.set_uplinks("down")
        lost = self.metrics()["relay_errors_total", "leaf1", 1]
        wait_for(lambda: self.metrics()["relay_errors_total", "leaf1", 1] > lost, "a retry")
        self.set_uplinks("up")
        self.wait_for_traffic(client, 16, 1)

    def test_hosts_with_no_path_keep_their_links_and_their_neighbours(self):
        self.up()
        self.set_uplinks("down")
        self.assertEqual(self.port_file(1, "state"), "4: ACTIVE")
        for job in self.perftest("ib_write_bw -n 10", 1, 2):
            job.finish()
        _, client = self.perftest("ib_write_bw -n 10 --qp-timeout 8", 1, 3)
        self.assertIn("transport retries ran out", client.finish(1).err)

    def test_multicast_and_frames_reach_only_those_with_a_path(self):
        self.up()
        self.set_uplinks("down")
        for receive, send, ready in (
                ("mckey -m 239.1.1.1 -b 198.18.0.{node}", "mckey -m 239.1.1.1 -b 198.18.0.1 -s",
                 "receiving data"),
                ("raw_ethernet_bw -F -n 100 --server -B ff:ff:ff:ff:ff:ff -E " + MAC.format(1),
                 "raw_ethernet_bw -F -n 100 --client -E ff:ff:ff:ff:ff:ff -B " + MAC.format(1),
                 "#bytes")):
            with self.subTest(send):
                near, far = [self.on_node(node, "stdbuf -oL " + receive.format(node=node))
                             for node in (2, 3)]
                wait_for(lambda: all(each.out.count("joining" if "mckey" in send else ready)
                                     for each in (near, far)), "the receivers")
                self.on_node(1, send).finish()
                near.finish()
                self.assertEqual(self.metrics()["receive_packets_total", "node3", 1], 0)
                far.kill()

    def test_a_bond_spans_two_switches(self):
        (self.folder / "net").write_text(TWO_LEAVES)
        self.up("net")
        command = f"ib_write_bw -F --run_infinitely -p {(port := free_port())}"
        self.wait_for_listener(self.on_node(1, command, "--bond"), port=port)
        self.cut_each_port_in_turn(self.on_node(2, f"{command} 127.0.0.1", "--bond"), 2)
        self.assertEqual(self.port_file(3, "state"), "1: DOWN")


if __name__ == "__main__":
    unittest.main()
