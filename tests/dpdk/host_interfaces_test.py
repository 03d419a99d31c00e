"""What DPDK does to its port must not reach an interface of the host, even if root runs it."""

import json
import os
import unittest

from testpmd import DpdkTest, mac
from wick_testing.shim import wait_for

# The host is a network namespace. Without IPv6 addresses, nothing in it changes by itself.
HOST = """
ip link add eth0 type veth peer name eth1
for name in eth0 eth1; do ip link set $name addrgenmode none up; done
ip link set lo up
ip link set eth0 mtu 1400
ip address add 192.0.2.1/24 dev eth0
ip route add default via 192.0.2.254
until [ "$(ip -o link | grep -c 'state UP')" = 2 ]; do sleep 0.05; done
echo ready
exec sleep 600
"""
AS_OURSELVES = {"user": None, "group": None, "extra_groups": None}
IS_ROOT = os.geteuid() == 0


class HostInterfaces(DpdkTest):
    def setUp(self):
        super().setUp()
        # Anyone else is root of a user namespace, and so has the same power over the interfaces.
        host = self.start("unshare", "-n" if IS_ROOT else "-rn", "sh", "-ec", HOST, **AS_OURSELVES)
        wait_for(lambda: "ready" in host.out, "the host's interfaces")
        self.enter = ["nsenter", "--target", host.process.pid, "--net",
                      *([] if IS_ROOT else ["--user", "--preserve-credentials"])]

    def host_state(self):
        commands = ("ip -j -d address", "ip -j route show table all", "ip -j maddress",
                    "ip -j neighbour show nud permanent", "bridge -j fdb")
        return [json.loads(self.start(*self.enter, *each.split(), **AS_OURSELVES).finish().out)
                for each in commands]

    def test_they_are_as_they_were(self):
        before = self.host_state()
        self.assertEqual([link["ifname"] for link in before[0]], ["lo", "eth1", "eth0"])
        program = self.start_testpmd([*self.enter, *self.under_wick(1, wrapper="")], **AS_OURSELVES)
        self.assertIn("MTU: 1500", program.ask("show port info 0"))
        self.assertEqual(self.host_state(), before)
        for commands, effect in (
                (["port stop 0", "port config mtu 0 9000", "port start 0"], "MTU: 9000"),
                (["set promisc 0 off"], "Promiscuous mode: disabled"),
                (["set promisc 0 on"], "Promiscuous mode: enabled"),
                (["set allmulti 0 on"], "Allmulticast mode: enabled"),
                ([f"mac_addr add 0 {mac(8)}", f"mac_addr set 0 {mac(9)}"], f"address: {mac(9)}"),
                (["set link-down port 0"], "Link status: down"),
                (["set link-up port 0"], "Link status: up"),
                (["set link-down port 0"], "Link status: down")):
            program.ask(*commands)
            # Another of its threads learns of the link's state.
            wait_for(lambda: effect in program.ask("show port info 0"), effect)
            self.assertEqual(self.host_state(), before, commands)
        self.expect_healthy_end(program)
        self.assertEqual(self.host_state(), before)


if __name__ == "__main__":
    unittest.main()
