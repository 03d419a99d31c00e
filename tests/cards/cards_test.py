"""Unmodified programs on two ports, bonds, virtual functions and bad cables, under wick run."""

import re
import shutil
import unittest
from pathlib import Path

from wick_testing.cards import LAG_TESTS, CardTest
from wick_testing.guest import suite_results, unpack_suite
from wick_testing.shim import free_port

SOURCE = Path(__file__).resolve().parents[2]
CLASS = "/sys/class/infiniband"


class Ports(CardTest):
    def test_a_cards_functions_share_a_system_image(self):
        rows = self.shell(f"""for each in {CLASS}/*; do
            echo $(cat $each/sys_image_guid $each/node_guid $each/device/numa_node) \\
                $(basename $(readlink -f $each/device)); done""",
                          "--cards", 8, "--ports", 2, "--numa", "0,0,0,0,1,1,1,1").out.splitlines()
        images, guids, numa, addresses = zip(*(row.split() for row in rows))
        self.assertEqual([len(set(each)) for each in (images, guids, numa, addresses)],
                         [8, 16, 2, 16])
        self.assertEqual(len({(image, at[:-1]) for image, at in zip(images, addresses)}), 8)

    def test_a_topologys_two_port_adapter_uses_both(self):
        shutil.copy(SOURCE / "tests/samples/two-switches.topology", self.folder)
        self.wick("fabric", "up", "test", "--topology", "two-switches.topology")
        self.link("alpha", 2, "down")
        output = self.on_node(1, "ibstat").finish().out
        self.assertEqual(re.findall(r"State: (\w+)", output), ["Active", "Down"])
        self.assertEqual(re.findall(r"Port GUID: 0x0*(\w+)", output), ["aa01", "aa02"])

    def test_ucx_spreads_a_transfer_over_two_rails(self):
        self.use_terminal_as_input()
        self.environment.update(UCX_TLS="rc_x", UCX_MAX_RNDV_RAILS="2")
        for link in ("ib", "roce"):
            with self.subTest(link):
                self.wick("fabric", "up", "test", "--link", link, "--ports", 2)
                port = free_port()
                self.pair(f"ucx_perftest -p {port}",
                          f"ucx_perftest 127.0.0.1 -p {port} -t tag_bw -s {8 << 20} -n 8 -w 1",
                          "--ports", 2, port=port)
                sent = [self.sent(2, port) for port in (1, 2)]
                print(link, "bytes by port:", sent)
                self.assertGreater(sum(sent), 64 << 20)
                self.assertGreater(min(sent), 0.4 * sum(sent))
                self.wick("fabric", "down", "test")


class Bonds(CardTest):
    def test_writes_go_on_while_each_port_is_cut(self):
        for mode in ("active-backup", "hashed"):
            with self.subTest(mode):
                self.wick("fabric", "up", "test", "--link", "roce", "--ports", 2)
                port = free_port()
                command = f"ib_write_bw -F -R -q 2 --run_infinitely -p {port}"
                server = self.on_node(1, command, f"--bond={mode}")
                self.wait_for_listener(server)
                client = self.on_node(2, f"{command} 198.18.0.1", f"--bond={mode}")
                self.wait_for_traffic(client, 2, 1)
                for node in (2, 1, 2):
                    self.cut_each_port_in_turn(client, node)
                self.assertEqual(self.node_status(2)["counters"]["req_cqe_error"], 0)
                for job in (client, server):
                    job.kill()
                self.wick("fabric", "down", "test")

    def test_a_bonded_port_has_no_netmask_and_no_route(self):
        job = self.shell("""! python3 -c 'import fcntl, socket
fcntl.ioctl(socket.socket(), 0x891b, b"enwick0".ljust(40, bytes(1)))'
            ip route show dev enwick0""", "--link", "roce", "--bond")
        self.assertIn("Cannot assign requested address", job.err)
        self.assertEqual(job.out, "")

    def test_the_manuals_example(self):
        page = (SOURCE / "docs/failover.md").read_text()
        script = re.search(r"(?s)```sh\n(.*?)```", page)[1]
        output = self.start("sh", "-ec", script).finish().out
        self.assertEqual(re.findall(r'(?m)link_downs.*node="node2".* (\d+)$', output), ["1", "1"])

    def test_rdma_cores_tests_of_affinity(self):
        unpack_suite(self.folder / "tests")
        # The test of raw QPs wants to be root.
        job = self.shell(LAG_TESTS, "--bond=hashed", before=("unshare", "--map-root-user"))
        self.assertEqual(suite_results(job.err), {"passed": 3})


