"""Linux's drivers and rdma-core judge the adapter, and mlx5_ib judges our driver's DevX path."""

import re
import unittest

from wick_testing.guest import KILL, GuestTest

PINGPONGS = {"rc": "-c", "uc": "-c", "ud": "-c -s 1024", "srq": "-c", "xsrq": ""}
BANDWIDTHS = ("send", "write", "read", "atomic")
SERVICES = (("write", "DC"), ("read", "DC"), ("send", "DC"), ("write", "XRC"))


def both_ends(command):
    return f"pair '{command}' {command} 127.0.0.1"


def two_selftests(place):
    return f"""
    wick selftest --json --listen {place} & listener=$!
    wick selftest --json --connect {place} --payload /bin/sh
    wait $listener"""


class Mlx5Guest(GuestTest):
    OPTIONS = ["--bind", "mlx5"]
    STEPS = {
        "devinfo": "ibv_devinfo -v",
        **{name: both_ends(f"ibv_{name}_pingpong -n 50 {flags}")
           for name, flags in PINGPONGS.items()},
        "rc events": both_ends("ibv_rc_pingpong -n 200 -e -c"),
        **{name: both_ends(f"ib_{name}_bw -F -n 200") for name in BANDWIDTHS},
        **{f"{name} {service}": both_ends(f"ib_{name}_bw -F -n 200 -c {service}")
           for name, service in SERVICES},
        "counters": "cd /sys/class/infiniband/mlx5_0/ports/1; cat counters/port_xmit_data "
                    "hw_counters/rx_atomic_requests; cat counters/* hw_counters/* >/dev/null",
        "reload": """
            cat /sys/kernel/debug/mlx5/*/pages/fw_pages_total
            modprobe -r mlx5_ib mlx5_core
            test ! -e /sys/class/infiniband/mlx5_0
            modprobe mlx5_ib""",
        "after reload": both_ends("ibv_rc_pingpong -n 10 -c"),
        "dmesg": "dmesg --level emerg,alert,crit,err,warn; echo ---; dmesg",
        "selftest": "wick selftest --json",
        "info": "wick info --json",
        "device tests": "device_tests",
        "kill": KILL + "wick selftest --json",
        "tcp": two_selftests("127.0.0.1:18600"),
        "file": two_selftests("./meeting") + "; test ! -e meeting -a ! -e meeting.reply",
        "memlock": "cp $(command -v wick) /dev/shm; chmod a+rw /dev/infiniband/uverbs0; "
                   "ulimit -l 64; cd /; as_nobody /dev/shm/wick selftest",
        "permission": "chmod 600 /dev/infiniband/uverbs0; cd /; as_nobody /dev/shm/wick info",
        "verbs tests": "verbs_tests --gtest_filter='Abi.*:Devx.*:Paging.*'",
        "not mlx5": "modprobe -a crc32_generic rdma_rxe; rdma link add rxe0 type rxe netdev lo; "
                    "wick info --device devx:rxe0",
        "unload": "modprobe -r mlx5_ib mlx5_core; dmesg",
    }

    def test_linux_sees_the_recorded_limits(self):
        output = self.output("devinfo")
        for pattern in (r"fw_ver:\s+20\.37\.1700", r"max_qp:\s+131072", r"max_sge:\s+30",
                        r"max_srq_sge:\s+31", r"max_cqe:\s+4194303", r"state:\s+PORT_ACTIVE",
                        r"active_width:\s+4X", r"active_speed:\s+50.0 Gbps",
                        r"port_cap_flags2:\s+0x0030"):
            self.assertRegex(output, pattern)

    def test_the_ping_pongs_pass(self):
        for name in (*PINGPONGS, "rc events"):
            with self.subTest(name):
                self.expect(name, "success" if name == "xsrq" else "usec/iter")
                self.assertNotIn("invalid data", self.output(name))

    def test_the_bandwidth_tools_pass_and_are_counted(self):
        for name in (*BANDWIDTHS, *map(" ".join, SERVICES)):
            with self.subTest(name):
                self.assertRegex(self.output(name), r"(?m)^ (65536|8) +200 ")
        dwords, atomics = map(int, self.output("counters").split())
        self.assertGreater(dwords * 4, 3 * 200 * 65536)
        self.assertGreaterEqual(atomics, 200)

    def test_linux_gives_the_answers_that_the_shim_is_held_to(self):
        self.assertRegex(self.output("verbs tests"), r"PASSED  \] \d\d+ tests")

    def test_the_drivers_reload_without_complaint_and_return_every_page(self):
        self.assertGreater(int(self.output("reload")), 0)
        self.output("after reload")
        warnings, whole = self.output("dmesg").split("---\n", 1)
        self.assertNotRegex(warnings, "mlx5|infiniband|ib_")
        self.assertNotRegex(whole, "(?i)(mlx5|infiniband).*(fail|error|timeout)")
        self.assertEqual(whole.count("firmware version: 20.37.1700"), 2)
        self.assertNotRegex(self.output("unload"), "WARNING|Call Trace|BUG|pages counter")
        self.assertNotIn("not taken back", self.log)

    def test_our_driver_on_devx(self):
        self.expect("selftest", '"device": "devx:mlx5_0"', '"emulated": true')
        self.expect("info", '"state": "Active"', "BlueFlame: the kernel tested")
        self.assertRegex(self.output("device tests"), r"PASSED  \] \d\d+ tests")
        self.expect("kill", '"ok": true')

    def test_two_selftests_meet(self):
        for step in ("tcp", "file"):
            crcs = re.findall(r'"crc32": "(\w+)"', self.output(step))
            self.assertEqual((len(crcs), len(set(crcs))), (2, 1))

    def test_bad_set_ups_name_cause_and_cure(self):
        self.expect("memlock", "memlock limit of 64 KiB", "ulimit -l", status=1)
        self.expect("permission", "no permission", "chmod a+rw /dev/infiniband/uverbs0", status=1)
        self.expect("not mlx5", "has no DevX", "ibv_devices", status=1)


