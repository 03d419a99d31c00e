"""The adapter's own network device under `wick run`."""

import json
import textwrap
import unittest

from wick_testing.shim import ShimTest, wait_for

ROCE = ("--link", "roce")
# Prints the interface as libc and the socket ioctls describe it.
BY_IOCTLS = """
    import fcntl, json, socket, struct, sys
    name, probe = sys.argv[1], socket.socket(type=socket.SOCK_DGRAM)
    def ask(request):
        return fcntl.ioctl(probe, request, struct.pack("40s", name.encode()))[16:]
    index = socket.if_nametoindex(name)
    assert socket.if_indextoname(index) == name and (index, name) in socket.if_nameindex()
    assert struct.unpack_from("i", ask(0x8933))[0] == index
    print(json.dumps({
        "index": index, "mtu": struct.unpack_from("i", ask(0x8921))[0],
        "flags": struct.unpack_from("H", ask(0x8913))[0], "mac": ask(0x8927)[2:8].hex(":"),
        "address": socket.inet_ntoa(ask(0x8915)[4:8]), "mask": socket.inet_ntoa(ask(0x891b)[4:8])}))
"""
UP, RUNNING = 0x1, 0x40


class Interface(ShimTest):
    def setUp(self):
        super().setUp()
        (self.folder / "ioctls.py").write_text(textwrap.dedent(BY_IOCTLS))

    def output(self, script, *options, node=5):
        return self.on_node(node, ["sh", "-ec", script], *options).finish().out

    def expect_alike(self, name, mtu, is_up, *options):
        """By rtnetlink, ioctls, sysfs and getifaddrs. Gives what `ip` says."""
        by_ip, by_ioctls, in_sysfs, listed = self.output(f"""
            ip -j address show dev {name}; /usr/bin/python3 ioctls.py {name}
            cd /sys/class/net/{name}; cat ifindex mtu address operstate carrier 2>&1 | xargs
            verbs_peer interfaces | grep {name} | xargs""", *options).splitlines()
        link, = json.loads(by_ip)
        by_ioctls = json.loads(by_ioctls)
        self.assertEqual((link["mtu"], link["operstate"], "LOWER_UP" in link["flags"]),
                         (mtu, "UP" if is_up else "DOWN", is_up))
        self.assertEqual([(each["local"], each["prefixlen"]) for each in link["addr_info"]],
                         [("198.18.0.5", 16)])
        self.assertEqual(by_ioctls.pop("flags") & (UP | RUNNING), UP | RUNNING if is_up else 0)
        self.assertEqual(by_ioctls, {"index": link["ifindex"], "mtu": mtu, "address": "198.18.0.5",
                                     "mac": link["address"][:17], "mask": "255.255.0.0"})
        state = "up 1" if is_up else "down cat: carrier: Invalid argument"
        self.assertEqual(in_sysfs.split(), [str(link["ifindex"]), str(mtu), link["address"],
                                            *state.split()])
        self.assertEqual(listed.split(), [name, "198.18.0.5", name, link["address"]])
        return link

    def test_on_ethernet(self):
        link = self.expect_alike("enwick0", 4200, True, *ROCE)
        self.assertEqual((link["link_type"], link["address"]), ("ether", "00:02:c9:00:00:05"))

    def test_on_infiniband_it_is_ipoibs(self):
        link = self.expect_alike("ibwick0", 2044, True)
        self.assertEqual((link["link_type"], link["address"][12:]),
                         ("infiniband", "fe:80:00:00:00:00:00:00:00:02:c9:03:00:00:00:05"))
        self.assertIn("pkey 0xffff mode datagram", self.output("ip -d link show type ipoib"))
        self.assertIn("PORT_ACTIVE", self.output("ip link set ibwick0 down; ibv_devinfo"))

    def test_the_hosts_interfaces_are_still_listed(self):
        def names(output):
            return sorted(each["ifname"] for each in json.loads(output))
        hosts = names(self.start("ip", "-j", "link").finish().out)
        self.assertEqual(names(self.output("ip -j address", *ROCE, node="5,6")),
                         sorted([*hosts, "enwick0", "enwick1"]))
        self.assertEqual(names(self.output("ip -j address show dev lo")), ["lo"])
        self.assertNotIn("wick", self.output("ip -6 address; ip -6 route; ip link show type veth"))

    def test_routes(self):
        lines = self.output("""
            ip route show dev enwick1; ip route | grep enwick0; ip route get 198.18.0.9
            ip route get 198.18.0.9 from 198.18.0.6; ip route get 127.0.0.1
            ip link set enwick0 down; ip route show dev enwick0""", *ROCE, node="5,6").splitlines()
        self.assertEqual([line.strip() for line in lines if "cache" not in line][:4], [
            "198.18.0.0/16 proto kernel scope link src 198.18.0.6",
            "198.18.0.0/16 dev enwick0 proto kernel scope link src 198.18.0.5",
            "198.18.0.9 dev enwick0 src 198.18.0.5", "198.18.0.9 dev enwick1 src 198.18.0.6"])
        self.assertRegex("\n".join(lines[6:]), r"\Alocal 127.0.0.1 dev lo .*\n +cache <local> *\Z")

    def test_a_connection_between_nodes_shows_their_addresses(self):
        script = """if True:
            import socket
            server = socket.create_server(("198.18.0.1", 0))
            client = socket.create_connection(server.getsockname(), 10, ("198.18.0.2", 0))
            accepted, peer = server.accept()
            print(accepted.getsockname()[0], client.getpeername()[0], peer[0],
                  accepted.getpeername()[0], client.getsockname()[0])
            print(socket.create_server(("127.0.0.1", 0)).getsockname()[0])"""
        self.assertEqual(self.wick("run", "--", "/usr/bin/python3", "-c", script).out.split(),
                         ["198.18.0.1"] * 2 + ["198.18.0.2"] * 3 + ["127.0.0.1"])

    def test_ethtool(self):
        output = self.output("ethtool enwick0; ethtool -i enwick0; ethtool -S enwick0; "
                             "cat /sys/class/net/enwick0/speed", *ROCE, "--model", "cx5")
        for line in ("driver: mlx5_core", "bus-info: 7763:00:01.0", "rx_packets_phy: 0",
                     "\n100000\n", "firmware-version: 16.23.1020 (MT_0000000008)",
                     "Speed: 100000Mb/s", "Link detected: yes"):
            self.assertIn(line, output)

    def test_the_mtu_and_the_state_act_on_the_port_for_the_whole_node(self):
        self.wick("fabric", "up", "test", *ROCE)
        watcher = self.on_node(5, "stdbuf -oL ibv_asyncwatch")
        wait_for(lambda: "async event FD" in watcher.out, "the watcher")
        self.output("ip link set enwick0 mtu 1500")
        self.expect_alike("enwick0", 1500, True)
        self.assertRegex(self.output("ibv_devinfo"), r"active_mtu:\s+1024 ")
        self.assertRegex(self.output("ibv_devinfo", node=6), r"active_mtu:\s+4096 ")

        self.output("ip link set enwick0 down")
        wait_for(lambda: "IBV_EVENT_PORT_ERR" in watcher.out, "the port to go down")
        self.expect_alike("enwick0", 1500, False)
        self.assertRegex(self.output("ibv_devinfo; rdma link; ibstat"),
                         r"(?s)PORT_DOWN.*state DOWN physical_state DISABLED.*State: Down")
        self.output("ip link set enwick0 up")
        wait_for(lambda: "IBV_EVENT_PORT_ACTIVE" in watcher.out, "the port to come up")
        self.pair("rping -s -a 198.18.0.1 -C 2", "rping -c -a 198.18.0.1 -C 2")

    def test_a_change_by_ioctl(self):
        script = """if True:
            import fcntl, socket, struct
            probe = socket.socket()
            fcntl.ioctl(probe, 0x8922, struct.pack("16si20x", b"enwick0", 9000))
            fcntl.ioctl(probe, 0x8914, struct.pack("16sH22x", b"enwick0", 0x1103))"""
        link, = json.loads(self.output(f"/usr/bin/python3 -c '{script}'; ip -j link show enwick0",
                                       *ROCE))
        self.assertEqual((link["mtu"], "PROMISC" in link["flags"]), (9000, True))

    def test_other_changes_are_refused_with_the_reason(self):
        for words, reason in (("link set enwick0 mtu 20000", "from 68 to 9978"),
                              ("link set enwick0 address 02:00:00:00:00:01", "--node"),
                              ("link set enwick0 name eth9", "cannot be renamed"),
                              ("address add 10.1.1.1/24 dev enwick0", "only the MTU"),
                              ("link delete enwick0", "only the MTU")):
            with self.subTest(words):
                self.assertIn(reason, self.shell(f"ip {words}", *ROCE, status=2).err)

    def test_nothing_reaches_the_host_and_its_own_interfaces_can_still_be_set(self):
        (self.folder / "meddle.sh").write_text("""
            ip link set enwick0 mtu 1400 promisc on allmulticast on; ip link set enwick0 down
            ip address flush dev enwick0 || ip route flush dev enwick0 || true
            printf 'link set enwick0 up\\nlink set far mtu 1300\\n' | ip -batch -""")
        job = self.start("unshare", "-rn", "sh", "-ec", """
            ip link add near type veth peer name far; ip address add 192.0.2.1/24 dev near
            ip link set near up; ip -j -d address
            wick run --link roce -- sh -e meddle.sh >&2; ip -j -d address""").finish()
        before, after = map(json.loads, job.out.splitlines())
        next(each for each in before if each["ifname"] == "far")["mtu"] = 1300
        self.assertEqual(after, before)

    def test_a_netlink_socket_polls_peeks_and_truncates_as_linuxs(self):
        script = """if True:
            import errno, select, socket, struct
            link = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW | socket.SOCK_NONBLOCK)
            def ask(sequence, index):
                return struct.pack("IHHIIBxHiII", 32, 18, 1, sequence, 0, 0, 0, index, 0, 0)
            ours = socket.if_nametoindex("ibwick0")
            link.send(ask(7, ours) + ask(8, 1))
            assert select.select([link], [], [], 10)[0]
            size = link.recv_into(bytearray(4), 4, socket.MSG_PEEK | socket.MSG_TRUNC)
            first, sender = link.recvfrom(65536)
            assert (len(first), sender) == (size, (0, 0)) and b"ibwick0" in first
            assert struct.unpack_from("II", first, 8) == (7, link.getsockname()[0])
            assert b"lo\\0" in link.recv(65536)
            link.sendto(ask(9, ours), (0, 0))
            cut, _, flags, _ = link.recvmsg(20)
            assert len(cut) == 20 and flags & socket.MSG_TRUNC
            assert not select.select([link], [], [], 0)[0]
            print("as Linux")"""
        self.assertEqual(self.wick("run", "--", "/usr/bin/python3", "-c", script).out, "as Linux\n")


if __name__ == "__main__":
    unittest.main()