class VirtualFunctions(CardTest):
    def test_a_device_plugin_finds_them(self):
        output = self.shell(f"""cd {CLASS}/mlx5_0/device
            busybox cat sriov_numvfs
            busybox ls -d virtfn*
            busybox ls virtfn7/physfn/infiniband
            ip link show $(ls net)""", "--link", "roce", "--vfs", 8, "--isolate").out
        self.assertEqual(output.split()[:10], ["8", *(f"virtfn{n}" for n in range(8)), "mlx5_0"])
        self.assertEqual(len(set(re.findall(r"vf \d +link/ether (\S+)", output))), 8)

    def test_rping_reaches_one_from_another_and_from_another_node(self):
        address, last = "198.18.23.1", ("--vfs", 8, "--vf", 7)
        for link in ("ib", "roce"):
            self.wick("fabric", "up", "test", "--link", link)
            for node, options in ((1, ("--vfs", 8, "--vf", 2)), (2, ())):
                with self.subTest(link=link, node=node):
                    server = self.on_node(1, f"rping -s -a {address} -V -C 5", *last)
                    self.wait_for_listener(server)
                    client = self.on_node(node, f"rping -c -a {address} -V -v -C 5", *options)
                    self.assertEqual(client.finish().out.count("ping data"), 5)
                    server.finish()
            self.wick("fabric", "down", "test")


class Cables(CardTest):
    def test_errors_follow_the_rate_and_show_on_that_port_alone(self):
        self.wick("fabric", "up", "test", "--topology", "fat-tree:16")
        self.link(1, 1, "--ber", "1e-7", "--fec", "off")
        (self.folder / "payload").write_bytes(bytes(range(251)) * (1 << 20))
        server = self.start(*"wick selftest --device emu:fabric=test,node=1 --listen ./m".split())
        self.start(*"wick selftest --device emu:fabric=test,node=16 --connect ./m "
                   "--payload payload".split()).finish(seconds=200)
        server.finish()
        metrics = self.metrics()
        (noisy,) = [key[1:] for key, value in metrics.items()
                    if key[0] == "symbol_errors_total" and value]
        errors = metrics["symbol_errors_total", *noisy]
        predicted = 8e-7 * metrics["receive_bytes_total", *noisy]
        print(f"{errors:.0f} errors, {predicted:.0f} predicted")
        self.assertAlmostEqual(errors / predicted, 1, delta=0.2)

        report = self.on_node(2, "ibqueryerrors -s PortXmitWait").finish(None).out
        self.assertEqual(re.findall(r'Errors for .*?"(\w+)', report), [noisy[0]], report)
        self.assertIn(f"[SymbolErrorCounter == {errors:.0f}]", report)
        counter = self.on_node(1, f"cat {CLASS}/mlx5_0/ports/1/counters/symbol_error").finish()
        self.assertEqual(int(counter.out), errors)

    def test_a_link_trains_at_a_lower_width(self):
        self.wick("fabric", "up", "test", "--topology", "fat-tree:16")
        self.link(1, 1, "--width", 2)
        self.assertIn("(2X ", self.on_node(1, f"cat {CLASS}/mlx5_0/ports/1/rate").finish().out)

    def test_ethtool_shows_the_cables_condition(self):
        self.wick("fabric", "up", "test", "--link", "roce")
        self.link(1, 1, "--fec", "baser", "--temperature", 72, "--width", 2)
        script = f"name=$(ls {CLASS}/mlx5_0/device/net); ethtool -m $name; ethtool --show-fec $name"
        output = self.on_node(1, ["sh", "-ec", script]).finish().out
        self.assertRegex(output, r"Module temperature\s+: 72\.00")
        self.assertRegex(output, r"Active FEC encoding: BaseR")


if __name__ == "__main__":
    unittest.main()
