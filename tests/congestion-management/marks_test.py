"""Stock programs under the fault `mark`, and what captures show of it."""

import re
import subprocess
import unittest

from wick_testing.shim import free_port, wait_for
from wick_testing.workbench import WorkbenchTest

COUNTERS = ("np_ecn_marked_roce_packets", "np_cnp_sent", "rp_cnp_handled", "rp_cnp_ignored")


class Marks(WorkbenchTest):
    def counters(self, node):
        paths = [f"/sys/class/infiniband/mlx5_0/ports/1/hw_counters/{each}" for each in COUNTERS]
        return [int(each) for each in self.on_node(node, ["cat", *paths]).finish().out.split()]

    def test_each_mark_is_counted_and_answered_and_the_data_is_right(self):
        self.wick("fabric", "up", "test", "--link", "roce")
        self.wick("fabric", "fault", "test", "mark=0.05:node=2:opcode=send")
        port = free_port()
        command = f"ibv_rc_pingpong -g 3 -c -n 200 -s 16384 -p {port}"
        for job in self.pair(command, f"{command} 127.0.0.1", port=port):
            self.assertNotIn("invalid data", job.out)
        (marked, sent, *unused), (*unmarked, handled, ignored) = map(self.counters, (1, 2))
        self.assertEqual(unused + unmarked, [0] * 4)
        self.assertTrue(marked >= sent >= handled + ignored and handled > 20,
                        (marked, sent, handled, ignored))

    def test_the_counters_rise_while_a_program_runs(self):
        self.wick("fabric", "up", "test", "--link", "roce")
        port = free_port()
        command = f"ib_write_bw -F --run_infinitely -D 1 -p {port}"
        self.wick("fabric", "fault", "test", "mark=0.01")
        self.wait_for_listener(self.on_node(1, command), port=port)
        self.on_node(2, f"{command} 127.0.0.1")
        wait_for(lambda: self.counters(1)[1] > 50 and self.counters(2)[2] > 50, "notifications")

    def test_decode_finds_the_marks_and_notifications_that_tshark_does(self):
        def frames(condition):
            return [int(each) for each in subprocess.run(
                ["tshark", "-r", self.folder / "capture", "-Y", condition, "-T", "fields", "-e",
                 "frame.number"], check=True, capture_output=True, text=True).stdout.split()]

        for link, opcode, key, mark in (("roce", 0x81, "ecn", "ip.dsfield.ecn == 3"),
                                        ("ib", 0x80, "fecn", "infiniband.bth[4] & 0x80")):
            with self.subTest(link):
                self.wick("selftest", "--link", link, "--pcap", "capture", "--fault", "mark=0.05")
                listed = self.json("decode", "capture")
                notifications = [each["frame"] for each in listed["packets"] if each.get("becn")
                                 and each["title"] == "congestion notification"]
                self.assertEqual(notifications,
                                 frames(f"infiniband.bth.opcode == {opcode} && !_ws.malformed"))
                self.assertEqual([each["frame"] for each in listed["packets"] if key in each],
                                 frames(mark))
                self.assertTrue(listed["marks"] >= listed["notifications"] > 0)
                text = self.wick("decode", "capture").out
                self.assertEqual(len(re.findall("<- (ECN mark|FECN)", text)), listed["marks"])


if __name__ == "__main__":
    unittest.main()
