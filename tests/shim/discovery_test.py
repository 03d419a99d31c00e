"""The device as today's programs find it: by NETLINK_RDMA, and in listings of sysfs and /dev."""

import json
import os
import re
import signal
import unittest
from xml.etree import ElementTree

from wick_testing.shim import ShimTest, free_port, wait_for

FUNCTION = "7763:00:01.0"


class Rdma(ShimTest):
    def rdma(self, words, *options, node=1):
        return json.loads(self.on_node(node, f"rdma -j {words}", *options).finish().out)

    def test_devices(self):
        first, second = self.rdma("-d dev", "--model", "cx5", node="7,9")
        self.assertLessEqual({"ifindex": 0, "ifname": "mlx5_0", "node_type": "ca",
                              "fw": "16.23.1020", "node_guid": "0002:c903:0000:0007"}.items(),
                             first.items())
        self.assertLessEqual({"XRC", "MEM_WINDOW", "RC_RNR_NAK_GEN"}, set(first["caps"]))
        self.assertEqual((second["ifname"], second["sys_image_guid"]),
                         ("mlx5_1", "0002:c903:0000:0009"))
        self.assertIn("netns shared", self.shell("rdma system").out)

    def test_an_infiniband_link_follows_its_cable(self):
        self.wick("fabric", "up", "test")
        self.assertEqual(self.on_node(7, "rdma link").finish().out.split(),
                         "link mlx5_0/1 subnet_prefix fe80:0000:0000:0000 lid 7 sm_lid 49151 lmc 0 "
                         "state ACTIVE physical_state LINK_UP".split())
        self.wick("fabric", "link", "test", "7", "1", "down")
        self.assertEqual(self.rdma("link", node=7)[0]["state"], "DOWN")

    def test_an_ethernet_link_names_its_network_device(self):
        self.assertEqual(self.shell("rdma link show mlx5_1/1", "--link", "roce", "--node", "1,2")
                         .out.split(), "link mlx5_1/1 state ACTIVE physical_state LINK_UP "
                                       "netdev enwick1".split())

    def test_devlink(self):
        function = "pci/7763:00:01.0"
        for link, has_roce in (("ib", False), ("roce", True)):
            listed, info, parameters, switch = map(json.loads, self.shell(f"""
                devlink -j dev; devlink -j dev info {function}
                devlink -j dev param show {function} name enable_roce
                mode=$(devlink -j dev eswitch show {function}) || mode=null
                echo $mode""", "--link", link).out.splitlines())
            self.assertEqual(switch and switch["dev"][function]["mode"],
                             "legacy" if has_roce else None)
            self.assertIn(function, listed["dev"])
            self.assertEqual(info["info"][function]["versions"]["running"]["fw"], "20.37.1700")
            self.assertEqual(parameters["param"][function][0]["values"],
                             [{"cmode": "driverinit", "value": has_roce}])

    def test_what_cannot_be_done_is_refused(self):
        for words in ("link add rxe0 type rxe netdev lo", "dev set mlx5_0 name other",
                      "statistic qp set link mlx5_0/1 auto type on"):
            with self.subTest(words):
                job = self.start("wick", "run", "--", "rdma", *words.split()).finish(None)
                self.assertNotEqual(job.process.returncode, 0)
                self.assertIn("not supported", job.err)

    def test_resources_of_all_the_nodes_processes(self):
        port = free_port()
        listener = self.on_node(1, "rping -s -a 198.18.0.1 -p 7000")
        self.wait_for_listener(listener)
        waiter = self.on_node(1, f"ibv_srq_pingpong -q 2 -r 10 -s 5000 -p {port}")
        self.wait_for_listener(waiter, port=port)

        def listed(kind, node=1):
            found = self.rdma(f"resource show {kind}", node=node)
            return found[0] if found and isinstance(found[0], list) else found

        def fields(kind, *names):
            return [tuple(each.get(name) for name in names) for each in listed(kind)]

        self.assertEqual(self.rdma("resource"),
                         [{"ifindex": 0, "ifname": "mlx5_0", "pd": 2, "cq": 1, "qp": 4,
                           "cm_id": 1, "mr": 1, "ctx": 2, "srq": 1}])
        self.assertEqual(fields("qp", "type", "state", "comm"),
                         [("SMI", "RTS", "ib_core"), ("GSI", "RTS", "ib_core")]
                         + [("RC", "INIT", "ibv_srq_pingpon")] * 2)
        self.assertEqual(fields("cq", "cqe", "users"), [(15, 4)])
        self.assertEqual(fields("mr", "mrlen", "pdn"), [(5000, listed("qp")[2]["pdn"])])
        self.assertEqual(sorted(fields("pd", "comm", "users")),
                         [("ibv_srq_pingpon", 4), ("rping", 0)])
        self.assertEqual(fields("cm_id", "state", "ps", "src-addr", "comm"),
                         [("LISTEN", "TCP", "198.18.0.1:7000", "rping")])
        self.assertEqual(len(set(fields("ctx", "ctxn"))), 2)
        number = listed("qp")[3]["lqpn"]
        self.assertEqual(fields(f"qp link mlx5_0/1 lqpn {number}", "lqpn"), [(number,)])
        self.assertEqual(listed("mr", node=2), [])

        waiter.send(signal.SIGSTOP)
        job = self.on_node(1, "rdma resource").finish()
        self.assertRegex(job.err, r"process \d+ is stopped")
        self.assertIn("cm_id 1 mr 0", job.out)
        waiter.kill()
        wait_for(lambda: len(self.node_status(1)["processes"]) == 1, "the process to leave")
        self.assertEqual(fields("ctx", "comm"), [("rping",)])

    def test_a_list_that_outgrows_the_sockets_buffer(self):
        port = free_port()
        waiter = self.on_node(1, f"ibv_srq_pingpong -q 250 -r 256 -p {port}")
        holder = self.on_node(1, ["/usr/bin/python3", "-c", """if True:
            import time
            from pyverbs import device, pd
            context = device.Context(name="mlx5_0")
            held = [pd.PD(context) for _ in range(10000)]
            print("made", flush=True)
            time.sleep(60)"""])
        self.wait_for_listener(waiter, port=port)
        wait_for(lambda: holder.out, "the domains")
        numbers = re.findall(r"pdn (\d+)", self.on_node(1, "rdma resource show pd").finish().out)
        self.assertEqual((len(numbers), len(set(numbers))), (10001, 10001))
        self.assertEqual(self.on_node(1, "rdma resource show qp").finish().out.count(" RC "), 250)

    def test_statistics_count_as_sysfs_does(self):
        self.wick("fabric", "up", "test")
        port = free_port()
        self.pair(f"ib_write_bw -F -n 50 -p {port}", f"ib_write_bw -F -n 50 -p {port} 127.0.0.1",
                  port=port)
        counted, = self.rdma("statistic show")
        self.assertEqual((counted["rx_write_requests"], counted["rx_read_requests"]), (50, 0))
        names = self.shell("ls /sys/class/infiniband/mlx5_0/ports/1/hw_counters").out.split()
        self.assertEqual(set(counted) - {"ifname", "port"}, set(names) - {"lifespan"})
        self.assertIn("auto off", self.shell("rdma statistic qp mode").out)


