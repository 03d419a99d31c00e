"""Guests on a subnet with switches: OpenSM over VFIO, and Linux's IPoIB and NVMe over RDMA."""

import re
import unittest

from wick_testing.fabric import FabricGuestTest, SubnetTest
from wick_testing.shim import wait_for

IPOIB = """modprobe ib_ipoib
    link=$(ls /sys/class/infiniband/mlx5_0/device/net)
    ip address add 198.18.0.{}/24 dev $link; ip link set $link up"""

TARGET = IPOIB.format(1) + """
    modprobe -a configfs nvmet-rdma
    mount -t configfs none /sys/kernel/config
    truncate -s 16M /dev/shm/disk
    (cd /sys/kernel/config/nvmet
     mkdir -p subsystems/disk subsystems/disk/namespaces/1 ports/1
     echo 1 >subsystems/disk/attr_allow_any_host
     (cd subsystems/disk/namespaces/1
      echo 1 >buffered_io; printf /dev/shm/disk >device_path; echo 1 >enable)
     cd ports/1
     echo rdma >addr_trtype; echo ipv4 >addr_adrfam
     echo 198.18.0.1 >addr_traddr; echo 4420 >addr_trsvcid
     ln -s /sys/kernel/config/nvmet/subsystems/disk subsystems/disk)
    touch ready
    until [ -e written ]; do sleep 0.5; done
    head -c 4M /dev/shm/disk | cmp - payload
    echo STORED"""

INITIATOR = IPOIB.format(16) + """
    modprobe nvme-rdma
    head -c 4M /dev/urandom >payload
    until [ -e ready ] && busybox ping -c 1 -W 1 198.18.0.1 >/dev/null; do sleep 0.5; done
    busybox ping -c 3 -s 4000 198.18.0.1
    echo transport=rdma,traddr=198.18.0.1,trsvcid=4420,nqn=disk,keep_alive_tmo=99 >/dev/nvme-fabrics
    until [ -b /dev/nvme0n1 ]; do sleep 0.2; done
    dd if=payload of=/dev/nvme0n1 bs=1M oflag=direct
    dd if=/dev/nvme0n1 bs=1M count=4 iflag=direct | cmp - payload
    echo 1 >/sys/class/nvme/nvme0/delete_controller
    touch written
    echo READ"""


class SubnetGuests(FabricGuestTest, SubnetTest):
    def test_opensm_on_vfio_brings_the_subnet_up(self):
        self.up("fat-tree:16", "--sm", "external")
        guest = self.guest(2, """export OSM_CACHE_DIR=/dev/shm OSM_TMP_DIR=/dev/shm
            wick run --device $WICK_DEVICE -- opensm -o -t 2000 -R ftree -f stdout""",
                           "--bind", "vfio").finish(seconds=300)
        self.assertIn("ftree tables configured on all switches", guest.out)
        self.assertEqual(self.tool("iblinkinfo").count("Active"), 96)

    def test_ipoib_and_nvme_between_two_guests(self):
        self.up("fat-tree:16")
        guests = self.guest(1, TARGET), self.guest(16, INITIATOR)
        wait_for(lambda: any(guest.process.poll() is not None for guest in guests), "a guest", 400)
        target, initiator = (guest.finish().out for guest in guests)
        self.assertRegex(initiator, re.compile("3 packets received.*READ", re.S))
        self.assertIn("STORED", target)


if __name__ == "__main__":
    unittest.main()