RATE = "ibv_devinfo -v; ibstat; cat /sys/class/infiniband/mlx5_0/ports/1/rate; wick info"


class RoceGuest(GuestTest):
    OPTIONS = ["--link", "roce", "--model", "cx7"]
    STEPS = {
        "rate": RATE + "; cat /sys/class/infiniband/mlx5_0/device/net/*/speed",
        "parameters": """
            cd /sys/kernel/debug/mlx5/*/cc_params
            grep . *
            echo 55 >rp_time_reset; echo 3 >np_cnp_prio
            if echo 1024 2>/dev/null >rp_dce_tcp_g; then exit 1; fi
            echo now $(cat rp_time_reset np_cnp_prio np_cnp_dscp rp_dce_tcp_g)""",
        "counters": "cd /sys/class/infiniband/mlx5_0/ports/1/hw_counters; grep . [nr]p_*",
    }

    def test_linux_reads_and_tunes_congestion_control(self):
        self.expect("parameters", "rp_time_reset:300\n", "rp_byte_reset:32767\n", "rp_gd:11\n",
                    "rp_clamp_tgt_rate_ati:1\n", "np_cnp_prio:6\n", "now 55 3 48 1019")
        self.expect("counters", "rp_cnp_handled:0", "rp_cnp_ignored:0", "np_cnp_sent:0",
                    "np_ecn_marked_roce_packets:0")

    def test_linux_sees_the_models_rate(self):
        self.expect("rate", "100.0 Gbps (128)", "Rate: 400", "400 Gb/sec (4X NDR)", "400G",
                    "\n400000\n")


class ConnectX5Guest(GuestTest):
    OPTIONS = ["--model", "cx5"]
    STEPS = {"rate": RATE, "port": "modprobe ib_umad; smpquery -D portinfo 0"}

    def test_linux_sees_the_models_rate(self):
        self.expect("rate", "25.0 Gbps (32)", "Rate: 100", "100 Gb/sec (4X EDR)", "4x EDR")
        self.assertRegex(self.output("port"),
                         r"(?s)LinkWidthActive:\.+4X.*LinkSpeedExtActive:\.+25.78125 Gbps")


if __name__ == "__main__":
    unittest.main()
