"""The real vfio-pci judges our driver; rdma-core's VFIO driver and Soft-RoCE judge the adapter."""

import json
import re
import unittest

from wick_testing.guest import KILL, GuestTest, suite_results

FUNCTION = "0000:00:05.0"
SYSFS = f"/sys/bus/pci/devices/{FUNCTION}"
GROUP = f"/dev/vfio/$(basename $(readlink {SYSFS}/iommu_group))"
# rdma-core's test parses only the first 8 bytes of each 64-byte event entry. Scapy 2.6 refuses so
# short a packet, whatever the adapter, so the zeros that Scapy 2.5 assumed are added.
PAD_EVENTS = "sed -i 's/length=8, byteorder/length=64, byteorder/' tests/test_mlx5_vfio.py"
# rdma-core's driver never raises the link, so it shows whether the link rose by itself.
PORT_STATE = f"""PYTHONPATH=tests /usr/bin/python3 -B - <<END
from pyverbs.providers.mlx5.mlx5_vfio import Mlx5VfioAttr, Mlx5VfioContext
from mlx5_prm_structs import QueryHcaVportContextIn as In, QueryHcaVportContextOut as Out
context = Mlx5VfioContext(attr=Mlx5VfioAttr(pci_name="{FUNCTION}"))
reply = Out(context.devx_general_cmd(In(port_num=1), len(Out())))
print("port state", reply.hca_vport_context.port_state)
END"""
SOFT_ROCE = """
modprobe -a crc32_generic rdma_rxe
rdma link add rxe0 type rxe netdev eth0
soft_roce_test"""


class PhysicalFunction(GuestTest):
    OPTIONS = ["--bind", "vfio"]
    STEPS = {
        "selftest": "wick selftest --json --payload /bin/sh",
        "info": "wick info",
        "device tests": "device_tests",
        "verbs": "wick run --device $WICK_DEVICE --expect-traffic -- verbs_tests "
                 "--gtest_filter='Abi.*Key*:Paging.*:Process.Events*'",
        "verbs owner": """
            wick run --device $WICK_DEVICE -- verbs_peer sink 1 >sink.log & owner=$!
            until grep -q listening sink.log; do kill -0 $owner; sleep 0.2; done
            trap "kill $owner; wait" EXIT
            wick run --device $WICK_DEVICE -- ibv_devinfo""",
        "kill": KILL + "wick selftest --json",
        "owner": f"exec 3<>{GROUP}; wick info",
        "permission": "cp $(command -v wick) /dev/shm; cd /; as_nobody /dev/shm/wick info",
        "unprivileged": f"chown 65534 {GROUP}; chmod a+rw /dev/vfio/vfio; cd /; "
                        "as_nobody /dev/shm/wick selftest",
        "memlock": "ulimit -l 64; cd /; as_nobody /dev/shm/wick selftest",
        "other vendor": "wick info --device vfio:0000:00:01.0",
        "rdma-core": f"""
            {PAD_EVENTS}
            /usr/bin/python3 -B tests/run_tests.py -v -k test_mlx5_vfio --pci-dev {FUNCTION}""",
        "port state": PORT_STATE,
        "dmesg": "dmesg",
        "mlx5_core": f"""
            echo {FUNCTION} >{SYSFS}/driver/unbind
            echo mlx5_core >{SYSFS}/driver_override
            modprobe mlx5_core
            wick info""",
    }

    def test_our_driver(self):
        self.expect("selftest", f'"device": "vfio:{FUNCTION}"', '"ok": true', '"crc32"')
        self.expect("info", "BlueFlame: the write-combining test passed")
        self.assertRegex(self.output("device tests"), r"PASSED  \] \d\d+ tests")
        self.expect("kill", '"ok": true')
        self.assertNotRegex(self.output("dmesg"), "WARNING|Call Trace|BUG")

    def test_paging_pins_within_its_budget(self):
        paging = json.loads(self.output("selftest"))["paging"]
        for count in ("faults", "pages_evicted", "locked_bytes"):
            self.assertGreater(paging[count], 0)
        self.assertLessEqual(paging["locked_bytes"], paging["budget_bytes"])

    def test_verbs_programs_run_on_it_one_at_a_time(self):
        self.expect("verbs", "PASSED  ] 8 tests", "1 process opened the device")
        self.expect("verbs owner", "has an owner already", status=1)

    def test_without_sysfs_it_falls_back_to_plain_doorbells(self):
        self.expect("unprivileged", "plain: the host gave no write-combining mapping",
                    "which this user cannot open", "passed.")

    def test_rdma_cores_own_vfio_driver(self):
        self.assertEqual(suite_results(self.output("rdma-core")), {"passed": 2})

    def test_the_link_is_down_at_first(self):
        self.expect("port state", "port state 1")

    def test_bad_set_ups_name_cause_and_cure(self):
        self.expect("owner", "has an owner already", "fuser", status=1)
        self.expect("permission", "no permission to open /dev/vfio/", "chown", status=1)
        self.expect("memlock", "memlock limit of 64 KiB", "ulimit -l", status=1)
        self.expect("other vendor", "another vendor's device (0x1af4)", "lspci", status=1)
        self.expect("mlx5_core", "bound to mlx5_core", "driverctl", status=1)


class Strict(GuestTest):
    OPTIONS = ["--bind", "vfio", "--strict"]
    STEPS = {"port state": PORT_STATE}

    def test_the_link_is_up_at_once(self):
        self.expect("port state", "port state 4")


class WithoutAnIommu(GuestTest):
    OPTIONS = ["--bind", "none"]
    STEPS = {"info": "wick info"}

    def test_it_says_how_to_get_one(self):
        self.expect("info", "has no IOMMU", "intel_iommu=on", status=1)


class VirtualFunction(GuestTest):
    OPTIONS = ["--bind", "vfio", "--pose", "vf"]
    STEPS = {"selftest": "wick selftest --json"}

    def test_the_selftest_passes(self):
        self.expect("selftest", '"model": "ConnectX-6 VF"', '"ok": true')
        self.assertEqual(self.model_reports(), [])


class UnknownIdOnRoce(GuestTest):
    OPTIONS = ["--bind", "vfio", "--pose", "0x10ff", "--link", "roce", "--outside-nic"]
    STEPS = {"selftest": "wick selftest --json", "soft-roce": SOFT_ROCE}

    def test_the_selftest_passes_with_a_warning(self):
        self.expect("selftest", "device id 0x10ff is not one that Wick knows", '"link": "roce"')
        self.assertEqual(self.model_reports(), [])

    def test_soft_roce_is_a_peer(self):
        self.expect("soft-roce", "PASSED  ] 1 test")


class LossyRoce(GuestTest):
    OPTIONS = ["--bind", "vfio", "--link", "roce", "--outside-nic", "--fault", "drop=0.01"]
    STEPS = {"soft-roce": SOFT_ROCE}

    def test_soft_roce_is_a_peer_and_both_sides_recover(self):
        gaps = re.search(r"gaps we saw: (\d+), gaps they saw: (\d+)", self.output("soft-roce"))
        self.assertGreater(min(map(int, gaps.groups())), 0)


if __name__ == "__main__":
    unittest.main()
