#!/usr/bin/python3
"""Tests `wick vm` as its users meet it.

WICK names the wick command, and WICK_KERNEL an unpacked kernel package.
"""

import os
import pathlib
import select
import shutil
import signal
import subprocess
import tempfile
import time
import unittest

WICK = os.path.abspath(os.environ["WICK"])
KERNEL = os.path.abspath(os.environ["WICK_KERNEL"])
TIMEOUT_SECONDS = 240
EVERY_BYTE = bytes(range(256))
ODD_WORD = EVERY_BYTE[1:] + b" '\"$(true) \\\n"
NOBODY = 65534


def run(*arguments, **options):
    if "input" not in options:
        options["stdin"] = subprocess.DEVNULL
    options.setdefault("env", environment())
    return subprocess.run([WICK, "vm", *arguments], capture_output=True, check=False,
                          timeout=TIMEOUT_SECONDS, **options)


def environment(**changes):
    return {**os.environ, "WICK_KERNEL": KERNEL, **changes}


def scratch_folder(add_cleanup):
    folder = tempfile.TemporaryDirectory()
    add_cleanup(folder.cleanup)
    return pathlib.Path(folder.name).resolve()


class OneBootTest(unittest.TestCase):
    """One guest, started by an ordinary user with no cache, leaves evidence for every test."""

    SCRIPT = r"""
        cat /proc/$$/environ >environment
        printf '%s\0' "$@" >arguments
        { id -u; pwd; ulimit -l; cat /sys/class/net/lo/flags; } >facts
        cat ../outside >seen
        echo changed >../outside && echo new >../created && cat ../outside ../created >overlaid
        /sbin/modprobe rdma_rxe && /sbin/modprobe -r rdma_rxe && touch modprobe-worked
        readlink /sys/bus/pci/devices/"${WICK_DEVICE#vfio:}"/driver >driver
        ls /dev/vfio >vfio
        sleep 1000 &
        tee input
        cat input input >/dev/stderr
        exit 42
    """
    ARGUMENTS = [b"", b"two words", b"--help", b"a=b", ODD_WORD]
    INPUT = EVERY_BYTE * 4096 + b"\r\n no newline"

    @classmethod
    def setUpClass(cls):
        cls.root = scratch_folder(cls.addClassCleanup)
        cls.work = cls.root / "it's a, folder"
        cls.temporary = cls.root / "tmp"
        for folder in cls.work, cls.temporary:
            folder.mkdir()
        (cls.root / "outside").write_text("original\n")
        cls.environment = {b"PATH": b"/usr/bin:/bin", b"ODD.NAME": ODD_WORD, b"EMPTY": b"",
                           b"TMPDIR": bytes(cls.temporary)}
        options = {"executable": shutil.copy(WICK, cls.root)}
        if os.getuid() == 0 and cls.nobody_can_read(KERNEL):
            options.update(user=NOBODY, group=NOBODY, extra_groups=[])
            for path in [cls.root, *cls.root.iterdir()]:
                os.chown(path, NOBODY, NOBODY)
        cls.result = run("--bind", "vfio", "--kernel", KERNEL, "--", "sh", "-c", cls.SCRIPT, "sh",
                         *cls.ARGUMENTS, input=cls.INPUT, cwd=cls.work, env=cls.environment,
                         **options)
        if not (cls.work / "facts").exists():
            raise AssertionError(cls.result.stderr.decode(errors="replace"))

    @staticmethod
    def nobody_can_read(path):
        return subprocess.run(["test", "-r", path], user=NOBODY, group=NOBODY, extra_groups=[],
                              check=False).returncode == 0

    def evidence(self, name):
        return (self.work / name).read_bytes()

    def test_exit_status_comes_back(self):
        self.assertEqual(self.result.returncode, 42)

    def test_streams_pass_apart_and_byte_for_byte(self):
        self.assertTrue(self.evidence("input") == self.INPUT)
        self.assertTrue(self.result.stdout == self.INPUT, self.result.stdout[:200])
        self.assertTrue(self.result.stderr == self.INPUT * 2, self.result.stderr[:200])

    def test_arguments_are_unchanged(self):
        self.assertEqual(self.evidence("arguments").split(b"\0")[:-1], self.ARGUMENTS)

    def test_environment_gains_only_the_device(self):
        entries = self.evidence("environment").split(b"\0")[:-1]
        self.assertEqual(dict(entry.split(b"=", 1) for entry in entries),
                         {**self.environment, b"WICK_DEVICE": b"vfio:0000:00:05.0"})

    def test_command_runs_as_root_in_the_callers_folder_with_loopback_up(self):
        self.assertEqual(self.evidence("facts").splitlines(),
                         [b"0", bytes(self.work), b"unlimited", b"0x9"])

    def test_writes_elsewhere_stay_in_the_guest(self):
        self.assertEqual(self.evidence("seen"), b"original\n")
        self.assertEqual(self.evidence("overlaid"), b"changed\nnew\n")
        self.assertEqual((self.root / "outside").read_text(), "original\n")
        self.assertFalse((self.root / "created").exists())

    def test_modules_load_and_unload(self):
        self.assertTrue((self.work / "modprobe-worked").exists())

    def test_vfio_has_the_adapter(self):
        self.assertTrue(self.evidence("driver").endswith(b"/vfio-pci\n"))
        self.assertRegex(self.evidence("vfio"), rb"^\d+\nvfio\n$")

    def test_no_temporary_file_is_left(self):
        self.assertEqual(list(self.temporary.iterdir()), [])


