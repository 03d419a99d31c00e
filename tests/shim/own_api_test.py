"""Wick's own API on a fabric across processes, with no shim."""

import json
import signal
import unittest

from wick_testing.shim import ShimTest, wait_for


def seat(node, more=""):
    return f"emu:fabric=test,node={node}{more}"


class OwnApi(ShimTest):
    more_programs = ("device_tests", "example_write")

    def selftest(self, device, *options):
        return ["wick", "selftest", "--json", "--device", device, *options]

    def program(self, name, device, **environment):
        return self.start(self.prefix / "bin" / name,
                          env={**self.environment, "WICK_DEVICE": device, **environment})

    def expect_same_payload(self, *jobs):
        crcs = {json.loads(job.finish().out)["payload"]["crc32"] for job in jobs}
        self.assertEqual(len(crcs), 1)

    def test_two_processes_pass_the_selftest_and_leave_nothing_behind(self):
        for link in ("", ",roce"):
            with self.subTest(link):
                self.expect_same_payload(
                    self.start(*self.selftest(seat(1, link), "--listen", "./meeting")),
                    self.start(*self.selftest(seat(2, link), "--connect", "./meeting",
                                              "--payload", "/bin/sh", "--fault", "drop=0.001")))
                wait_for(lambda: not self.services(), "the service to end")

    def test_it_talks_to_a_program_on_libibverbs(self):
        for link in ("ib", "roce"):
            with self.subTest(link):
                self.expect_same_payload(
                    self.on_node(1, self.selftest("devx:mlx5_0", "--listen", "./meeting"),
                                 "--link", link, "--expect-traffic"),
                    self.start(*self.selftest(seat(2), "--link", link, "--connect", "./meeting",
                                              "--payload", "/bin/sh")))

    def test_the_drivers_tests_pass_on_either_link(self):
        for link in ("", ",roce"):
            with self.subTest(link):
                self.assertIn("PASSED", self.program("device_tests", seat(3, link)).finish().out)

    def test_a_fabric_that_is_up_needs_no_wick_on_the_path(self):
        job = self.program("example_write", seat(1), PATH="/nowhere").finish(1)
        self.assertIn("fabric 'test': it is not up, and there is no wick on PATH", job.err)
        self.wick("fabric", "up", "test")
        self.assertIn("hello", self.program("example_write", seat(1), PATH="/nowhere").finish().out)
        self.assertGreater(self.node_status(1)["counters"]["port_xmit_packets"], 0)

    def test_a_killed_process_frees_its_seat(self):
        self.wick("fabric", "up", "test")
        job = self.start(*self.selftest(seat(5), "--listen", "./meeting"))
        wait_for(lambda: self.node_status(5)["processes"], "the process to join")
        job.send(signal.SIGKILL)
        wait_for(lambda: not self.node_status(5)["processes"], "the process to go")

    def test_a_wrong_name_is_explained(self):
        self.wick("fabric", "up", "test")
        for device, words in (("emu:node=2", "node=N needs fabric=NAME"),
                              ("emu:fabric=", "'' cannot name a fabric"),
                              ("emu:fabric=a/b", "'a/b' cannot name a fabric"),
                              (seat(0), "there is no node '0'"),
                              (seat(255), "no node 255; the fabric's nodes go from 1 to 254"),
                              (seat("two"), "there is no node 'two'"),
                              (seat(1, ",tap=t0"), "'tap=t0' cannot go with fabric=NAME"),
                              (seat(1, ",nodes=2"), "no setting 'nodes=2'"),
                              (seat(1, ",roce"), "its link is ib, not roce")):
            with self.subTest(device):
                self.assertIn(words, self.program("example_write", device).finish(1).err)
        self.assertIn("takes --fabric and --node",
                      self.wick("run", "--device", seat(1), "--", "true", status=2).err)


if __name__ == "__main__":
    unittest.main()