class Listings(ShimTest):
    def test_lspci(self):
        for link, model, line in (("ib", "cx5", "0207: 15b3:1017"),
                                  ("roce", "cx7", "0200: 15b3:1021")):
            output = self.shell("lspci -Dnvv -d 15b3: -s 7763::", "--link", link, "--model",
                                model).out
            self.assertIn(f"{FUNCTION} {line}\n", output)
            for pattern in (r"Mem\+ BusMaster\+", r"Region 0: Memory at 80000000 .*\[size=32M\]",
                            r"MSI-X: Enable\+", "Kernel driver in use: mlx5_core"):
                self.assertRegex(output, pattern)

    def test_lstopo_hangs_the_device_and_its_interface_on_the_function(self):
        output = self.shell("lstopo-no-graphics --of xml", "--link", "roce", "--node", "1,5").out
        function = ElementTree.fromstring(output).find(".//object[@pci_busid='7763:00:02.0']")
        self.assertIn("[15b3:101b]", function.get("pci_type"))
        below = {each.get("name"): {info.get("name"): info.get("value") for info in each}
                 for each in function.findall("object")}
        self.assertEqual(set(below), {"mlx5_1", "enwick1"})
        self.assertEqual(below["mlx5_1"]["NodeGUID"], "0002:c903:0000:0005")
        self.assertEqual(below["enwick1"]["Address"], "00:02:c9:00:00:05")

    def test_the_entries_stand_beside_the_hosts_by_every_means_of_listing(self):
        for folder, ours in (("/sys/bus/pci/devices", {FUNCTION}), ("/sys/class/net", {"ibwick0"}),
                             ("/sys/class", {"infiniband", "infiniband_mad", "infiniband_verbs",
                                             "misc", "net"}), ("/dev", {"infiniband"})):
            expected = sorted(ours.union(os.listdir(folder) if os.path.isdir(folder) else []))
            for script in (f"ls -A {folder}", f"cd {folder}; ls -lA >/dev/null; ls -A",
                           f"find {folder}/ -mindepth 1 -maxdepth 1 -size -99999 -printf '%f\\n'",
                           f"/usr/bin/python3 -c 'import os; print(*os.listdir(\"{folder}\"))'",
                           f"verbs_peer scan {folder}", f"verbs_peer glob '{folder}/*'"):
                with self.subTest(script):
                    names = [os.path.basename(each) for each in self.shell(script).out.split()]
                    hidden = [each for each in expected if each[0] == "." and "glob" in script]
                    self.assertEqual(sorted(names + hidden), expected)

    def test_relative_paths_lead_from_the_hosts_folders_to_the_device(self):
        lines = self.shell(f"""
            cd /sys/class; cat infiniband/mlx5_0/ports/1/lid net/ibwick0/mtu
            cd /sys/bus/pci/devices; cat {FUNCTION}/vendor; realpath {FUNCTION}/driver
            cd /; test -c dev/infiniband/uverbs0; ! test -e sys/class/net/ibwick1""", "--node", "4")
        self.assertEqual(lines.out.split(),
                         ["0x4", "2044", "0x15b3", "/sys/bus/pci/drivers/mlx5_core"])

    def test_sysfs_cannot_be_written(self):
        job = self.shell("""
            ! echo 1500 >/sys/class/net/ibwick0/mtu; ! echo x | tee /sys/class/net/ibwick0/type
            cd /sys/class/net/ibwick0; ! echo 1500 >mtu; cat mtu type""", before=("unshare", "-r"))
        self.assertEqual((job.out.split(), job.err.count("Permission denied")),
                         (["x", "2044", "32"], 3))


if __name__ == "__main__":
    unittest.main()
