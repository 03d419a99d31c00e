"""A target and an initiator that stay booted, and are set up by the blocks of docs/storage.md."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from wick_testing.fabric import FabricGuestTest
from wick_testing.shim import wait_for

HERE = Path(__file__).resolve().parent
RECIPES = dict(re.findall(r"(?s)```sh\n# (.*?)\n(.*?)```",
                          (HERE.parents[1] / "docs/storage.md").read_text()))
PROGRAMS = "exportfs", "ibsrpdm", "iscsiadm", "iscsid", "rpc.mountd"
PORT = "/sys/class/infiniband/mlx5_0/ports/1"
FILE_BYTES = 4 << 20
STEP_SECONDS = 300

# Starts each script that its input names. They run side by side.
RUNNER = """while read -r script; do
    (set +e; sh -e $script >$script.out 2>&1; echo $? >$script.status) </dev/null &
done"""


class Step:
    """A script that a guest is running."""

    def __init__(self, guest, path):
        self.guest, self.path = guest, path

    def read(self, suffix):
        file = self.path.with_suffix(suffix)
        return file.read_text(errors="replace") if file.exists() else ""

    @property
    def out(self):
        return self.read(".out")

    def has_ended(self):
        return self.read(".status").endswith("\n") or self.guest.process.poll() is not None

    def failure(self, what):
        return AssertionError(f"{what}:\n{self.path.read_text()}\n{self.out[-3000:]}\n"
                              f"{self.guest.err[-5000:]}")

    def wait_until(self, condition, what):
        try:
            wait_for(lambda: condition() or self.has_ended(), what, STEP_SECONDS)
        except AssertionError as timeout:
            raise self.failure(timeout) from None
        if not condition():
            raise self.failure(f"this ended before {what}")

    def finish(self):
        self.wait_until(self.has_ended, "its end")
        if self.read(".status") != "0\n":
            raise self.failure("this failed")
        return self.out


class Guest:
    def __init__(self, test, node):
        self.folder, self.node, self.steps = test.folder, node, 0
        self.job = test.guest(node, RUNNER, "--kernel-log", stdin=subprocess.PIPE, bufsize=0)
        test.addCleanup(self.job.process.stdin.close)

    def start(self, *scripts):
        self.steps += 1
        path = self.folder / f"step-{self.node}-{self.steps}"
        path.write_text("\n".join(scripts))
        self.job.process.stdin.write(f"{path.name}\n".encode())
        return Step(self.job, path)

    def run(self, *scripts):
        return self.start(*scripts).finish()

    def counters(self):
        lines = self.run(f"cd {PORT}; grep . counters/port_*_data hw_counters/*")
        return {name: int(value) for name, value in re.findall(r"/(\w+):(\d+)", lines)}

    def counters_since(self, before):
        return {name: value - before[name] for name, value in self.counters().items()}


def write_and_read_back(file, place):
    """Direct I/O, so that no cache can answer."""
    return f"""dd if={file} of={place} bs=1M oflag=direct conv=notrunc status=none
        dd if={place} bs=1M count={FILE_BYTES >> 20} iflag=direct status=none | cmp - {file}"""


class GuestPairTest(FabricGuestTest):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        packages = os.environ["WICK_PACKAGES"]
        for name in PROGRAMS:
            found = shutil.which(name, path=f"{packages}/usr/sbin:{packages}/sbin")
            assert found, f"{packages} lacks {name}, which `tools/test judges` unpacks"
            shutil.copy(found, cls.prefix / "bin")
        shutil.copy(HERE / "stream.py", cls.prefix)

    def boot(self, link):
        self.wick("fabric", "up", "test", "--link", link)
        self.target, self.initiator = Guest(self, 1), Guest(self, 2)
        self.on_both(RECIPES["Both: IPoIB"] if link == "ib" else "")

    def on_both(self, script):
        for step in [self.target.start(script), self.initiator.start(script)]:
            step.finish()

    def new_file(self, name):
        (self.folder / name).write_bytes(os.urandom(FILE_BYTES))
        return name

    def find_disk(self, name):
        """The initiator's name for one of the target's disks, once it can be opened."""
        return self.initiator.run(f"""
            until disk=$(grep -ls ^{name} /sys/block/*/device/model | cut -d/ -f4) &&
                head -c 1 /dev/$disk >/dev/null 2>&1; do sleep 0.2; done
            echo $disk""").strip()

    def expect_stored(self, file, place):
        self.target.run(f"cmp -n {FILE_BYTES} {file} {place}")
