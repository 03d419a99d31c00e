"""The thread that polls does the adapter's work, and gives its core to a peer that needs it."""

import os
import resource
import shutil
import unittest
from pathlib import Path

from wick_testing.shim import ShimTest, free_port

ONE_CORE = f"taskset -c {min(os.sched_getaffinity(0))}"
PYTHON = "/usr/bin/python3"


class Polling(ShimTest):
    def setUp(self):
        super().setUp()
        self.use_terminal_as_input()

    def sleeps_in(self, program):
        """How often a thread of its server, its client or their fabric, went to sleep."""
        before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_nvcsw
        port = free_port()
        self.pair(f"{program} -p {port}", f"{program} 127.0.0.1 -p {port}", port=port)
        return resource.getrusage(resource.RUSAGE_CHILDREN).ru_nvcsw - before

    def test_no_helper_wakes_for_each_message_of_ucp_or_uct(self):
        for transport, test in (("rc_x", "tag_lat"), ("dc_x", "tag_lat"), ("ud_x", "tag_lat"),
                                ("rc_x", "am_lat -x rc_mlx5 -d mlx5_0:1")):
            with self.subTest(transport=transport, test=test):
                self.environment.update(UCX_TLS=transport)
                self.assertLess(self.sleeps_in(f"ucx_perftest -n 50000 -t {test}"), 50000)

    def test_a_ucx_that_is_loaded_privately_with_several_threads_and_adapters(self):
        script = shutil.copy(Path(__file__).with_name("ucx_by_dlopen.py"), self.folder)
        self.environment.update(UCX_TLS="rc_x")
        job = self.wick("run", "--node", "1,2", "--expect-traffic", "--",
                        PYTHON, script, "mlx5_0", "mlx5_1", "mlx5_1")
        self.assertNotRegex(job.out, "UCX +(ERROR|WARN)")
        calls = [float(word) for word in job.out.split()]
        self.assertEqual(len(calls), 3)
        self.assertLessEqual(max(calls), 6)

    def test_any_program_finds_wick_progress_and_may_call_it_with_no_device_open(self):
        code = "import ctypes; print(ctypes.CDLL(None).wick_progress())"
        self.assertEqual(self.wick("run", "--", PYTHON, "-c", code).out, "0\n")

    # At a time slice for each message, these would take many minutes.
    def test_pollers_share_one_core(self):
        self.environment.update(UCX_TLS="rc_x")
        for program in ("ib_send_lat -F -n 200000", "ucx_perftest -t tag_lat -n 200000",
                        "ucx_perftest -t tag_lat -T 2 -M multi -n 50000"):
            with self.subTest(program):
                port = free_port()
                command = f"{ONE_CORE} {program} -p {port}"
                self.pair(command, f"{command} 127.0.0.1", port=port)


if __name__ == "__main__":
    unittest.main()
