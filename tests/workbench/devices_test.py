"""Poking, examining and cloning an emulated device."""

import unittest

from wick_testing.workbench import SAMPLES, WorkbenchTest, ways_of_saving


class Poking(WorkbenchTest):
    def test_a_command_as_fields_or_hex(self):
        named = self.json("cmd", "query_hca_cap", "op_mod=1", "--model", "cx5")
        self.assertEqual(named["reply"]["log_max_qp"], 18)
        self.assertEqual(self.json("cmd", "--hex", "01000000 00000001", "--model", "cx5"), named)

    def test_a_refusal_is_decoded(self):
        result = self.json("cmd", "DEALLOC_PD", "pd=0x99", status=1)
        self.assertEqual(result["reply"]["status"], 5)
        self.assertIn("BAD_RESOURCE", result["error"])
        self.assertIn("BAD_OP", self.json("cmd", "0x7777", status=1)["error"])

    def test_a_register_is_read_and_written(self):
        self.assertEqual(self.json("reg", "pmtu")["reply"]["max_mtu"], 4096)
        self.assertEqual(
            self.json("reg", "0x5003", "--write", "admin_mtu=9000", "--link",
                      "roce")["reply"]["oper_mtu"], 9000)

    def test_mistakes_are_pointed_at(self):
        for words, phrase in ((["cmd", "QUERY_NOTHING"], "no command is called"),
                              (["cmd", "ALLOC_PD", "colour=1"], "'colour' names no field"),
                              (["cmd", "DEALLOC_PD", "pd=0x1000000"], "a number of 24 bits"),
                              (["cmd", "--hex", "123"], "not whole bytes"),
                              (["reg", "PAOZ"], "or one of PMTU"),
                              (["reg", "PMTU", "colour=1"], "'colour' names no field"),
                              (["reg", "PMTU", "admin_mtu"], "'admin_mtu' has no value")):
            self.assertIn(phrase, self.json(*words, status=2)["error"])

    def test_info_shows_the_physical_layer(self):
        physical = self.json("info", "--link", "roce", "--model", "cx5")["physical"]
        self.assertEqual(
            [physical[key] for key in ("pcie_width", "pcie_speed", "link_speed", "module")],
            [16, "8 GT/s", "100G", "plugged"])
        self.assertNotIn("unknown", self.json("info")["physical"].values())

    def test_info_explains_firmware_that_does_not_boot(self):
        stuck = self.json("info", "--fault", "stuck", status=1)
        self.assertEqual((stuck["failed_stage"], stuck["init_segment"]["initializing"]),
                         ("firmware ready", True))
        self.assertIn("firmware internal error",
                      self.json("info", "--fault", "fatal", status=1)["health_buffer"]["meaning"])


class Profiles(WorkbenchTest):
    def test_a_clone_is_as_its_original(self):
        for options in (["--model", "cx5"], ["--model", "cx7", "--link", "roce", "--pose", "vf"]):
            original = self.json("info", *options, "--save-profile", "saved", "--trace", "original")
            self.assertEqual(
                self.json("info", "--model", "saved", "--save-profile", "again", "--trace",
                          "clone"), original)
            self.wick("diff", "original", "clone")

    def test_info_shows_a_profiles_name(self):
        profile = self.write("profile", "wick_profile = 1\nname = Prototype B0\n")
        self.assertRegex(self.wick("info", "--model", profile, "--save-profile", "saved").out,
                         r"\n  profile +Prototype B0\n")
        self.assertEqual(self.json("info", "--model", "saved")["identity"]["profile"],
                         "Prototype B0")

    def test_the_sample_of_version_1_reads_alike_however_it_was_saved(self):
        text = (SAMPLES / "version-1.profile").read_text()
        clean = self.json("info", "--model", self.write("profile", text))
        self.assertEqual((clean["identity"]["device_id"], clean["identity"]["firmware"],
                          clean["capabilities"]["max_cq_depth"]), ("0x1023", "40.1.0002", 4095))
        self.assertEqual(clean["unhonoured"], ["general.log_max_msg is 30, not 31"])
        for way, saved in ways_of_saving(text).items():
            with self.subTest(way):
                self.assertEqual(self.json("info", "--model", self.write("profile", saved)), clean)

    def test_mistakes_are_pointed_at(self):
        for text, phrase in (("wick_profile = 3", "profile:1: 'wick_profile' is version 3"),
                             ("wick_profile = 1\n\ngeneral.nope = 1",
                              "profile:3: 'general.nope' is not a setting"),
                             ("wick_profile = 1\ngeneral.rc = 2",
                              "from 0 to 1"), ("wick_profile = 1\nname = a\nname = b",
                                               "given twice"), ("name = a", "lacks the line")):
            self.assertIn(
                phrase,
                self.json("info", "--model", self.write("profile", text), status=2)["error"])


if __name__ == "__main__":
    unittest.main()
