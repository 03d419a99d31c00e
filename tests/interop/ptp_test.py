"""linuxptp in two guests, on the hardware timestamps of Linux's driver."""

import os
import shutil
import unittest
from pathlib import Path

from wick_testing.fabric import FabricGuestTest

# A guest without KVM is slow to serve a stamp, and its clock's readings jitter by milliseconds.
PTP4L = "./ptp4l -H -i eth0 -m --tx_timestamp_timeout 5000 --logAnnounceInterval 0"
AWAIT = "timeout 120 sh -c 'until {}; do sleep 0.2; done'"
LEADER = f"{PTP4L} & " + AWAIT.format("test -e done")
FOLLOWER = f"""
    trap 'touch done; cat log' EXIT
    ./phc_ctl eth0 set 1000 adj 0.00001 freq 1000 get
    {PTP4L} -s >log &
    {AWAIT.format('grep -q "to SLAVE" log')}
    ./phc_ctl eth0 get"""


class Ptp(FabricGuestTest):
    def follow(self, model):
        for tool in ("ptp4l", "phc_ctl"):
            shutil.copy(Path(os.environ["WICK_PACKAGES"], "usr/sbin", tool), self.folder)
        guests = [self.guest(node, script, "--link", "roce", "--model", model)
                  for node, script in ((1, LEADER), (2, FOLLOWER))]
        leader, follower = (guest.finish(seconds=400) for guest in guests)
        self.assertIn("UNCALIBRATED to SLAVE", follower.out)
        # The clock was set far back, and then took the leader's time.
        self.assertRegex(follower.out, r"(?s)clock time is 10\d\d\..*clock time is \d{10}\.")
        self.assertNotIn("wick: node", leader.err + follower.err)

    def test_with_the_clock_that_counts_ticks(self):
        self.follow("cx6")

    def test_with_the_real_time_clock(self):
        self.follow("cx6dx-real-time")


if __name__ == "__main__":
    unittest.main()
