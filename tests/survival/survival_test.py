"""Programs that die, fork, run short and misbehave under `wick run`, which must lose nothing."""

import os
import re
import subprocess
import unittest

from wick_testing.shim import ShimTest, wait_for

CONTAINER = ["unshare", "--map-current-user", "--pid", "--fork", "--kill-child", "--mount-proc"]


class Survival(ShimTest):
    def cases(self, pattern):
        listing = self.start("survival_tests", "--gtest_list_tests", f"--gtest_filter={pattern}")
        for suite, names in re.findall(r"(?m)^(\S+\.)\n((?:  .*\n)+)", listing.finish().out):
            yield from (suite + line.split()[0] for line in names.splitlines())

    def run_each(self, pattern, *options, before=(), **how):
        """Each case gets a process of its own, since many change their process for good."""
        cases = list(self.cases(pattern))
        self.assertTrue(cases)
        for case in cases:
            with self.subTest(case):
                job = self.start("wick", "run", "--node", "1,2", *options, "--", *before,
                                 "survival_tests", f"--gtest_filter={case}", **how)
                self.assertIn("[  PASSED  ] 1 test", job.finish(seconds=120).out)

    def test_on_infiniband(self):
        self.run_each("-RealTime.*", "--link", "ib")

    def test_on_roce(self):
        self.run_each("By/*:Errors.*:Children.AWorker*", "--link", "roce")

    def test_the_checker_blames_no_thread_for_sharing(self):
        self.run_each("Threads.Many*:Hooks.*", "--check=fatal")

    def test_real_time_threads(self):
        if subprocess.run(["chrt", "2", "true"], stderr=subprocess.DEVNULL).returncode != 0:
            self.skipTest("real-time priorities are not allowed")
        self.run_each("RealTime.*", user=os.geteuid())

    def test_valgrind_finds_nothing(self):
        self.run_each("Hooks.*:Errors.AFreed*", before=("valgrind", "-q", "--error-exitcode=9"))

    def in_container(self, node, script):
        return self.start(*CONTAINER, "wick", "run", "--fabric", "test", "--node", node, "--",
                          "sh", "-ec", script)

    def test_a_fabric_outlasts_the_command_in_whose_container_it_began(self):
        first = self.in_container(1, "touch began; until [ -e joined ]; do sleep 0.05; done")
        wait_for((self.folder / "began").exists, "the first container")
        sink = self.in_container(2, "touch joined; verbs_peer sink 7")
        wait_for(lambda: "listening" in sink.out and "other containers" in first.err, "the sink")
        source = self.in_container(3, "verbs_peer source 7 2")
        wait_for(lambda: "streaming" in source.out, "the source")
        (self.folder / "stop-7").touch()
        sent = re.search(r"sent (\d+)", source.finish().out)[1]
        self.assertIn(f"received {sent}\n", sink.finish().out)
        first.finish()

    def test_the_peer_of_a_killed_container_is_disconnected(self):
        sink = self.on_node(1, "verbs_peer sink 7")
        wait_for(lambda: "listening" in sink.out, "the sink")
        source = self.in_container(2, "verbs_peer source 7 1")
        wait_for(lambda: "streaming" in source.out, "the source")
        source.kill()
        self.assertIn("RDMA_CM_EVENT_DISCONNECTED", sink.finish().out)

    def test_a_run_that_lacks_descriptors_leaves_no_service(self):
        statuses = set()
        for count in (4, *range(8, 20), 200):
            job = self.start("prlimit", f"--nofile={count}", "wick", "run", "--fabric", "test",
                             "--", "true").finish(None)
            statuses.add(job.process.returncode == 0)
            wait_for(lambda: not self.services(), f"the service to leave, with {count} descriptors")
        self.assertEqual(statuses, {False, True})


if __name__ == "__main__":
    unittest.main()
