"""Linux's network device on the model, and the feed handler against Linux's sockets."""

import unittest
from pathlib import Path

from wick_testing.guest import GuestTest, suite_results

MARKET = f"/usr/bin/python3 -B {Path(__file__).with_name('market.py').resolve()}"
# The ordinary NIC stands for another machine.
SET_UP = "ip netns add market; ip link set eth0 netns market; echo 8 >/proc/sys/vm/nr_hugepages"


class EthernetGuest(GuestTest):
    def expect_trades(self, step):
        self.expect(step, "IGMP reported both groups", "50 orders came", "\n50 orders\n",
                    "first on A 25, first on B 25", "tick to trade: median")
        self.assertRegex(self.output(step), r"HugetlbPages:\s+[1-9]")


class KernelsDevice(EthernetGuest):
    OPTIONS = ["--link", "roce", "--outside-nic"]
    STEPS = {
        "set up": SET_UP,
        "devx": f"WICK_DEVICE=devx:mlx5_0 {MARKET} eth0",
        "own port": "own_port_test",
        "changes": "frame_changes_test",
        "ping": "ping -c 2 -i 0.1 198.18.0.254; ping -c 1 -M do -s 4000 198.18.0.254",
        "ethtool": "ethtool eth1; ethtool --show-priv-flags eth1; ethtool -S eth1",
        "pyverbs": "/usr/bin/python3 -B tests/run_tests.py --dev mlx5_0 "
                   "-k tests.test_flow. -k tests.test_rss_traffic.",
        "unload": "modprobe -r mlx5_ib mlx5_core; dmesg --level emerg,alert,crit,err,warn",
    }

    def test_it_comes_up_and_goes_with_no_warning(self):
        self.output("ping")
        self.expect("ethtool", "Link detected: yes", "Speed: 200000Mb/s")
        for pattern in ("rx_striding_rq *: on", "rx_packets_phy: [1-9]", "tx_csum_partial: [1-9]",
                        "rx_csum_(complete|unnecessary): [1-9]"):
            self.assertRegex(self.output("ethtool"), pattern)
        self.assertNotRegex(self.output("unload"), "mlx5|infiniband|eth1|WARNING|Call Trace")
        self.assertEqual(self.model_reports(), [])

    def test_rdma_cores_flows_and_rss(self):
        self.assertEqual(suite_results(self.output("pyverbs")), {"passed": 6})

    def test_the_feed_handler_on_devx(self):
        self.expect_trades("devx")

    def test_rules_and_counters_on_devx(self):
        self.expect("own port", "[  PASSED  ] 4 tests")
        self.expect("changes", "[  PASSED  ] 5 tests")


class OwnDevice(EthernetGuest):
    OPTIONS = ["--link", "roce", "--outside-nic", "--bind", "vfio"]
    STEPS = {
        "set up": SET_UP + "; modprobe -a tun macvlan",
        "vfio": f"echo $WICK_DEVICE; {MARKET} eth0; ip -n market link set eth0 down",
        "own port": "own_port_test",
        "changes": "frame_changes_test",
        "emu": f"""
            ip tuntap add cable0 mode tap
            ip link add link cable0 name cable1 netns market type macvlan
            ip link set cable0 arp off up
            WICK_DEVICE=emu:tap=cable0 {MARKET} cable1""",
    }

    def test_the_feed_handler_on_vfio(self):
        self.expect("vfio", "vfio:")
        self.expect_trades("vfio")
        self.assertEqual(self.model_reports(), [])

    def test_rules_and_counters_on_vfio(self):
        self.expect("own port", "[  PASSED  ] 4 tests")
        self.expect("changes", "[  PASSED  ] 5 tests")

    def test_the_feed_handler_on_the_emulator(self):
        self.expect_trades("emu")


class RealTimeClock(GuestTest):
    OPTIONS = ["--link", "roce", "--model", "cx6dx-real-time"]
    STEPS = {"clock": "own_port_test --gtest_filter='*RealTimeClock'; "
                      "/usr/bin/python3 -c \"import os, time; print(time.clock_gettime("
                      "~os.open('/dev/ptp0', os.O_RDONLY) << 3 | 3))\""}

    def test_the_driver_sets_it_through_the_kernel(self):
        self.assertRegex(self.output("clock"), r"PASSED  \] 1 test.\n1000003\d{3}\.")


if __name__ == "__main__":
    unittest.main()