class EndingTest(unittest.TestCase):
    def start(self, *command):
        """Gives the launcher and a descriptor that is readable once its QEMU has ended."""
        self.temporary = scratch_folder(self.addCleanup)
        wick = subprocess.Popen([WICK, "vm", "--bind", "none", "--", *command],
                                stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                                env=environment(TMPDIR=str(self.temporary)),
                                start_new_session=True)
        self.enterContext(wick)
        self.addCleanup(wick.kill)
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while time.monotonic() < deadline and wick.poll() is None:
            children = pathlib.Path(f"/proc/{wick.pid}/task/{wick.pid}/children").read_text()
            for child in children.split():
                try:
                    if b"-kernel" in pathlib.Path(f"/proc/{child}/cmdline").read_bytes():
                        qemu = os.pidfd_open(int(child))
                        self.addCleanup(os.close, qemu)
                        return wick, qemu
                except (FileNotFoundError, ProcessLookupError):
                    continue
            time.sleep(0.05)
        self.fail("QEMU did not start")

    def assert_readable(self, descriptor):
        self.assertTrue(select.select([descriptor], [], [], TIMEOUT_SECONDS)[0])

    def test_ctrl_c_ends_a_command_whose_output_nobody_reads(self):
        wick, qemu = self.start("yes")
        self.assert_readable(wick.stdout)
        os.killpg(wick.pid, signal.SIGINT)
        self.assertEqual(wick.wait(TIMEOUT_SECONDS), 128 + signal.SIGINT)
        self.assert_readable(qemu)
        self.assertEqual(list(self.temporary.iterdir()), [])

    def test_sigterm_ends_a_booting_guest(self):
        wick, qemu = self.start("sleep", "1000")
        wick.terminate()
        self.assertEqual(wick.wait(TIMEOUT_SECONDS), 128 + signal.SIGTERM)
        self.assert_readable(qemu)
        self.assertEqual(list(self.temporary.iterdir()), [])

    def test_qemu_dies_with_a_killed_launcher(self):
        wick, qemu = self.start("sleep", "1000")
        wick.kill()
        self.assert_readable(qemu)

    def test_a_signal_that_ends_the_command_shows_only_in_its_status(self):
        result = run("--", "sh", "-c", "ls /sys/class/infiniband; echo $WICK_DEVICE; kill -SEGV $$")
        self.assertEqual((result.returncode, result.stdout, result.stderr),
                         (128 + signal.SIGSEGV, b"mlx5_0\ndevx:mlx5_0\n", b""))

    def test_a_panic_is_an_error_that_shows_the_log(self):
        result = run("--no-adapter", "--", "sh", "-c", "echo c >/proc/sysrq-trigger")
        self.assertEqual((result.returncode, result.stdout), (1, b""))
        self.assertIn(b"Kernel panic", result.stderr)
        self.assertIn(b"wick: the guest's kernel panicked before the command ended", result.stderr)


