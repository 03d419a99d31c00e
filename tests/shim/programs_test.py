"""Debian's verbs and rdma_cm programs, unmodified, between two nodes."""

import unittest

from wick_testing.shim import ShimTest, free_port, wait_for

PERFTESTS = [f"ib_{verb}_{what}" for verb in ("send", "write", "read", "atomic")
             for what in ("bw", "lat")]


class Programs(ShimTest):
    def over_tcp(self, command, *options):
        port = free_port()
        return self.pair(f"{command} -p {port}", f"{command} -p {port} 127.0.0.1", *options,
                         port=port)

    def perftest_with_cm(self, name, *options):
        _, client = self.pair(f"{name} -F -R -n 20", f"{name} -F -R -n 20 198.18.0.1", *options)
        self.assertRegex(client.out, r"(?m)^ \d+ +20 ")

    def rping(self, address, *options):
        _, client = self.pair(f"rping -s -a {address} -V -C 10",
                              f"rping -c -a {address} -V -v -C 10", *options)
        self.assertEqual(client.out.count("ping data: rdma-ping-"), 10)

    def test_the_device_is_described(self):
        output = self.wick("run", "--node", "7", "--", "ibv_devinfo", "-v").out
        for pattern in (r"fw_ver:\s+20\.37\.1700", r"max_qp:\s+131072", r"max_sge:\s+30",
                        r"state:\s+PORT_ACTIVE", r"port_lid:\s+7\n", r"max_vl_num:\s+4 ",
                        r"GID\[  0\]:\s+fe80:0000:0000:0000:0002:c903:0000:0007"):
            self.assertRegex(output, pattern)
        output = self.wick("run", "--model", "cx7", "--node", "7", "--", "ibstat").out
        for line in ("CA type: MT4129", "State: Active", "Base lid: 7", "Rate: 400"):
            self.assertIn(line, output)

    def test_ping_pongs(self):
        for name, flags in (("rc", "-c"), ("rc", "-c -e"), ("rc", "-c -N -t"), ("uc", "-c"),
                            ("ud", "-c -s 1024"), ("srq", "-c"), ("xsrq", "")):
            with self.subTest(name=name, flags=flags):
                server, client = self.over_tcp(f"ibv_{name}_pingpong -n 200 {flags}")
                self.assertIn("success" if name == "xsrq" else "usec/iter", client.out)
                self.assertNotIn("invalid data", server.out + client.out)

    def test_every_roce_gid_carries_traffic(self):
        for index in range(4):
            for name, flags in (("rc", ""), ("ud", "-s 1024")):
                with self.subTest(index=index, name=name):
                    self.over_tcp(f"ibv_{name}_pingpong -n 20 -c -g {index} {flags}",
                                  "--link", "roce")

    def test_perftest(self):
        for name in PERFTESTS:
            with self.subTest(name):
                _, client = self.over_tcp(f"{name} -F -n 20")
                self.assertRegex(client.out, r"(?m)^ \d+ +20 ")

    def test_perftest_with_rdma_cm(self):
        for name in PERFTESTS:
            with self.subTest(name):
                self.perftest_with_cm(name)

    def test_perftest_with_rdma_cm_on_roce(self):
        for name in PERFTESTS:
            with self.subTest(name):
                self.perftest_with_cm(name, "--link", "roce")

    def test_perftest_on_dc(self):
        for verb in ("write", "read", "send"):
            with self.subTest(verb):
                _, client = self.over_tcp(f"ib_{verb}_bw -F -c DC -n 200")
                self.assertRegex(client.out, r"(?m)^ 65536 +200 ")

    def test_perftest_to_a_multicast_group(self):
        for link, gid in (("ib", 0), ("roce", 1)):
            with self.subTest(link):
                _, client = self.over_tcp(f"ib_send_bw -F -n 20 -s 64 -c UD -g -x {gid}",
                                          "--link", link)
                self.assertRegex(client.out, r"(?m)^ 64 +20 ")

    def test_perftest_with_many_qps_and_all_sizes(self):
        self.over_tcp("ib_write_bw -F -q 8 -b -n 200")
        self.over_tcp("ib_read_bw -F -a -n 5")

    def test_rping(self):
        for link in ("ib", "roce"):
            for address in ("127.0.0.1", "198.18.0.1"):
                with self.subTest(link=link, address=address):
                    self.rping(address, "--link", link)

    def test_rping_under_loss(self):
        self.rping("198.18.0.1", "--fault", "drop=0.05,duplicate=0.05,reorder=0.05,corrupt=0.02")

    def test_the_other_rdma_cm_programs(self):
        for link in ("ib", "roce"):
            for command in ("ucmatose", "udaddy", "rstream -C 10 -I 2 -S 4096 -T v"):
                with self.subTest(link=link, command=command):
                    self.pair(command, command + " -s 198.18.0.1", "--link", link)

    def test_multicast(self):
        for link in ("ib", "roce"):
            with self.subTest(link):
                options = ("--link", link, "--expect-traffic")
                # Both sleep for three seconds after joining.
                receiver = self.on_node(1, "mckey -m 239.1.1.1 -b 198.18.0.1", *options)
                wait_for(lambda: any(each["qps"] for each in self.node_status(1)["processes"]),
                         "the receiver")
                self.on_node(2, "mckey -m 239.1.1.1 -b 198.18.0.2 -s", *options).finish()
                self.assertIn("10 received", receiver.finish().err)

    def test_qperf(self):
        # Once it has sent its results, the server's child dies in ibv_destroy_qp, on Linux too:
        # with rdma_cm, qperf 0.4.11 destroys the QP of its listener, which has none.
        port = free_port()
        _, client = self.pair(f"qperf -lp {port}",
                              f"qperf 127.0.0.1 -lp {port} -t 1 -cm1 rc_lat rc_bw quit", port=port)
        self.assertRegex(client.out, r"(?s)latency  =.*bw  =")

    def test_libfabric(self):
        port = free_port()
        command = "fi_pingpong -p verbs -e msg -c -I 10 -S 64"
        _, client = self.pair(f"{command} -B {port}", f"{command} -P {port} 127.0.0.1", port=port)
        self.assertRegex(client.out, r"(?m)^64 +10 +=10 ")


if __name__ == "__main__":
    unittest.main()
