"""The newest kernels and QEMUs that Debian has, as tools/guests.sh unpacks them.

Debian 12 tries Linux 6.12 on its own QEMU 7.2. Later releases try their own QEMU and kernel, and
then those of their backports.
"""

import os
import platform
import re
import shutil
import unittest
from pathlib import Path

from wick_testing.guest import GuestTest
from wick_testing.initramfs import make_initramfs
from wick_testing.served import ServedTest

GUESTS = Path(os.environ["WICK_PACKAGES"]).parent / "guests"
IS_DEBIAN_12 = platform.freedesktop_os_release()["VERSION_CODENAME"] == "bookworm"
FUNCTION = "0000:00:05.0"
SYSFS = f"/sys/bus/pci/devices/{FUNCTION}"
UNLOAD = "modprobe -r mlx5_ib mlx5_core; dmesg --level emerg,alert,crit,err,warn"


def pingpong(flags):
    return f"pair 'ibv_rc_pingpong {flags}' ibv_rc_pingpong {flags} 127.0.0.1"


class LinuxDrives:
    """What must hold of any boot in which mlx5_core gets the adapter."""

    def test_the_pingpong_checks_its_data(self):
        for step in "polling", "events":
            self.expect(step, "usec/iter")
            self.assertNotIn("invalid data", self.output(step))

    def test_the_drivers_load_and_unload_with_no_warning(self):
        # Newer kernels warn of every reset under a driver with no reset handler, as vfio-pci is.
        warnings = re.sub(f"vfio-pci {FUNCTION}: (resetting|reset done)", "", self.output("unload"))
        self.assertNotRegex(warnings, f"mlx5|infiniband|ib_|{FUNCTION}|DMAR|WARNING|Call Trace")
        self.assertNotRegex(self.log, "(?m)^qemu.*: ")
        self.assertNotIn("vfio-user command", self.log)

    def test_the_kernel_is_new_enough(self):
        release = tuple(map(int, re.findall(r"\d+", self.output("release"))[:2]))
        self.assertGreaterEqual(release, self.OLDEST_KERNEL)


class OnMlx5(LinuxDrives):
    OPTIONS = ["--bind", "mlx5"]
    STEPS = {
        "release": "uname -r",
        "config": f"od -An -v -tx1 {SYSFS}/config",
        "devinfo": "ibv_devinfo",
        "polling": pingpong("-c -n 50"),
        "events": pingpong("-c -e -n 200"),
        "interrupts": "grep mlx5_comp0 /proc/interrupts",
        "selftest": "wick selftest --json",
        "info": "wick info",
        "two writers": """
            (for writer in a b; do
               for line in $(seq 400); do echo $writer $line; done &
             done
             for look in $(seq 30); do ls -l lines >&2; done; wait) >lines 2>/dev/null
            grep -c '^[ab] [0-9]*$' lines""",
        "unload": UNLOAD,
    }

    def test_the_working_folder_loses_no_writes(self):
        self.assertEqual(self.output("two writers"), "800\n")

    def test_the_port_is_active(self):
        self.expect("devinfo", "mlx5_0", "PORT_ACTIVE")

    def test_completions_come_by_msix(self):
        self.assertRegex(self.output("interrupts"), r"\d+: +[1-9]\d+ .*PCI-MSI")

    def test_the_bar_and_config_space_are_as_wide_as_qemu_can_carry(self):
        config = bytes.fromhex(self.output("config"))
        is_64_bit = config[0x10] & 0x6 == 0x4
        self.assertEqual((len(config), is_64_bit),
                         (4096, True) if self.BY_VFIO_USER else (256, False))

    def test_linux_finds_write_combining(self):
        self.expect("info", "BlueFlame: the kernel tested")

    def test_the_selftest_passes_on_devx(self):
        self.expect("selftest", '"device": "devx:mlx5_0"', '"ok": true')


