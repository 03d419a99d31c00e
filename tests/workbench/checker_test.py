"""The checker, faults and traces under wick run."""

import re
import signal
import unittest

from wick_testing import shim
from wick_testing.workbench import WorkbenchTest

FATAL, WARNING, EXPLAINED = "fatal", "a warning", "an error completion"
BUGS = {
    "changed-buffer":
    (FATAL, r"node 1, QP \w+: the buffer of send WQE 0 changed while it was in flight, so QP"),
    "deregistered-send": (FATAL, r"key \w+: it was deregistered while send WQE 0 of QP"),
    "deregistered-receive": (FATAL, r"node 2, key \w+: it was deregistered while a receive"),
    "unmapped": (FATAL, r"QP \w+: the memory of WQE 0 was unmapped while in use"),
    "cq-overrun": (FATAL, r"CQ \w+: overrun"),
    "mtu-mismatch": (FATAL, r"its path MTU is 512, but that of its peer, QP \w+ at LID 1, is 1024"),
    "psn-mismatch": (FATAL, r"its peer, QP \w+ at LID 1, starts at PSN 0x7, but it expects 0"),
    "read-depth": (FATAL, r"has a read depth of 4, but it serves only 1"),
    "leak": (WARNING, r"objects were never destroyed: 1 CQ, 1 PD"),
    "stale-lkey": (EXPLAINED, r"local protection error: .*key"),
    "key-of-another-pd": (EXPLAINED, r"local protection error: .*PD"),
    "past-local-region": (EXPLAINED, r"local protection error: .*outside"),
    "wrong-rkey": (EXPLAINED, r"node 2, QP .*key(.|\n)*node 1, .*remote access error"),
    "past-remote-region": (EXPLAINED, r"node 2, QP .*outside(.|\n)*remote access error"),
    "qp-forbids-writes": (EXPLAINED, r"node 2, QP .*write(.|\n)*remote invalid request"),
    "read-into-read-only": (EXPLAINED, r"local protection error: .*lacks the right"),
    "short-receive": (EXPLAINED, r"node 2, QP .*local length error"),
    "no-receive": (EXPLAINED, r"RNR retries ran out"),
    "peer-never-connected": (EXPLAINED, r"its peer, QP \w+ at LID 2, is not connected"),
    "misaligned-atomic": (EXPLAINED, r"node 2, QP .*multiple of its size"),
}


class Checker(WorkbenchTest):
    def run_bug(self, *words, check=("--check=fatal",), status=0):
        return self.wick("run", "--quiet", "--node", "1,2", *check, "--", "classic_bugs", *words,
                         status=status).err

    def test_each_bug_gets_its_report_and_its_twin_none(self):
        for name, (severity, report) in BUGS.items():
            with self.subTest(name):
                self.assertRegex(self.run_bug(name, status=int(severity == FATAL)), report)
                self.assertEqual(self.run_bug(name, "mended"), "")

    def test_the_other_levels(self):
        self.assertIn("changed while", self.run_bug("changed-buffer", check=["--check=warn"]))
        self.assertEqual(self.run_bug("changed-buffer", check=[]), "")
        self.assertEqual(len(self.run_bug("stale-lkey", check=[]).splitlines()), 1)
        self.assertEqual(self.run_bug("stale-lkey", check=["--check=off"]), "")

    def test_only_strict_sees_a_change_to_the_last_word_of_a_write(self):
        self.assertEqual(self.run_bug("changed-last-word"), "")
        report = "the buffer of send WQE 1 changed while it was in flight"
        self.assertIn(report, self.run_bug("changed-last-word", check=["--strict"]))
        fatal = ["--strict", "--check=fatal"]
        self.assertIn(report, self.run_bug("changed-last-word", check=fatal, status=1))
        self.assertEqual(self.run_bug("changed-last-word", "mended", check=fatal), "")

    def test_peers_in_separate_runs_are_compared(self):
        port = shim.free_port()
        server = self.on_node(1, f"ibv_rc_pingpong -p {port} -s 64 -n 1 -m 512", "--check=warn")
        self.wait_for_listener(server, port=port)
        client = self.on_node(2, f"ibv_rc_pingpong -p {port} -s 64 -n 1 127.0.0.1",
                              "--check=fatal").finish(1)
        self.assertRegex(client.err,
                         "its path MTU is 1024, but that of its peer, .* at LID 1, is 512")

    def test_perftest_and_the_self_test_pass(self):
        for command in ("ib_write_bw", "ib_send_bw", "ib_read_bw", "ib_atomic_bw", "ib_write_lat",
                        "ib_send_lat", "ib_send_bw -c UD -s 1024", "ib_send_bw --use-srq",
                        "ib_write_bw -c DC"):
            with self.subTest(command):
                self.stock_pair(command + " -F -n 600", "--check=fatal")
        self.wick("selftest", "--check=fatal")


