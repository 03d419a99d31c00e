"""Runs many named steps in one boot of `wick vm`, so that tests can share it."""

import gzip
import os
import re
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

WICK = Path(os.environ["WICK"])

# `pair SERVER CLIENT...` runs a server, and the client once the server's TCP port listens.
HELPERS = r"""
listening() { until ss -Hltn | grep -q .; do kill -0 "$server"; sleep 0.1; done; }
pair() {
  sh -c "$1" & server=$!
  shift
  listening
  "$@" && wait "$server"
}
as_nobody() { setpriv --reuid 65534 --regid 65534 --clear-groups "$@"; }
"""

# Starts a stream that never ends, and kills it in mid-traffic.
KILL = """
wick selftest --payload /dev/zero >doomed.log & victim=$!
until grep -q 'UD send' doomed.log; do sleep 0.2; done
sleep 1
kill -9 $victim
wait $victim || true
"""

# Gives an InfiniBand guest the address by which rdma_cm finds its port.
IPOIB = """modprobe ib_ipoib
    link=$(ls /sys/class/infiniband/mlx5_0/device/net)
    ip address add 198.18.0.1/16 dev $link; ip link set $link up
    timeout 30 sh -c "until ip link show $link | grep -q LOWER_UP; do sleep 0.1; done" """

RUNNER = """
for script in *.step; do
  timeout -k 5 600 sh -e "$script" >"$script.out" 2>&1 </dev/null
  echo $? >"$script.status"
done
"""


def unpack_suite(folder):
    """Debian ships rdma-core's tests partly gzipped."""
    folder.mkdir()
    # Keys for the model's import key and credential, and the ciphertext that they must give.
    shutil.copy(Path(__file__).parents[1] / "pyverbs-crypto.json", folder)
    for path in Path(os.environ["WICK_PACKAGES"], "usr/share/doc/rdma-core/tests").iterdir():
        data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        (folder / path.name.removesuffix(".gz")).write_bytes(data)


def suite_results(output):
    """Counts by outcome, from the last lines of a unittest run."""
    ran = int(re.search(r"^Ran (\d+) tests?", output, re.M)[1])
    verdict = re.findall(r"^(?:OK|FAILED).*", output, re.M)[-1]
    counts = {name: int(count) for name, count in re.findall(r"(\w+)=(\d+)", verdict)}
    return {"passed": ran - sum(counts.values()), **counts}


class GuestTest(unittest.TestCase):
    """A subclass gives the options of `wick vm`, and shell scripts to run in order."""

    OPTIONS = []
    STEPS = {}
    ENVIRONMENT = {}

    @classmethod
    def setUpClass(cls):
        folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        unpack_suite(folder / "tests")
        scripts = {name: folder / f"{index:03}.step" for index, name in enumerate(cls.STEPS)}
        for name, script in scripts.items():
            script.write_text(HELPERS + cls.STEPS[name])
        path = f"{WICK.parent}:/usr/sbin:/usr/bin:/sbin:/bin"
        done = subprocess.run([WICK, "vm", "--kernel-log", *cls.OPTIONS, "--", "sh", "-c", RUNNER],
                              cwd=folder, env={**os.environ, **cls.ENVIRONMENT, "PATH": path},
                              timeout=1400, stdin=subprocess.DEVNULL, capture_output=True,
                              text=True)
        assert done.returncode == 0, done.stderr[-8000:]
        cls.log = done.stderr
        cls.results = {name: (int(Path(f"{script}.status").read_text()),
                              Path(f"{script}.out").read_text(errors="replace"))
                       for name, script in scripts.items()}

    def output(self, step, status=0):
        """What a step printed, once it is known to have ended as expected."""
        actual, output = self.results[step]
        self.assertEqual(actual, status, f"step '{step}':\n{output[-6000:]}")
        return output

    def expect(self, step, *phrases, status=0):
        output = self.output(step, status)
        for phrase in phrases:
            self.assertIn(phrase, output)

    def model_reports(self):
        return re.findall(r"wick: node \d+, .*", self.log)
