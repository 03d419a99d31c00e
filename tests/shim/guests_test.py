"""Guests on a shared fabric: beside processes, beside each other, and counted by it."""

import filecmp
import os
import re
import unittest

from wick_testing.captures import pcap
from wick_testing.fabric import FabricGuestTest
from wick_testing.guest import suite_results, unpack_suite
from wick_testing.shim import free_port, wait_for

SOFT_ROCE_ADDRESS = "198.18.255.254"


def perftest_pair(command):
    port = free_port()
    return f"""{command} -p {port} & server=$!
        until ss -Hltn sport = {port} | grep -q .; do kill -0 $server; sleep 0.1; done
        {command} -p {port} 127.0.0.1; wait $server"""


class Guests(FabricGuestTest):
    def test_rping_both_ways_with_soft_roce_and_linuxs_cm(self):
        server = self.on_node(1, "rping -s -a 198.18.0.1 -V -C 10", "--link", "roce")
        self.wait_for_listener(server)
        guest = self.guest(2, f"""
            modprobe -a crc32_generic rdma_rxe rdma_ucm
            rdma link add rxe0 type rxe netdev eth0
            rping -c -a 198.18.0.1 -V -v -C 10
            rping -s -a {SOFT_ROCE_ADDRESS} -V -C 10 & server=$!
            until rdma resource show cm_id | grep LISTEN; do sleep 0.1; done
            wait $server""", "--bind", "none", "--link", "roce", "--outside-nic")
        wait_for(lambda: "LISTEN" in guest.out or guest.process.poll() is not None, "rping", 300)
        client = self.on_node(1, f"rping -c -a {SOFT_ROCE_ADDRESS} -V -v -C 10", "--link", "roce")
        for job in (guest, client):
            self.assertEqual(job.finish().out.count("ping data: rdma-ping-"), 10)
        server.finish()

    def test_two_guests_pass_the_selftest_on_vfio(self):
        guests = [self.guest(1, "wick selftest --json --listen ./meeting", "--bind", "vfio"),
                  self.guest(2, "wick selftest --json --connect ./meeting --payload /bin/sh",
                             "--bind", "vfio")]
        output = "".join(guest.finish(seconds=400).out for guest in guests)
        crcs = re.findall(r'"crc32": "(\w+)"', output)
        self.assertEqual((len(crcs), len(set(crcs)), output.count('"device": "vfio:')), (2, 1, 2))

    def test_a_guest_passes_the_selftest_with_a_process_that_has_no_shim(self):
        jobs = [self.guest(1, "wick selftest --json --listen ./meeting", "--bind", "vfio"),
                self.start(*"wick selftest --json --device emu:fabric=test,node=2 --connect "
                           "./meeting --payload /bin/sh".split())]
        output = "".join(job.finish(seconds=400).out for job in jobs)
        crcs = re.findall(r'"crc32": "(\w+)"', output)
        self.assertEqual((len(crcs), len(set(crcs))), (2, 1))

    def test_two_guests_on_ethernet_ping_move_a_file_and_rping(self):
        (self.folder / "sent").write_bytes(os.urandom(3 << 20))
        warnings = "! dmesg --level emerg,alert,crit,err,warn | grep 'mlx5\\|eth0'"
        server = self.guest(1, f"""
            modprobe rdma_ucm
            rping -s -a 198.18.0.1 -V -C 10 & server=$!
            busybox nc -l -p 7000 -e cat sent &
            until rdma resource show cm_id | grep -q LISTEN && ss -Hltn | grep -q .; do
              sleep 0.1
            done
            touch listening
            wait $server
            ping -c 2 -i 0.1 198.18.0.2
            until ethtool -S eth0 | grep 'rx_undersize_pkts_phy: 5'; do sleep 0.5; done
            touch pinged
            {warnings}""", "--link", "roce")
        client = self.guest(2, f"""
            modprobe rdma_ucm
            until [ -e listening ]; do sleep 0.1; done
            ping -c 2 -i 0.1 198.18.0.1
            bash -c 'cat </dev/tcp/198.18.0.1/7000 >received'
            rping -c -a 198.18.0.1 -V -v -C 10
            until [ -e pinged ]; do sleep 0.1; done
            {warnings}""", "--link", "roce")
        wait_for(lambda: (self.folder / "listening").exists() or server.process.poll() is not None
                 and server.finish(), "the server", 400)
        (self.folder / "runts").write_bytes(pcap([b"\xff" * 59] * 5))
        self.wick("play", "runts", "--fabric", "test", "--node", 1)
        for guest in (client, server):
            self.assertIn(" 0% packet loss", guest.finish(seconds=400).out)
        self.assertEqual(client.out.count("ping data: rdma-ping-"), 10)
        self.assertTrue(filecmp.cmp(self.folder / "sent", self.folder / "received", shallow=False))

    def check_paging(self, start):
        """`start` runs a script on node 1, which waits after each step for it to be counted."""
        # Linux maps at once the pages that a region has already, so perftest gets untouched ones.
        steps = ["/usr/bin/python3 -B tests/run_tests.py --dev mlx5_0 -k test_odp.",
                 *(perftest_pair(f"ib_{verb}_bw -F -n 20 --odp --mmap=/dev/zero")
                   for verb in ("write", "read", "send"))]
        unpack_suite(self.folder / "tests")
        reader, writer = os.pipe()
        job = start("".join(f"{step}; echo STEP; read go\n" for step in steps), reader)
        os.close(reader)
        self.addCleanup(os.close, writer)

        def faults():
            counters = self.node_status(1)["counters"]
            resumed = counters["page_faults_resumed"]
            return resumed if resumed == counters["page_faults"] else 0

        before = 0
        for index, step in enumerate(steps):
            wait_for(lambda: job.out.count("STEP") > index or job.process.poll() is not None and
                     job.finish(), step, 400)
            wait_for(lambda: faults() > before, f"faults to be raised and resumed in {step}")
            before = faults()
            os.write(writer, b"\n")
        job.finish()
        self.assertEqual(suite_results(job.err), {"passed": 15, "skipped": 2})
        self.assertEqual(len(re.findall(r"(?m)^ 65536 +20 ", job.out)), 6)

    def test_paging_with_linuxs_handler(self):
        self.check_paging(lambda script, stdin: self.guest(1, script, stdin=stdin))

    def test_paging_with_our_handler(self):
        self.check_paging(lambda script, stdin: self.start(
            "wick", "run", "--fabric", "test", "--", "sh", "-ec", script, stdin=stdin))


if __name__ == "__main__":
    unittest.main()
