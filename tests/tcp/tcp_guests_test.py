"""The trading examples and IGMP on each kind of device, against Linux in a guest."""

import unittest
from pathlib import Path

from wick_testing.guest import GuestTest

OTHER = ("ip netns exec other /usr/bin/python3 -B "
         f"{Path(__file__).with_name('other_machine.py').resolve()}")
# The ordinary NIC stands for another machine.
SET_UP = "ip netns add other; ip link set eth0 netns other; modprobe -a 8021q bridge tun veth"
AT_HOME = "nsenter --net=/proc/1/ns/net"


class Examples:
    def expect_session(self, step):
        self.expect(step, "first on A 25, first on B 25\n50 orders\ntick to trade: median",
                    "50 fills, 50 in the drop copy")

    def test_the_session(self):
        self.expect_session("session")
        self.assertEqual(self.model_reports(), [])

    def test_a_bridge_forwards_a_tagged_group_from_one_source(self):
        self.expect("bridge", "forwarded after the flap")
        self.assertRegex(self.output("bridge"), "port eth0 grp 232.1.1.1 src 10.0.0.7 .*vid 100")


class OnDevx(Examples, GuestTest):
    OPTIONS = ["--link", "roce", "--outside-nic"]
    STEPS = {
        "set up": SET_UP,
        "no VLAN": "trading_session 239.1.1.1:1@100 239.1.1.2:2@200 198.18.0.254:3",
        "VLANs": "for n in 100 200; do ip link add link eth1 name vlan$n up type vlan id $n; done",
        "session": f"{OTHER} session eth0 {AT_HOME}",
        "echo": f"{OTHER} echo eth0 {AT_HOME}",
        "taken": "/usr/bin/python3 -c \"import socket, subprocess, sys; "
                 "held = socket.create_server(('', 7001)); "
                 "sys.exit(subprocess.call(['tcp_echo', '7001']))\"",
        "bridge": f"{OTHER} bridge eth0 {AT_HOME}",
    }

    def test_a_missing_vlan_device_is_named(self):
        self.expect("no VLAN", "ip link add link eth1 name vlan100", status=1)

    def test_the_stack_and_the_kernel_keep_off_each_others_ports(self):
        self.expect("echo", "4 MiB came back", "Address already in use")
        self.expect("taken", "a socket of the kernel's has TCP port 7001", status=1)


class OnVfio(Examples, GuestTest):
    OPTIONS = ["--link", "roce", "--outside-nic", "--bind", "vfio"]
    STEPS = {
        "set up": SET_UP,
        "session": f"{OTHER} session eth0 {AT_HOME}",
        "echo": f"{OTHER} echo eth0 {AT_HOME}",
        "bridge": f"{OTHER} bridge eth0 {AT_HOME}",
        "emu": "ip -n other link set eth0 down; ip -n other tuntap add cable mode tap; "
               f"WICK_DEVICE=emu:tap=cable {OTHER} session cable",
    }

    def test_the_echo(self):
        self.expect("echo", "4 MiB came back")

    def test_the_session_on_the_emulator(self):
        self.expect_session("emu")


if __name__ == "__main__":
    unittest.main()
