"""Each model has its link rate, and every program that asks is told the same."""

import csv
import json
import re
import unittest
from pathlib import Path

from wick_testing.shim import ShimTest

PORT = "/sys/class/infiniband/mlx5_0/ports/1"
# The speed's name, the link's Gb/s, verbs' code for the speed, and PortInfo's CapabilityMask2.
MODELS = {"cx5": ("EDR", 100, 32, 0), "cx6": ("HDR", 200, 64, 0x30),
          "cx7": ("NDR", 400, 128, 0x430)}
LANE_GBPS = {"EDR": "25.78125", "HDR": "53.125", "NDR": "106.25"}
EXTENDED_SPEEDS, SECOND_MASK = 1 << 14, 1 << 15


def fields_of(text):
    return dict(re.findall(r"(?m)^\s*(\w[\w ]*):[.\s]+(.*)$", text))


class Rates(ShimTest):
    def tool(self, command, *options):
        return self.wick("run", *options, "--", *command.split()).out

    def rate(self, *options):
        return self.tool(f"cat {PORT}/rate", *options).strip()

    def info(self, *options):
        return json.loads(self.wick("info", "--json", *options).out)["physical"]["link_speed"]

    def test_verbs_sysfs_and_the_register_agree(self):
        for model, (speed, gbps, code, _) in MODELS.items():
            for link in ("ib", "roce"):
                with self.subTest(model=model, link=link):
                    options = ("--model", model, "--link", link)
                    verbs = fields_of(self.tool("ibv_devinfo -v", *options))
                    self.assertEqual((verbs["active_width"], verbs["active_speed"]),
                                     ("4X (2)", f"{gbps / 4} Gbps ({code})"))
                    self.assertEqual(self.rate(*options), f"{gbps} Gb/sec (4X {speed})")
                    self.assertEqual(fields_of(self.tool("ibstat", *options))["Rate"], str(gbps))
                    self.assertEqual(self.info(*options),
                                     f"4x {speed}" if link == "ib" else f"{gbps}G")

    def test_the_connectx_6_is_as_on_record(self):
        with open(Path(__file__).with_name("device-profiles.tsv")) as table:
            record = {row["attribute"]: row["ConnectX-6"]
                      for row in csv.DictReader(table, delimiter="\t")}
        verbs = fields_of(self.tool("ibv_devinfo -v"))
        for name in ("active_width", "active_speed"):
            self.assertIn(f"({record[name + '_code']})", verbs[name])
        for name in ("port_cap_flags", "port_cap_flags2"):
            self.assertEqual(int(verbs[name], 16) & ~int(record[name], 16) & ~(1 << 25), 0, name)

    def test_management_datagrams_agree(self):
        for model, (speed, gbps, _, second_mask) in MODELS.items():
            with self.subTest(model):
                options = ("--model", model)
                port = fields_of(self.tool("smpquery -x portinfo 1", *options))
                self.assertEqual((port["LinkWidthActive"], port["LinkSpeedExtActive"]),
                                 ("4X", f"{LANE_GBPS[speed]} Gbps"))
                self.assertEqual("2X" in port["LinkWidthSupported"], speed != "EDR")
                self.assertEqual(int(port["CapabilityMask2"], 16), second_mask)
                mask = int(port["CapMask"], 16)
                self.assertEqual(~mask & (EXTENDED_SPEEDS | SECOND_MASK), 0)
                verbs = fields_of(self.tool("ibv_devinfo -v", *options))
                self.assertEqual(int(verbs["port_cap_flags2"], 16), second_mask)
                self.assertEqual(int(verbs["port_cap_flags"], 16),
                                 int(self.tool(f"cat {PORT}/cap_mask", *options), 16))
                self.assertEqual(int(fields_of(self.tool("smpquery nodeinfo 1", *options))["DevId"],
                                     16), int(verbs["vendor_part_id"]))
                seen = self.tool("ibnetdiscover", *options)
                self.assertEqual(set(re.findall(r"\d+x[A-Z]DR", seen)),
                                 {f"4x{speed}"})

    def test_models_mix_on_a_fabric_and_a_stated_rate_stands(self):
        (self.folder / "net").write_text(
            'Switch 4 "s"\n[1] "a"[1]\n[2] "b"[1]\n[3] "c"[1] # 1xQDR\n\nCa 1 "a"\n\nCa 1 "b"\n\n'
            'Ca 1 "c"\n')
        self.wick("fabric", "up", "test", "--topology", "net")
        rates = [self.rate("--fabric", "test", "--node", node, "--model", model)
                 for node, model in ((1, "cx7"), (2, "cx5"), (3, "cx7"))]
        self.assertEqual(rates,
                         ["400 Gb/sec (4X NDR)", "100 Gb/sec (4X EDR)", "10 Gb/sec (1X QDR)"])
        seen = self.tool("ibnetdiscover", "--fabric", "test", "--model", "cx7")
        self.assertEqual(re.findall(r'(?m)^\[\d\]\t"H-.* (\w+)$', seen),
                         ["4xNDR", "4xEDR", "1xQDR"])
        # The administrator gives a path the rate of its slowest link. Code 16 is 100 Gb/s.
        path = self.tool("saquery --src-to-dst 1:2", "--fabric", "test", "--model", "cx7")
        self.assertEqual(int(re.search(r"rate\.+(\w+)", path)[1], 16) & 0x3f, 16)

    def test_xdr_is_ndr_to_programs_that_know_no_better(self):
        on = ("--fabric", "test")
        self.wick("fabric", "up", "test", "--topology", "star:2:4xXDR")
        self.assertEqual(self.rate(*on), "800 Gb/sec (4X XDR)")
        self.assertEqual(self.info("--device", "emu:fabric=test"), "4x XDR")
        path = self.tool("saquery --src-to-dst 1:2", *on)
        self.assertEqual(int(re.search(r"rate\.+(\w+)", path)[1], 16) & 0x3f, 23)
        port = fields_of(self.tool("smpquery -x portinfo 1", *on))
        self.assertEqual((port["LinkSpeedExtActive"], int(port["CapabilityMask2"], 16)),
                         ("106.25 Gbps", 0x1c30))
        knows_xdr = "LinkSpeedExtActive2" in port
        self.assertEqual(set(re.findall(r"\d+x[A-Z]DR", self.tool("ibnetdiscover", *on))),
                         {"4xXDR" if knows_xdr else "4xNDR"})
        self.assertEqual(fields_of(self.tool("ibv_devinfo -v", *on))["active_speed"],
                         "200.0 Gbps (256)" if knows_xdr else "100.0 Gbps (128)")
        # Linux reads the speed from bits 6 and 5 of PortInfo's byte 56.
        self.assertEqual(self.tool("smpdump 1 0x15", *on).split()[28], "2900")
        for speeds, rate in ((4, "200 Gb/sec (4X HDR)"), (31, "800 Gb/sec (4X XDR)")):
            self.tool(f"ibportstate -D 0,1 2 espeed {speeds}", *on)
            self.tool("ibportstate -D 0,1 2 reset", *on)
            self.assertEqual(self.rate(*on, "--node", 2), rate)

    def test_rdma_cm_works_on_links_that_are_faster_than_any_rate_of_a_qp(self):
        self.wick("fabric", "up", "test", "--topology", "star:2:12xXDR")
        self.assertEqual(self.rate("--fabric", "test"), "2400 Gb/sec (12X XDR)")
        self.pair("rping -s -C 1", "rping -c -a 198.18.0.1 -C 1")

    def test_a_profile_gives_a_rate_or_has_that_of_its_chip(self):
        for lines, infiniband, ethernet in (("firmware = 16.23.1020", "4x EDR", "100G"),
                                            ("", "4x HDR", "200G"),
                                            ("link_rate = 1xEDR", "1x EDR", "25G"),
                                            ("link_rate = 2X hdr", "2x HDR", "100G"),
                                            ("link_rate = 4xFDR", "4x FDR", "50G"),
                                            ("link_rate = 4xXDR", "4x XDR", "800G")):
            with self.subTest(lines):
                (self.folder / "profile").write_text(f"wick_profile = 1\n{lines}\n")
                self.assertEqual(self.info("--model", "profile"), infiniband)
                self.assertEqual(self.info("--model", "profile", "--link", "roce"), ethernet)
        (self.folder / "profile").write_text("wick_profile = 1\nlink_rate = 100\n")
        self.assertIn("profile:2: 'link_rate' must be a width",
                      self.wick("info", "--model", "profile", status=2).err)

    def test_ibdiagnet_finds_a_sound_subnet(self):
        self.wick("fabric", "up", "test", "--topology", "fat-tree:4")
        output = self.tool(f"ibdiagnet -o {self.folder} -lw 4x -ls 10", "--fabric", "test",
                           "--model", "cx5")
        self.assertIn("12 nodes (8 Switches & 4 CA-s) discovered", output)
        self.assertIn("No unmatched Links (with width != 4x)", output)
        self.assertNotIn("-E-", output)
        errors = re.findall(r"(?m)^ +\w.* (\d+) +\d+ *$", output[output.index("STAGE"):])
        self.assertEqual(errors, ["0"] * 8)
        ends = re.findall(r"\{ (CA|SW)\S* Ports:.*? DevID:(\w{4})",
                          (self.folder / "ibdiagnet.lst").read_text())
        self.assertEqual(set(ends), {("CA", "1017"), ("SW", "D2F0")})

    def test_a_switch_tells_its_vendor_what_it_is(self):
        told = fields_of(self.tool("vendstat -N 0xbfff"))
        self.assertEqual((told["hw_dev_id"], told["fw_psid"]), ("0xd2f0", "'WICK_SWITCH'"))


if __name__ == "__main__":
    unittest.main()
