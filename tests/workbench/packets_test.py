"""wick decode, on captures."""

import gzip
import subprocess
import unittest

from wick_testing.workbench import WorkbenchTest


class Packets(WorkbenchTest):
    def capture(self, link, *options):
        self.wick("selftest", "--link", link, "--pcap", "capture", *options)
        return self.json("decode", "capture")

    def by_tshark(self, condition, *fields):
        words = [word for field in ("frame.number", *fields) for word in ("-e", field)]
        output = subprocess.run(
            ["tshark", "-r", self.folder / "capture", "-Y", condition, "-T", "fields", *words],
            check=True, capture_output=True, text=True).stdout
        return [[int(word, 0) for word in line.split()] for line in output.splitlines()]

    def test_packets_and_naks_are_those_that_tshark_finds(self):
        for link in ("ib", "roce"):
            with self.subTest(link):
                listed = self.capture(link, "--fault", "drop=0.05", "--seed", "3")
                packets = listed["packets"]
                self.assertEqual(
                    [[each["frame"], each["qp"], each["psn"]] for each in packets],
                    self.by_tshark("infiniband.bth", "infiniband.bth.destqp", "infiniband.bth.psn"))
                self.assertEqual([[each["frame"]] for each in packets if "nak" in each],
                                 self.by_tshark("infiniband.aeth.syndrome >= 32"))
                self.assertGreater(listed["naks"], 0)

    def test_a_retransmission_is_a_request_that_was_seen_before(self):
        packets = self.capture("roce", "--fault", "drop=0.05", "--seed", "4")["packets"]
        requests = [each for each in packets
                    if each["title"] in ("RC send", "RC write", "RC read request")]
        seen = set()
        for each in requests:
            key = each["to"], each["qp"], each["psn"]
            self.assertTrue(key not in seen or each.get("retransmission"), each)
            seen.add(key)
        self.assertLess(len(seen), len(requests))
        self.assertEqual(self.json("decode", "capture", "--errors")["packets"],
                         [each for each in packets if {"nak", "retransmission"} & each.keys()])

    def test_a_gzipped_or_cut_capture(self):
        whole = self.capture("roce")
        data = (self.folder / "capture").read_bytes()
        self.assertEqual(self.json("decode", self.write("zipped", gzip.compress(data))), whole)
        cut = self.json("decode", self.write("cut", data[:-3]), status=1)
        self.assertEqual(cut["packets"], whole["packets"][:-1])
        self.assertIn("truncated", cut["error"])


if __name__ == "__main__":
    unittest.main()
