"""`wick run --isolate`, for programs that make their system calls themselves."""

import os
import re
import shutil
import unittest
import urllib.request

from wick_testing.shim import ShimTest, free_port, is_listening, wait_for

EXPORTER = "prometheus-node-exporter"


class Isolation(ShimTest):
    def setUp(self):
        super().setUp()
        # It may be unpacked where the unprivileged user cannot read.
        self.exporter = shutil.copy(shutil.which(EXPORTER), self.folder)

    def test_a_static_program_sees_the_device_beside_the_hosts_files(self):
        job = self.wick("run", "--isolate", "--node", "3", "--", "busybox", "sh", "-ec", """
            cat /sys/class/infiniband/mlx5_0/ports/1/lid /sys/bus/pci/devices/7763:00:01.0/vendor
            readlink -f /sys/class/net/ibwick0/device; ls /dev/infiniband | xargs
            ls /sys/class/net | xargs; cat /sys/class/net/lo/type; head -c 3 /dev/zero | wc -c
            id -u; ! echo 1 2>/dev/null >/sys/class/net/ibwick0/mtu""")
        self.assertEqual(job.out.splitlines(), [
            "0x3", "0x15b3", "/sys/devices/pci7763:00/7763:00:01.0", "issm0 rdma_cm umad0 uverbs0",
            " ".join(sorted([*os.listdir("/sys/class/net"), "ibwick0"])), "772", "3",
            str(os.geteuid() or 65534)])
        self.assertFalse(os.path.exists("/sys/class/net/ibwick0"))

    def test_verbs_programs_and_terminals_work_there_too(self):
        self.pair("rping -s -a 198.18.0.1 -C 3", "rping -c -a 198.18.0.1 -C 3", "--isolate")
        job = self.shell("/usr/bin/python3 -c 'import os; print(os.ttyname(os.openpty()[1]))'; "
                         "ls /sys/class/net | grep -c wick", "--isolate", before=("unshare", "-r"))
        self.assertRegex(job.out, r"\A/dev/(.host/)?pts/\d+\n1\n\Z")

    def test_an_exporter_reports_the_port_and_counters_that_rise(self):
        port = free_port()
        exporter = self.on_node(
            1, [self.exporter, f"--web.listen-address=127.0.0.1:{port}",
                "--collector.disable-defaults", "--collector.infiniband"], "--isolate")
        wait_for(lambda: is_listening(port), "the exporter")

        def metric(name):
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            with direct.open(f"http://127.0.0.1:{port}/metrics", timeout=20) as page:
                text = page.read().decode()
            return float(re.search(rf'(?m)^node_infiniband_{name}{{.*"mlx5_0".*}} (.*)$', text)[1])

        self.assertEqual([metric(name) for name in ("info", "state_id", "rate_bytes_per_second",
                                                    "port_data_received_bytes_total")],
                         [1, 4, 200e9 / 8, 0])
        for rounds in (1, 2):
            self.pair("rping -s -a 198.18.0.1 -S 10000 -C 50",
                      "rping -c -a 198.18.0.1 -S 10000 -C 50")
            wait_for(lambda: metric("port_data_received_bytes_total") > rounds * 50 * 10000,
                     "the counter to rise")
        self.assertNotIn("--isolate", exporter.err)

    def test_a_go_program_without_it_gets_one_line_of_advice(self):
        job = self.shell(f"{self.exporter} --version; {self.exporter} --version", "--quiet")
        self.assertRegex(job.err, rf"\Awick: {EXPORTER} is a Go program.*--isolate'\n\Z")
        self.assertIn("--isolate", self.wick("run", "--", "busybox", "true", status=1).err)

    def test_a_host_without_user_namespaces_is_told_so(self):
        job = self.start("unshare", "-r", "sh", "-c", """
            echo 0 >/proc/sys/user/max_user_namespaces; echo 0 >/proc/sys/user/max_mnt_namespaces
            wick run --isolate -- echo started""").finish(1)
        self.assertEqual(job.out, "")
        self.assertIn("it needs user namespaces", job.err)


if __name__ == "__main__":
    unittest.main()
