"""The workbench on a guest's device, where nothing but PCI leads to the model."""

import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path

from wick_testing.guest import WICK, GuestTest

DEVIATIONS = {"general.log_max_cq_sz = 20": "QUERY_HCA_CAP reply.log_max_cq_sz",
              "atomic.atomic_size_dc = 8": "QUERY_HCA_CAP reply.atomic_size_dc",
              "paging.ud_send = 0": "QUERY_HCA_CAP reply.ud_send",
              "board_id = PLANTED": "QUERY_ADAPTER reply.vsd_contd_psid"}


class Lockstep(GuestTest):
    OPTIONS = ["--bind", "vfio", "--check=fatal"]
    STEPS = {"lockstep": "wick selftest --against emu --trace run.trace",
             "replay": "wick replay run.trace",
             "umrs": "wick decode run.trace | grep -Eo 'send UMR|wqe_opcode=0x25|FAULT_RESUME'",
             "cmd": "wick cmd QUERY_HCA_CAP op_mod=1",
             "reg": "wick reg PMTU",
             "clone": "wick info --save-profile saved\nwick selftest --device emu --model saved"}

    def test_the_device_agrees_with_the_model(self):
        self.expect("lockstep", "The device and the model agree")

    def test_a_trace_replays_on_the_device(self):
        self.expect("replay", "The replay agrees")

    def test_a_completion_is_recorded_before_the_command_that_waited_for_it(self):
        lines = self.output("umrs").splitlines()
        self.assertGreater(lines.count("FAULT_RESUME"), 2)
        outstanding = 0
        for line in lines:
            outstanding += {"send UMR": 1, "wqe_opcode=0x25": -1}.get(line, 0)
            self.assertIn(outstanding, [0] if line == "FAULT_RESUME" else range(17))

    def test_poking_and_cloning(self):
        self.assertRegex(self.output("cmd"), r"log_max_qp +0x11")
        self.assertRegex(self.output("reg"), r"max_mtu +0x1000")
        self.expect("clone", "pcie width", "Self-test passed")


class StrictGuest(GuestTest):
    OPTIONS = ["--strict"]
    STEPS = {"bug": "classic_bugs changed-last-word"}

    def test_a_change_to_the_last_word_of_a_write_is_reported(self):
        self.output("bug")
        self.assertIn("the buffer of send WQE 1 changed while it was in flight", self.log)


class LinuxUnderTheChecker(GuestTest):
    OPTIONS = ["--check=fatal"]
    STEPS = {"rc": "pair 'ibv_rc_pingpong -e -n 50' ibv_rc_pingpong -e -n 50 127.0.0.1",
             "writes": "pair 'ib_write_bw -F -n 50' ib_write_bw -F -n 50 127.0.0.1",
             "unload": "rmmod mlx5_ib mlx5_core"}

    def test_its_drivers_break_no_rule(self):
        for step in self.STEPS:
            self.output(step)
        self.assertNotIn("--check=fatal", self.log)


class Guests(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def wick(self, *words, status=0):
        done = subprocess.run(
            [WICK, *words], cwd=self.folder, timeout=600, text=True,
            env={**os.environ, "PATH": f"{WICK.parent}:{os.environ['PATH']}"},
            stdin=subprocess.DEVNULL, capture_output=True)
        self.assertEqual(done.returncode, status, done.stdout[-3000:] + done.stderr[-3000:])
        return done.stdout

    def differences(self, *options):
        result = json.loads(
            self.wick("vm", "--bind", "vfio", *options, "--", "wick", "selftest", "--against",
                      "emu", "--json", status=1))
        return {f"{each['subject']} {each['field']}" for each in result["differences"]}

    def test_lockstep_names_each_planted_deviation(self):
        (self.folder / "planted").write_text("\n".join(["wick_profile = 1", *DEVIATIONS]))
        self.assertEqual(self.differences("--model", "planted"), set(DEVIATIONS.values()))
        self.assertIn("CREATE_QP reply.status",
                      self.differences("--fault", "fail@2:command=CREATE_QP:status=3"))

    def test_info_explains_a_device_that_is_stuck(self):
        text = self.wick("vm", "--bind", "vfio", "--fault", "stuck", "--", "wick", "info",
                         "--boot-timeout", "1", status=1)
        self.assertRegex(text, r"init segment(.|\n)*initializing +yes(.|\n)*health buffer")

    def test_the_start_of_linux_decodes_and_replays(self):
        for link in ("ib", "roce"):
            with self.subTest(link):
                self.wick("vm", "--link", link, "--trace", "linux", "--check=fatal", "--",
                          "ibv_devinfo")
                commands = json.loads(self.wick("decode", "linux", "--kind", "command",
                                                "--json"))["records"]
                self.assertIn("INIT_HCA", [each["title"] for each in commands])
                self.assertEqual(
                    [each["title"] for each in commands if each["title"].startswith("opcode")], [])
                self.assertIn("The replay agrees", self.wick("replay", "linux"))


if __name__ == "__main__":
    unittest.main()
