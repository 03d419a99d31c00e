"""Linux's own drivers on two ports, a bond and a virtual function."""

import re
import unittest

from wick_testing.cards import LAG_TESTS, CardTest
from wick_testing.fabric import FabricGuestTest
from wick_testing.guest import suite_results, unpack_suite
from wick_testing.shim import wait_for

NO_WARNING = "! dmesg --level emerg,alert,crit,err,warn | grep 'mlx5\\|bond\\|infiniband'"


class CardGuests(CardTest, FabricGuestTest):
    def wait_for_output(self, guest, word):
        wait_for(lambda: word in guest.out or guest.process.poll() is not None and
                 guest.finish("more output"), word, 400)

    def test_linux_finds_every_function_of_two_cards(self):
        guest = self.guest(1, f"""cat /sys/class/infiniband/*/sys_image_guid
            ibv_rc_pingpong -d mlx5_0 -n 10 >/dev/null & server=$!
            until ss -Hltn | grep -q .; do sleep 0.1; done
            ibv_rc_pingpong -d mlx5_3 -n 10 127.0.0.1 >/dev/null
            wait $server
            {NO_WARNING}""", "--cards", 2, "--ports", 2)
        images = guest.finish(seconds=400).out.split()
        self.assertEqual([images.index(each) for each in images], [0, 0, 2, 2])

    def check_bond(self, mode):
        unpack_suite(self.folder / "tests")
        self.wick("fabric", "up", "test", "--link", "roce", "--ports", 2)
        # Linux takes a moment to move traffic, which the retries must outlast.
        command = "ib_write_bw -F -R -q 2 -u 18 --run_infinitely"
        server = self.on_node(2, command)
        self.wait_for_listener(server, 2)
        guest = self.guest(1, f"""ls /sys/class/infiniband
            {LAG_TESTS}
            modprobe rdma_ucm
            {command} 198.18.0.2 >&2 & client=$!
            echo started
            until [ -e stop ]; do kill -0 $client; sleep 0.1; done
            cat /sys/class/infiniband/mlx5_bond_0/ports/1/hw_counters/req_cqe_error
            kill $client
            {NO_WARNING}""", f"--bond={mode}")
        self.wait_for_output(guest, "started")
        self.wait_for_traffic(guest, 1, 1, 100)
        for _ in range(2):
            self.cut_each_port_in_turn(guest, 1)
        (self.folder / "stop").touch()
        self.assertEqual(guest.finish().out.split(), ["mlx5_bond_0", "started", "0"])
        self.assertEqual(suite_results(guest.err), {"passed": 3})

    def test_an_active_backup_bond_survives_each_cut(self):
        self.check_bond("active-backup")

    def test_a_hashed_bond_survives_each_cut(self):
        self.check_bond("hashed")

    def test_rping_from_a_virtual_function_on_ethernet(self):
        self.wick("fabric", "up", "test", "--link", "roce")
        neighbour, other_node = "198.18.23.1", "198.18.0.2"
        servers = [self.on_node(1, f"rping -s -a {neighbour} -V -C 5", "--vfs", 8, "--vf", 7),
                   self.on_node(2, f"rping -s -a {other_node} -V -C 5")]
        for node, server in enumerate(servers, 1):
            self.wait_for_listener(server, node)
        guest = self.guest(1, f"""modprobe rdma_ucm
            lspci -d 15b3:
            for peer in {neighbour} {other_node}; do rping -c -a $peer -V -v -C 5; done
            {NO_WARNING}""", "--vfs", 8, "--vf", 2)
        self.assertEqual(guest.finish(seconds=400).out.count("ping data"), 10)
        self.assertIn("Virtual Function", guest.out)
        for server in servers:
            server.finish()

    def test_the_selftest_from_a_virtual_function_on_infiniband(self):
        self.wick("fabric", "up", "test")
        selftest = "wick selftest --json --device devx:mlx5_0"
        guest = self.guest(1, f"""echo booted
            for peer in neighbour other; do {selftest} --connect ./$peer --payload /bin/sh; done
            {NO_WARNING}""", "--vfs", 8, "--vf", 2)
        self.wait_for_output(guest, "booted")
        peers = [self.on_node(1, f"{selftest} --listen ./neighbour", "--vf", 7).finish(),
                 self.on_node(2, f"{selftest} --listen ./other").finish()]
        crcs = re.findall(r'"crc32": "(\w+)"', "".join(job.finish().out for job in (guest, *peers)))
        self.assertEqual((len(crcs), len(set(crcs))), (4, 1))


if __name__ == "__main__":
    unittest.main()