class Kindnesses(WorkbenchTest):
    def test_strict_believes_the_first_answer_that_nobody_listens(self):
        """A peer that is about to listen has only until the last request to do so."""
        for options, requests in (([], 4), (["--strict"], 1)):
            job = self.wick("run", "--node", "1,2", "--pcap", "wire", *options, "--", "sh", "-c",
                            "! rping -c -I 198.18.0.1 -a 198.18.0.2")
            self.assertIn("RDMA_CM_EVENT_REJECTED", job.err)
            packets = self.wick("decode", "wire").out
            self.assertEqual(packets.count("LID 1 > LID 2 UD send qp=0x1 "), requests, packets)


class Faults(WorkbenchTest):
    def test_a_run_prints_its_seed_and_each_faults_count(self):
        job = self.stock_pair("ibv_rc_pingpong -n 20", "--seed", "9", "--fault",
                              "duplicate@3:node=2,drop=1:node=7")
        self.assertIn(
            "wick: seed 9; drop=1:node=7 fired 0 times; duplicate@3:node=2 fired 1 time\n", job.err)

    def test_a_command_fails_and_a_device_dies(self):
        self.assertIn(
            "Couldn't create QP",
            self.wick("run", "--fault", "fail:command=CREATE_QP", "--", "ibv_rc_pingpong",
                      status=1).err)
        watcher = self.start("wick", "run", "--fault", "fatal:at=200ms", "--", "stdbuf", "-oL",
                             "ibv_asyncwatch")
        shim.wait_for(lambda: "IBV_EVENT_DEVICE_FATAL" in watcher.out, "the fatal event")

    def test_a_live_fabric_takes_the_same_faults(self):
        self.wick("fabric", "up", "test")
        watcher = self.on_node(3, "stdbuf -oL ibv_asyncwatch")
        shim.wait_for(lambda: "async event FD" in watcher.out, "the watcher")
        self.wick("fabric", "fault", "test", "flap:node=3:for=50ms,duplicate=0.5")
        shim.wait_for(lambda: re.search("PORT_ERR(.|\n)*PORT_ACTIVE", watcher.out), "the flap")

        def duplicates_after_traffic():
            port = shim.free_port()
            self.pair(f"ibv_rc_pingpong -p {port} -n 50",
                      f"ibv_rc_pingpong -p {port} -n 50 127.0.0.1", port=port)
            return self.status()["faults"]["duplicate=0.5"]
        count = duplicates_after_traffic()
        self.assertGreater(count, 50)
        self.wick("fabric", "fault", "test", "--clear")
        self.assertEqual(duplicates_after_traffic(), count)
        self.assertIn("unknown fault 'dorp'",
                      self.wick("fabric", "fault", "test", "dorp=1", status=2).err)


class Traces(WorkbenchTest):
    def test_a_programs_trace_replays(self):
        self.wick("run", "--node", "1,2", "--trace", "trace", "--", "classic_bugs", "short-receive")
        self.assertEqual(self.json("replay", "trace")["replayed"]["completions"], 2)
        self.assertIn("local length error", self.wick("decode", "trace", "--errors").out)

    def test_two_processes_share_a_trace(self):
        self.stock_pair("ibv_rc_pingpong -n 100", "--trace", "trace")
        self.assertEqual(len(self.json("decode", "trace", "--kind", "send")["records"]), 200)
        self.assertEqual(self.json("replay", "trace")["replayed"]["completions"], 400)

    def test_a_killed_process_leaves_a_readable_trace(self):
        port = shim.free_port()
        server = self.on_node(1, f"ibv_rc_pingpong -p {port} -n 1000000000", "--trace", "trace")
        self.wait_for_listener(server, port=port)
        self.on_node(2, f"ibv_rc_pingpong -p {port} -n 1000000000 127.0.0.1")
        shim.wait_for(lambda: (self.folder / "trace").stat().st_size > 1 << 20, "traffic")
        server.send(signal.SIGKILL)
        self.assertIn(" completion ", self.wick("decode", "trace", status=None).out)

    def test_a_profile_shapes_the_device(self):
        profile = self.write("profile",
                             "wick_profile = 1\nboard_id = MINE\ngeneral.log_max_cq_sz = 10\n")
        self.assertRegex(
            self.wick("run", "--model", profile, "--", "ibv_devinfo", "-v").out,
            r"MINE(.|\n)*max_cqe:\s+1023\n")


if __name__ == "__main__":
    unittest.main()
