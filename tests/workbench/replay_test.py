"""wick diff, wick replay and the lockstep, on the emulator."""

import unittest

from wick_testing.workbench import SAMPLES, WorkbenchTest


class Comparisons(WorkbenchTest):
    def trace(self, name, *options):
        self.wick("selftest", "--trace", name, *options)
        return name

    def first_difference(self, *words):
        [found] = self.json(*words, status=1)["differences"]
        return found["subject"], found["field"]

    def test_runs_agree_whatever_their_numbers_addresses_and_times(self):
        first = self.trace("first", "--seed", "5")
        self.assertIn("agree", self.wick("diff", first, self.trace("again", "--seed", "5")).out)
        for seed in "56":
            self.wick("info", "--seed", seed, "--trace", seed)
        self.assertIn("agree", self.wick("diff", "5", "6").out)
        replayed = self.json("replay", first)["replayed"]
        self.assertGreater(min(replayed.values()), 100)

    def test_a_released_trace_keeps_its_limits_so_that_no_command_is_refused(self):
        trace = self.write("old", (SAMPLES / "version-1.trace").read_bytes())
        found = self.json("replay", "--all", trace, status=1)["differences"]
        self.assertEqual({each["subject"] for each in found}, {"QUERY_HCA_CAP"})
        self.assertNotIn("reply.max_qp_cnt", [each["field"] for each in found])

    def test_a_trace_holds_its_model_link_seed_and_faults(self):
        trace = self.trace("lossy", "--model", "cx5", "--link", "roce", "--seed", "3", "--fault",
                           "drop=0.01")
        self.wick("replay", trace)
        self.wick("selftest", "--trace", "refused", "--fault", "fail:command=CREATE_CQ", status=1)
        self.wick("replay", "refused")

    def test_a_general_object_is_decoded_and_replayed(self):
        for seed in "12":
            self.wick("run", "--seed", seed, "--trace", seed, "--", "verbs_tests",
                      "--gtest_filter=Devx.Reserved*")
        decoded = self.wick("decode", "1", "--command", "DESTROY_GENERAL_OBJECT").out
        self.assertRegex(decoded, "DESTROY_RESERVED_QPN.*reserved_qpn")
        self.wick("replay", "1")

    def test_another_model_or_link_differs(self):
        usual = self.trace("usual")
        self.assertEqual(self.first_difference("diff", usual, self.trace("cx5", "--model", "cx5")),
                         ("QUERY_HCA_CAP", "reply.log_max_qp"))
        self.assertEqual(
            self.first_difference("diff", usual, self.trace("roce", "--link", "roce"))[0],
            "QUERY_HCA_CAP")
        self.assertEqual(self.first_difference("replay", usual, "--model", "cx7"),
                         ("QUERY_ADAPTER", "reply.vsd_contd_psid"))
        waivers = self.write("waivers", "# The board's id.\r\nquery_adapter  reply.vsd*\r\n")
        self.assertEqual(
            self.json("replay", usual, "--model", "cx7", "--waivers", waivers)["waived"], 2)

    def test_what_cannot_be_compared_is_not_a_difference(self):
        text = self.write("text", "hello")
        self.assertIn("is not a trace", self.wick("diff", text, text, status=2).err)
        self.assertIn(
            "waivers:1: a waiver is",
            self.wick("replay", text, "--waivers", self.write("waivers", "one"), status=2).err)

    def test_the_model_is_in_lockstep_with_itself(self):
        self.assertIn("The device and the model agree",
                      self.wick("selftest", "--against", "emu").out)


if __name__ == "__main__":
    unittest.main()
