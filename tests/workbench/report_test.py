"""wick selftest --report, and what the self-test advises on networks that it cannot cross."""

import json
import os
import unittest

from wick_testing.workbench import WorkbenchTest

FILES = ["adapter.profile", "host.txt", "lockstep.txt", "selftest.json", "selftest.trace"]


class Report(WorkbenchTest):
    def files(self):
        return {path.name: path.read_bytes() for path in (self.folder / "report").iterdir()}

    def test_it_leaves_what_a_bug_report_needs_and_no_payload(self):
        secret = os.urandom(24)
        for size in (1, 10_000):
            folder = f"report{size}"
            payload = self.write("sent", secret * size)
            self.json("selftest", "--report", folder, "--payload", payload)
            paths = sorted((self.folder / folder).iterdir())
            self.assertEqual([path.name for path in paths], FILES)
            for path in paths:
                self.assertNotIn(secret[:8], path.read_bytes())
        self.wick("selftest", "--model", "report1/adapter.profile")
        self.assertIn("agree", (self.folder / "report1/lockstep.txt").read_text())
        self.wick("decode", "report1/selftest.trace")

    def test_frames_do_not_make_the_model_differ(self):
        self.assertEqual(self.json("selftest", "--report", "report", "--model",
                                   "cx6dx")["lockstep_differences"], 0)

    def test_it_goes_on_past_a_failure(self):
        result = self.json("selftest", "--report", "report", "--link", "roce", "--switch-mtu",
                           "1500", status=1)
        passed = {stage["name"]: stage["ok"] for stage in result["stages"]}
        self.assertEqual([passed[name] for name in ("RC send", "RC atomics", "raw Ethernet")],
                         [False, True, True])
        self.assertEqual(json.loads(self.files()["selftest.json"])["failed_stage"], "RC send")

    def test_an_adapter_that_never_comes_up_still_leaves_one(self):
        self.json("selftest", "--report", "report", "--fault", "fail:command=INIT_HCA", status=1)
        self.assertEqual(sorted(self.files()), FILES[1:])
        self.assertIn(b"did not come up", self.files()["lockstep.txt"])

    def test_an_earlier_report_is_kept(self):
        self.wick("selftest", "--report", "report")
        before = self.files()
        self.assertIn("name another folder",
                      self.wick("selftest", "--report", "report", status=1).err)
        self.assertEqual(self.files(), before)


class Advice(WorkbenchTest):
    def test_it_names_the_option_that_mends_the_network(self):
        for network, cure in (("--switch-mtu=1500", "--mtu 1500"),
                              ("--router", "--gateway 198.18.255.1")):
            with self.subTest(network):
                words = ("selftest", "--link", "roce", network)
                self.assertIn(cure.removesuffix(" 198.18.255.1"), self.wick(*words, status=1).err)
                self.wick(*words, *cure.split())


if __name__ == "__main__":
    unittest.main()
