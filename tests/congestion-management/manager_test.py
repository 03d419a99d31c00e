"""OpenSM, ibccconfig and ibccquery on InfiniBand's congestion control class."""

import re
import unittest

from wick_testing.fabric import SubnetTest, fields_of
from wick_testing.shim import wait_for

DELAYS = [(index % 3, 2 * index) for index in range(100)]
CONFIG = f"""
cc_sw_cong_setting_control_map 0x1f
cc_sw_cong_setting_victim_mask 0x1e
cc_sw_cong_setting_threshold 0xc
cc_sw_cong_setting_packet_size 8
cc_sw_cong_setting_marking_rate 10
cc_ca_cong_setting_control_map 0x9
cc_ca_cong_setting_ccti_timer 0 150
cc_ca_cong_setting_ccti_increase 0 2
cc_ca_cong_setting_ccti_timer 3 75
cc_ca_cong_setting_ccti_increase 3 4
cc_ca_cong_setting_trigger_threshold 3 9
cc_ca_cong_setting_ccti_min 3 1
cc_cct {",".join(f"{shift}:{multiplier}" for shift, multiplier in DELAYS)}
"""


def values_of(text, *names):
    """A tuple for each entry that the text lists."""
    return list(zip(*([int(each, 0) for each in re.findall(rf"(?m)^{name}:\.+(\w+)", text)]
                      for name in names)))


class Manager(SubnetTest):
    def switch_lid(self):
        return int(re.search(r" lid (\d+)", self.tool("ibswitches"))[1])

    def notifications(self):
        """How many the client has handled and ignored, after more marked traffic."""
        for job in self.perftest("ib_write_bw -n 100", client=3):
            job.finish()
        return [int(self.port_file(3, f"hw_counters/rp_cnp_{each}"))
                for each in ("handled", "ignored")]

    def test_what_opensm_sets_is_read_back_and_makes_senders_react(self):
        manager = self.managed("--congestion_control", config=CONFIG)
        switch, host = self.switch_lid(), self.lid(3)
        wait_for(lambda: "Entry" in self.tool(f"ibccquery CT {host}"), "the table")
        setting = self.tool(f"ibccquery SS {switch}")
        self.assertEqual(values_of(setting, "Control_Map", "Threshold", "Packet_Size",
                                   "Marking_Rate"), [(0x1f, 12, 8, 10)])
        self.assertEqual(int(fields_of(setting)["Victim_Mask"], 16), 0x1e)
        ports = values_of(self.tool(f"ibccquery SP {switch}"), "Valid", "Threshold", "Packet_Size",
                          "Cong_Parm_Marking_Rate")
        self.assertEqual(set(ports[1:]), {(1, 12, 8, 10)})
        levels = values_of(self.tool(f"ibccquery CS {host}"), "CCTI_Timer", "CCTI_Increase",
                           "Trigger_Threshold", "CCTI_Min")
        self.assertEqual({level: each for level, each in enumerate(levels) if any(each)},
                         {0: (150, 2, 0, 0), 3: (75, 4, 9, 1)})
        self.assertEqual(values_of(self.tool(f"ibccquery CT {host}"), "CCT_Shift",
                                   "CCT_Multiplier"), DELAYS)
        self.assertNotRegex(manager.log(), "ERR C1")

        self.wick("fabric", "fault", "test", "mark=0.02:opcode=write")
        handled, ignored = self.notifications()
        self.assertGreater(handled, 0)
        self.assertEqual(ignored, 0)

    def test_without_a_table_notifications_are_ignored(self):
        self.up("fat-tree:4")
        self.wick("fabric", "fault", "test", "mark=0.02:opcode=write")
        handled, ignored = self.notifications()
        self.assertEqual(handled, 0)
        self.assertGreater(ignored, 0)

    def test_ibccconfig_changes_only_what_it_names(self):
        self.up("fat-tree:4")
        switch, host = self.switch_lid(), self.lid(2)
        for words in (f"SS {switch} 0x14 0 0 5 6 0 0:0 7", f"SS {switch} 0x10 0 0 1 1 0 0:0 9",
                      f"SP {switch} 2 1 0 15 3 4", f"CS {host} 0 0x1 10 1 0 0",
                      f"CS {host} 0 0x2 20 2 0 0", f"CT {host} 2 0 0:0 1:5 2:9"):
            self.tool(f"ibccconfig {words}")
        # Credit starvation, one index for a whole service level, and a switch's table.
        for words in (f"SS {switch} 0x1f 0 2 1 1 8 0:1 1", f"SP {switch} 1 1 1 8 0 0",
                      f"CS {host} 1 0x1 30 1 0 0", f"CT {switch} 1 0 0:0 0:1"):
            self.tool(f"ibccconfig {words}", status=255)
        self.assertEqual(values_of(self.tool(f"ibccquery SP {switch}"), "Threshold", "Packet_Size",
                                   "Cong_Parm_Marking_Rate")[1:3], [(5, 6, 9), (15, 3, 4)])
        self.assertEqual(values_of(self.tool(f"ibccquery CS {host}"), "CCTI_Timer")[:3],
                         [(10,), (20,), (0,)])
        self.assertEqual(values_of(self.tool(f"ibccquery CT {host}"), "CCT_Shift",
                                   "CCT_Multiplier"), [(0, 0), (1, 5), (2, 9)])

    def test_switches_and_adapters_describe_themselves_and_guard_their_key(self):
        self.up("fat-tree:4")
        for lid, log_type, blocks in ((self.switch_lid(), 1, 0), (self.lid(1), 2, 2)):
            script = f"for each in CP CI CL TI; do ibccquery $each {lid}; done"
            text = self.tool(["sh", "-ec", script])
            [(*described, first, second)] = values_of(
                text, "ClassVersion", "CongestionInfo", "ControlTableCap", "LogType",
                "CurrentTimeStamp", "Timestamp")
            self.assertEqual(described, [2, 0, blocks, log_type])
            self.assertLess(first, second)
            self.tool(f"ibccconfig CK {lid} 0x77 1 0 0")
            self.tool(f"ibccquery -t 20 CI {lid}", status=255)
            [(key, violations)] = values_of(self.tool(f"ibccquery -c 0x77 CK {lid}"), "CC_Key",
                                            "CC_KeyViolations")
            self.assertEqual(key, 0x77)
            self.assertGreater(violations, 0)


if __name__ == "__main__":
    unittest.main()
