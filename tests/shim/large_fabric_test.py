"""Programs on any node of a topology, and the node that they get when they name none."""

import json
import signal
import unittest

from wick_testing.cards import CardTest
from wick_testing.fabric import SubnetTest
from wick_testing.shim import free_port, wait_for

AGGREGATION_FIRST = '''Switch 4 "s"
[1] "an"[1]
[2] "a"[1]
[3] "b"[1]

Ca 1 "an" # "Mellanox Technologies Aggregation Node"

Ca 1 "a"

Ca 1 "b"
'''


def address_of(node):
    return f"198.18.{node >> 8}.{node & 255}"


def two_rails(hosts):
    """Hosts of two ports, a hundred to a leaf."""
    leaves = range((2 * hosts + 99) // 100)
    text = 'Switch 254 "spine"\n' + "".join(f'[{i + 1}] "leaf{i}"[101]\n' for i in leaves)
    text += "".join(f'\nSwitch 101 "leaf{i}"\n' for i in leaves)
    for host in range(hosts):
        text += f'\nCa 2 "node{host + 1}"\n'
        for port, place in ((1, host), (2, hosts + host)):
            text += f'[{port}] "leaf{place // 100}"[{place % 100 + 1}]\n'
    return text


class LargeFabrics(CardTest, SubnetTest):
    def rping(self, server, client, address, *options):
        first = self.on_node(server, f"rping -s -a {address} -V -C 3", *options)
        self.wait_for_listener(first, server)
        second = self.on_node(client, f"rping -c -a {address} -V -v -C 3", *options).finish()
        first.finish()
        self.assertEqual(second.out.count("ping data"), 3)

    def addresses(self, node, *options):
        listed = json.loads(self.on_node(node, "ip -j -4 address", *options).finish().out)
        return [each["addr_info"][0]["local"] for each in listed if "wick" in each["ifname"]]

    def test_rdma_cm_and_sockets_reach_any_node(self):
        for link in ("ib", "roce"):
            with self.subTest(link):
                self.up("fat-tree:1024", "--link", link)
                self.assertEqual(self.addresses(1000), ["198.18.3.232"])
                for server, client in ((1, 1000), (1000, 1), (256, 255)):
                    self.rping(server, client, address_of(server))
                port = free_port()
                first = self.on_node(1024, f"ib_send_lat -F -n 10 -p {port}")
                self.wait_for_listener(first, port=port)
                self.on_node(300, f"ib_send_lat -F -n 10 -p {port} {address_of(1024)}").finish()
                first.finish()
                self.assertEqual([(each["node"], each["address"])
                                  for each in self.status()["nodes"]],
                                 [(n, address_of(n)) for n in (1, 255, 256, 300, 1000, 1024)])
                self.assertGreater(self.sent(1000, 1), 0)
                self.wick("fabric", "down", "test")

    def test_cables_cards_and_the_own_api(self):
        self.up("fat-tree:1024")
        self.assertEqual(self.lid(1000), 1000)
        self.link(1000, 1, "down")
        self.assertEqual(self.port_file(1000, "state"), "1: DOWN")
        self.link(1000, 1, "up")
        self.wick("fabric", "card", "test", 1000, "remove")
        self.assertEqual(self.tool("ls /sys/class/infiniband", 1000), "")
        self.wick("fabric", "card", "test", 1000, "insert")
        self.assertIn("0002c903000003e8",
                      self.wick("info", "--device", "emu:fabric=test,node=1000").out
                      .replace(":", ""))
        self.rping(1000, 700, "127.0.3.232")

    def test_a_node_beyond_the_topology_is_refused(self):
        self.up("fat-tree:300")
        for command in ("run --fabric test --node 301 -- true", "fabric card test 301 remove",
                        "info --device emu:fabric=test,node=301",
                        "serve --vfio-user socket --fabric test --node 301"):
            with self.subTest(command):
                self.assertIn("there is no node 301; the fabric's nodes go from 1 to 300",
                              self.wick(*command.split(), status=1).err)
        self.assertIn("at most 49150", self.on_node(49151, "true").finish(2).err)

    def test_a_later_port_whose_address_is_a_nodes_gets_a_spare_one(self):
        (self.folder / "net").write_text(two_rails(300))
        self.up("net")
        self.assertEqual(self.addresses(45), ["198.18.0.45", "198.18.1.45"])
        self.assertEqual(self.addresses(44), ["198.18.0.44", "198.18.192.1"])
        self.assertEqual(self.addresses(300), ["198.18.1.44", "198.18.192.2"])
        for server, address in ((44, "198.18.192.1"), (300, "198.18.1.44"), (300, "198.18.192.2")):
            self.rping(server, 45, address)
        self.assertEqual(self.addresses(299, "--vf", 1), ["198.18.192.3"])
        self.rping(299, 298, "198.18.192.3", "--vf", 1)
        self.wick("fabric", "down", "test")
        self.up("net", "--link", "roce")
        self.assertEqual(self.addresses(44), ["198.18.0.44"])
        self.assertIn("no address for that port",
                      self.on_node(44, "true", "--ports", 2).finish(1).err)


class DefaultNode(SubnetTest):
    def setUp(self):
        super().setUp()
        (self.folder / "net").write_text(AGGREGATION_FIRST)
        self.up("net")

    def used(self):
        return [each["node"] for each in self.status()["nodes"]]

    def test_each_command_takes_the_first_host(self):
        self.assertNotIn("aggregation", self.wick("info", "--device", "emu:fabric=test").err)
        server = self.start("wick", "run", "--fabric", "test", "--", "rping", "-s", "-C", 3)
        self.wait_for_listener(server, 2)
        self.wick("run", "--fabric", "test", "--", "rping", "-c", "-a", "127.0.0.1", "-C", 3)
        server.finish()
        served = self.start("wick", "serve", "--vfio-user", "socket", "--fabric", "test")
        wait_for(lambda: "serving" in served.err, "the server")
        self.assertEqual(self.used(), [2])
        served.send(signal.SIGTERM)
        served.finish()

    def test_an_aggregation_node_can_be_named(self):
        job = self.on_node(1, "ibv_devinfo").finish()
        self.assertEqual(job.err.count("node 1 is a switch's aggregation node"), 1)
        self.assertRegex(job.out, r"port_lid:\s+1\n")
        self.assertNotIn("aggregation", self.on_node(3, "ibv_devinfo").finish().err)
        self.assertEqual(self.used(), [1, 3])


if __name__ == "__main__":
    unittest.main()
