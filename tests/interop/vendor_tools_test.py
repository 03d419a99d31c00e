"""mstflint's tools and ethtool in a guest, while the host changes the guest's cable."""

import itertools
import re
import time
import unittest

from wick_testing.fabric import FabricGuestTest
from wick_testing.shim import wait_for

# Runs each script that appears in the working folder, in the order of their numbers.
SERVER = """
export device=$(basename "$(readlink /sys/class/infiniband/mlx5_0/device)")
export link=$(ls /sys/class/infiniband/mlx5_0/device/net 2>/dev/null)
for step in $(seq 1000); do
  until [ -e $step.sh ]; do sleep 0.1; done
  status=0
  timeout -k 5 200 sh -e $step.sh >$step.out 2>&1 || status=$?
  echo $status >status; mv status $step.status
done
"""

# On Ethernet, mstlink 4.21 joins two of its own fields of this name.
NO_ERRORS = "(N/A_)?0$"


def rows(text, separator):
    plain = re.sub(r"\x1b\[[\d;]*m", "", text)
    return dict(re.findall(rf"(?m)^\s*(\S.*?)\s*{separator} *(.*?)\s*$", plain))


class VendorTools(FabricGuestTest):
    def boot(self, link):
        self.wick("fabric", "up", "test", "--link", link)
        self.machine = self.guest(1, SERVER, "--link", link, "--kernel-log")
        self.steps = itertools.count(1)

    def in_guest(self, script, status=0):
        step = self.folder / str(next(self.steps))
        step.write_text(script)
        step.rename(step.with_suffix(".sh"))
        done = step.with_suffix(".status")
        wait_for(lambda: done.exists() or self.machine.process.poll() is not None, script, 400)
        self.assertTrue(done.exists(), self.machine.err[-4000:])
        output = step.with_suffix(".out").read_text(errors="replace")
        self.assertEqual(int(done.read_text()), status, f"{script}:\n{output}")
        return output

    def cable(self, *words):
        self.wick("fabric", "link", "test", "1", "1", *words)

    def register(self, name, indexes=""):
        """Tools of different releases want different indexes, so the others are given zero."""
        table = self.in_guest(f"mstreg -d $device --show_reg {name}")
        wanted = dict.fromkeys(re.findall(r"(?m)^(\w+) .*\| INDEX", table), 0)
        wanted |= {"local_port": 1, **dict(each.split("=") for each in indexes.split())}
        listed = ",".join(f"{index}={value}" for index, value in wanted.items())
        output = self.in_guest(f"mstreg -d $device --reg_name {name} --get --indexes {listed}")
        return {field: int(value, 16) for field, value in rows(output, r"\|").items()
                if value.startswith("0x")}

    def mstlink(self, options="", state="Active"):
        """What mstlink shows once the link has come to that state."""
        deadline = time.monotonic() + 60
        while True:
            shown = rows(self.in_guest(f"mstlink -d $device {options}"), ":")
            if shown["State"] == state or time.monotonic() > deadline:
                self.assertEqual(shown["State"], state, shown)
                return shown

    def expect(self, shown, patterns):
        for name, pattern in patterns.items():
            self.assertRegex(shown[name], f"^{pattern}", name)

    def check_sound_link(self, speed):
        self.expect(self.mstlink("-m -c"), {
            "Physical state": "LinkUp", "Speed": speed, "Width": "4x",
            "FEC": r"Standard_RS-FEC - \(544,514\)", "Status Opcode": "0$",
            "Firmware Version": "20.37.1700", "Identifier": "QSFP28", "Vendor Name": "Wick",
            "Vendor Part Number": "WICK-CABLE-2M", "Temperature [C]": r"40 \[-10..80\]",
            "Effective Physical Errors": NO_ERRORS, "Raw Physical Errors Per Lane": "0,0,0,0$"})
        status = self.register("PAOS")
        self.assertEqual((status["admin_status"], status["oper_status"]), (1, 1))

    def check_degraded_cable(self, speed):
        self.cable("--ber", "2e-5", "--width", "2", "--temperature", "70")
        self.expect(self.mstlink("-m"), {"Speed": speed, "Width": "2x", "Temperature [C]": "70 "})
        peer = self.start("wick", "selftest", "--device", "emu:fabric=test,node=2",
                          "--listen", "./meeting")
        self.in_guest("wick selftest --connect ./meeting")
        peer.finish()
        shown = self.mstlink("-c")
        self.expect(shown, {"Raw Physical BER": "[123]E-5", "Effective Physical Errors": NO_ERRORS})
        by_lane = [int(each) for each in shown["Raw Physical Errors Per Lane"].split(",")]
        self.assertEqual(len(by_lane), 2)
        self.assertGreater(min(by_lane), 0)
        corrected = self.register("PPCNT", "grp=0x16")["phy_corrected_bits_low"]
        self.assertAlmostEqual(corrected, sum(by_lane), delta=5)

        self.cable("--ber", "0", "--fec", "off")
        self.in_guest("mstlink -d $device --pc")
        self.expect(self.mstlink("-c"), {"FEC": "No FEC", "Raw Physical Errors Per Lane": "0,0$"})

    def check_reasons_for_no_link(self):
        for change, opcode, repair in ((["--temperature", "85"], 1030, ["--temperature", "40"]),
                                       (["--ber", "0.01"], 15, ["--ber", "0"]),
                                       (["down"], 2, ["up"])):
            self.cable(*change)
            self.expect(self.mstlink(state="Polling"), {"Status Opcode": f"{opcode}$"})
            self.cable(*repair)
        self.mstlink()
        self.in_guest("mstlink -d $device --port_state DN")
        self.expect(self.mstlink(state="Disable"), {"Status Opcode": "1$"})
        self.assertEqual(self.register("PAOS")["oper_status"], 2)

    def check_no_flash_and_no_complaint(self):
        self.assertIn("MFE_NO_FLASH_DETECTED", self.in_guest("mstflint -d $device query", status=1))
        self.assertEqual(re.findall(r".*(?:vsc|crdump|semaphore|WARNING).*", self.machine.err), [])

    def test_infiniband(self):
        self.boot("ib")
        self.check_sound_link("IB-HDR")
        self.check_degraded_cable("IB-HDR")
        self.check_reasons_for_no_link()
        self.check_no_flash_and_no_complaint()

    def test_ethernet(self):
        self.boot("roce")
        self.check_sound_link("200G")
        self.expect(rows(self.in_guest("ethtool -m $link"), ":"), {
            "Identifier": r"0x11 \(QSFP28\)", "Vendor name": "Wick", "Vendor PN": "WICK-CABLE-2M",
            "Module temperature": "40.00 degrees C"})
        self.check_degraded_cable("100G")
        self.expect(rows(self.in_guest("ethtool -m $link; ethtool $link"), ":"),
                    {"Module temperature": "70.00 degrees C", "Speed": "100000Mb/s"})
        self.cable("--temperature", "85")
        self.mstlink(state="Polling")
        self.assertIn("Link detected: no (Overheat)", self.in_guest("ethtool $link"))
        self.check_reasons_for_no_link()
        self.check_no_flash_and_no_complaint()


if __name__ == "__main__":
    unittest.main()