class OnVfio(LinuxDrives):
    """Afterwards Linux's own drivers take the adapter, still behind the IOMMU."""

    OPTIONS = ["--bind", "vfio"]
    STEPS = {
        "release": "uname -r",
        "selftest": "wick selftest --json",
        "info": "wick info",
        "rebind": f"""
            echo {FUNCTION} >{SYSFS}/driver/unbind
            echo mlx5_core >{SYSFS}/driver_override
            modprobe -a ib_uverbs mlx5_core mlx5_ib
            until grep -q ACTIVE /sys/class/infiniband/mlx5_0/ports/1/state; do sleep 1; done
            cat {SYSFS}/iommu_group/type""",
        "polling": pingpong("-c -n 20"),
        "events": pingpong("-c -e -n 20"),
        "unload": UNLOAD,
    }

    def test_the_selftest_passes_on_vfio(self):
        self.expect("selftest", f'"device": "vfio:{FUNCTION}"', '"ok": true')

    def test_it_has_blueflame_or_says_why_not(self):
        self.assertRegex(self.output("info"), "BlueFlame: the|plain: .*newer kernels.*devx:")

    def test_linuxs_dma_is_translated(self):
        self.expect("rebind", "DMA")


class OnWickServe:
    """QEMU as a user starts it, by the command line in docs/vfio-user.md."""

    SCRIPT = """
        port=/sys/class/infiniband/mlx5_0/ports/1
        for try in $(seq 60); do grep -q ACTIVE $port/state || sleep 1; done
        echo "port: $(cat $port/state), LID $(cat $port/lid)"
        grep mlx5_async /proc/interrupts
        rmmod mlx5_ib mlx5_core && echo unloaded"""

    def test_linux_boots_on_it(self):
        page = (Path(__file__).resolve().parents[2] / "docs/vfio-user.md").read_text()
        command = re.search(r"(?s)```sh\n(qemu-system-x86_64 .*?)```", page)[1]
        tree, = Path(self.ENVIRONMENT["WICK_KERNEL"]).glob("usr/lib/modules/*")
        shutil.copy(tree / "vmlinuz", self.folder)
        self.write("initrd.img", make_initramfs(tree, ["mlx5_ib"], self.SCRIPT))
        server = self.serve("--node", "7", socket="wick.sock")
        # As the caller, since the unprivileged user may be unable to reach this QEMU.
        path = f"{Path(self.ENVIRONMENT['WICK_QEMU']).parent}:{os.defpath}"
        guest = self.start("sh", "-c", command, env={"PATH": path}, user=None, group=None,
                           extra_groups=None).finish(seconds=900)
        self.assertIn("port: 4: ACTIVE, LID 0x7", guest.out)
        self.assertRegex(guest.out, r"\d+: +[1-9]\d* .*PCI-MSI.*mlx5_async")
        self.assertIn("unloaded", guest.out)
        self.assertEqual(guest.err, "")
        self.wick("info", "--device", "vfio-user:wick.sock")
        self.assertNotIn("vfio-user", self.stop(server).err)


class OnBond(LinuxDrives):
    OPTIONS = ["--bond=hashed"]
    STEPS = {
        "release": "uname -r",
        "devices": "ls /sys/class/infiniband",
        "polling": pingpong("-c -g 3 -n 50"),
        "events": pingpong("-c -g 3 -e -n 200"),
        "unload": UNLOAD,
    }

    def test_the_two_ports_are_one_device(self):
        self.assertEqual(self.output("devices"), "mlx5_bond_0\n")


class OwnQemu:
    OLDEST_KERNEL = (6, 12)
    BY_VFIO_USER = False
    if IS_DEBIAN_12:
        ENVIRONMENT = {"WICK_KERNEL": str(GUESTS / "linux-6.12")}


class BackportedQemu:
    OLDEST_KERNEL = (7, 3)
    BY_VFIO_USER = True
    ENVIRONMENT = {"WICK_KERNEL": str(GUESTS / "linux-backports"),
                   "WICK_QEMU": str(GUESTS / "qemu-backports/qemu-system-x86_64")}


class Mlx5OnOwnQemu(OwnQemu, OnMlx5, GuestTest):
    pass


class VfioOnOwnQemu(OwnQemu, OnVfio, GuestTest):
    pass


class BondOnOwnQemu(OwnQemu, OnBond, GuestTest):
    pass


if not IS_DEBIAN_12:
    class Mlx5OnBackports(BackportedQemu, OnMlx5, GuestTest):
        pass

    class VfioOnBackports(BackportedQemu, OnVfio, GuestTest):
        pass

    class BondOnBackports(BackportedQemu, OnBond, GuestTest):
        pass

    class ServedOnBackports(BackportedQemu, OnWickServe, ServedTest):
        pass


if __name__ == "__main__":
    unittest.main()