class BadSetUpTest(unittest.TestCase):
    def setUp(self):
        self.folder = scratch_folder(self.addCleanup)

    def assert_refused(self, result, cause, remedy, status=1):
        message = result.stderr.decode()
        self.assertEqual((result.returncode, result.stdout), (status, b""), message)
        self.assertRegex(message, r"\Awick: .*\n\Z")
        self.assertIn(cause, message)
        self.assertIn(remedy, message)

    def run_with_only(self, *programs):
        for program in programs:
            (self.folder / program).symlink_to(shutil.which(program))
        return run("--", "/bin/true", env=environment(PATH=str(self.folder)))

    def fake_qemu(self, script):
        qemu = self.folder / "qemu-system-x86_64"
        qemu.write_text(f"#!/bin/sh\n{script}\n")
        qemu.chmod(0o755)
        return str(qemu)

    def test_qemu_missing(self):
        self.assert_refused(self.run_with_only("busybox"), "qemu-system-x86_64 is not installed",
                            "apt-get install qemu-system-x86")

    def test_qemu_too_old(self):
        self.fake_qemu("echo QEMU emulator version 6.2.0")
        self.assert_refused(self.run_with_only("busybox"), "6.2.0", "apt-get install")

    def test_each_release_of_qemu_gets_a_device_that_works_on_it(self):
        for release, machine, device in (("7.2.19", "q35", "x-pci-proxy-dev"),
                                         ("8.2.2", "microvm", "x-pci-proxy-dev"),
                                         ("10.0.13", "microvm", "x-pci-proxy-dev"),
                                         ("10.1.0", "q35", "vfio-user-pci"),
                                         ("17.2.0", "q35", "vfio-user-pci")):
            with self.subTest(release):
                qemu = self.fake_qemu(f'echo QEMU emulator version {release} "$@"')
                result = run("--", "true", env=environment(WICK_QEMU=qemu))
                self.assertRegex(result.stderr.decode(), f"-machine {machine},.*{device}")
                self.assertIn(b"wick: the guest stopped while booting", result.stderr)

    def test_qemu_that_will_not_start(self):
        qemu = self.fake_qemu("echo QEMU emulator version 7.2.0; [ $1 = --version ] || echo broken")
        result = run("--", "true", env=environment(WICK_QEMU=qemu))
        self.assertEqual(result.returncode, 1)
        self.assertIn(b"broken\nwick: the guest stopped while booting", result.stderr)

    def test_qemu_that_crashes_once_while_booting(self):
        qemu = self.fake_qemu('[ $1 = --version ] || [ -e "$0.ran" ] ||\n'
                              '  { touch "$0.ran"; sleep 1; ulimit -c 0; kill -SEGV $$; }\n'
                              'exec qemu-system-x86_64 "$@"')
        result = run("--bind", "vfio", "--", "cat", input=EVERY_BYTE,
                     env=environment(WICK_QEMU=qemu))
        self.assertEqual((result.returncode, result.stdout), (0, EVERY_BYTE), result.stderr)
        self.assertIn(b"booting once more", result.stderr)

    def test_qemu_that_always_crashes(self):
        qemu = self.fake_qemu("echo QEMU emulator version 7.2.0; ulimit -c 0\n"
                              "[ $1 = --version ] || { echo last words; kill -SEGV $$; }")
        result = run("--", "true", env=environment(WICK_QEMU=qemu))
        self.assertEqual(result.returncode, 1)
        self.assertEqual(result.stderr.count(b"QEMU crashed with a segmentation fault"), 2)
        self.assertIn(b"last words\nwick: QEMU crashed", result.stderr)

    def test_busybox_missing(self):
        self.assert_refused(self.run_with_only("qemu-system-x86_64"), "busybox is not installed",
                            "apt-get install busybox-static")

    def test_busybox_not_static(self):
        (self.folder / "busybox").symlink_to("/bin/true")
        self.assert_refused(self.run_with_only("qemu-system-x86_64"), "is not a static",
                            "apt-get install busybox-static")

    def test_folder_without_a_kernel(self):
        self.assert_refused(run("--kernel", self.folder, "--", "true"),
                            "is not an unpacked kernel package", "dpkg -x")

    def test_damaged_kernel(self):
        (self.folder / "lib/modules/1.0/kernel").mkdir(parents=True)
        (self.folder / "boot").mkdir()
        (self.folder / "boot/vmlinuz-1.0").write_bytes(EVERY_BYTE * 8)
        self.assert_refused(run("--kernel", self.folder, "--", "true"),
                            "is not a whole x86 kernel", "dpkg -x")

    def test_the_newest_kernel_is_found_beside_its_modules(self):
        for release in "7.9", "7.10":
            modules = self.folder / "usr/lib/modules" / release
            (modules / "kernel").mkdir(parents=True)
            (modules / "vmlinuz").write_bytes(EVERY_BYTE * 8)
        self.assert_refused(run("--kernel", self.folder, "--", "true"),
                            "usr/lib/modules/7.10/vmlinuz is not a whole x86 kernel", "dpkg -x")

    @unittest.skipIf(any(pathlib.Path("/boot").glob("vmlinuz-*")), "the host has a kernel")
    def test_no_kernel_anywhere(self):
        self.assert_refused(run("--", "true", env=environment(WICK_KERNEL="")),
                            "no kernel", "apt-get download")

    def test_command_not_found(self):
        self.assert_refused(run("--", "no-such-command"), "no-such-command: command not found",
                            "install it on the host", status=127)

    def test_too_little_memory(self):
        self.assert_refused(run("--memory", "128", "--", "true"), "--memory", "256", status=2)

    def test_outside_nic_on_infiniband(self):
        self.assert_refused(run("--outside-nic", "--", "true"), "Ethernet", "--link roce")


if __name__ == "__main__":
    unittest.main()
