"""`wick run` as a prefix, and the device as programs find it."""

import signal
import unittest

from wick_testing.shim import ShimTest, wait_for

PORT = "/sys/class/infiniband/mlx5_0/ports/1"


class Launcher(ShimTest):
    def test_output_status_and_signals_pass_through(self):
        job = self.shell("echo out; echo err >&2; exit 7", "--quiet", status=7)
        self.assertEqual((job.out, job.err), ("out\n", "err\n"))
        job = self.start("wick", "run", "--", "sh", "-c", "echo up; exec sleep 60")
        wait_for(lambda: job.out, "the command")
        job.process.send_signal(signal.SIGTERM)
        job.finish(128 + signal.SIGTERM)
        self.assertEqual((self.services(), list(self.runtime.iterdir())), ([], []))

    def test_a_program_that_opens_no_device_gets_no_thread(self):
        job = self.shell("grep Threads /proc/self/status; ! grep wick-kernel /proc/self/maps")
        self.assertEqual(job.out, "Threads:\t1\n")
        self.assertIn("0 processes opened the device", job.err)

    def test_a_run_with_no_traffic_can_be_made_to_fail(self):
        job = self.shell("ibv_devinfo", "--expect-traffic", status=1)
        self.assertIn("no traffic moved", job.err)

    def test_bad_input_names_its_cause(self):
        for options, status, words in (
                ("-- no-such-program", 127, "command not found"),
                ("-- busybox true", 1, "statically linked"),
                ("--node 0 -- true", 2, "from 1 to 254"),
                ("--node 255 -- true", 2, "from 1 to 254"),
                ("--node 1,1 -- true", 2, "--node"),
                ("--fabric a/b -- true", 2, "cannot name a fabric"),
                ("--fault explode -- true", 2, "explode"),
                ("--pcap /nowhere/x -- true", 1, "/nowhere/x")):
            with self.subTest(options):
                self.assertIn(words, self.wick("run", *options.split(), status=status).err)

    def test_too_little_shared_memory_is_named(self):
        job = self.start("sh", "-c", "ulimit -f 64; wick run -- ibv_devinfo").finish(None)
        self.assertNotEqual(job.process.returncode, 0)
        self.assertIn("shared memory", job.err)

    def test_the_tree_has_a_real_ones_links(self):
        lines = self.shell("cd /sys/class/infiniband; readlink -f mlx5_1/device; ls; "
                           "cat mlx5_1/device/vendor ../infiniband_verbs/uverbs1/ibdev "
                           "mlx5_1/ports/1/lid", "--node", "3,9").out.split()
        self.assertRegex(lines[0], r"^/sys/devices/pci\w+:00/\w+:\w\w:\w\w\.0$")
        self.assertEqual(lines[1:], ["mlx5_0", "mlx5_1", "0x15b3", "mlx5_1", "0x9"])

    def test_counters_read_alike_by_every_means(self):
        path = f"{PORT}/counters/port_xmit_data"
        lines = self.shell(f"""
            cat {path}; verbs_tests --gtest_filter='Paging.*' >&2
            cat {path}; read count <{path}; echo $count; sed -n p {path}
            /usr/bin/python3 -c 'print(open("{path}").read())'
            verbs_peer print {path}
            cat {PORT}/counters/* {PORT}/hw_counters/* >/dev/null""", "--node", "1,2").out.split()
        self.assertEqual((lines[0], len(lines), len(set(lines[1:]))), ("0", 6, 1))
        self.assertGreater(int(lines[1]) * 4, 60000)

    def test_on_roce_the_gids_name_an_interface_with_the_nodes_address(self):
        lines = self.shell(f"""
            cd {PORT}; cat gids/3 gid_attrs/types/2 gid_attrs/types/3 gid_attrs/ndevs/3
            ls ../../device/net; verbs_peer interfaces""", "--link", "roce", "--node", "5")
        gid, first, second, name, listed, *interfaces = lines.out.splitlines()
        self.assertEqual((gid, first, second, listed),
                         ("0000:0000:0000:0000:0000:ffff:c612:0005", "IB/RoCE v1", "RoCE v2", name))
        self.assertIn(f"{name} 198.18.0.5", interfaces)
        self.assertIn("lo 127.0.0.1", interfaces)

    def test_the_shim_loads_no_rdma_core_of_its_own(self):
        # A program may bring another release, as those of conda do.
        maps = self.wick("run", "--", "/usr/bin/python3", "-c", """if True:
            open("/dev/infiniband/uverbs0")
            print(open("/proc/self/maps").read())""").out
        self.assertIn("libwick-kernel", maps)
        self.assertNotIn("libmlx5", maps)


if __name__ == "__main__":
    unittest.main()
