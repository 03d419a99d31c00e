"""Our driver's commands, field by field, against those of Linux, libmlx5 and UCX in a guest.

A field differs if we send a value that the other driver never does in that kind of command.
command-differences.tsv explains each difference. Some arise only with one release of Debian.
"""

import csv
import os
import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from traced_commands import Header, values_by_kind
from wick_testing.guest import HELPERS, WICK

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parent / "firmware-cmds"))
from vendor_headers import Vendor  # noqa: E402

# Debian 13's ucx_perftest takes itself for a rank of MPI unless its input is a terminal.
UCX = HELPERS + """
for transport in rc_x dc_x ud_x; do
  export UCX_TLS=$transport UCX_IB_SL=1
  test="ucx_perftest -t tag_lat -n 10 -w 1"
  pair "$test </dev/ptmx" $test 127.0.0.1 </dev/ptmx
done"""
# Fields that hold an object's number, an address or the like. Only whether they are zero counts.
NUMBERS = re.compile(
    r"(\b|_)(pd|[cdeqrs]+qn|srqn|qpn|tisn|rqtn|rqn|xrcd|uid|uar_page|umem_id|dbr_addr|start_addr|"
    r"len|transport_domain|tis_num_0|cqn_snd|cqn_rcv|srqn_rmpn_xrqn|srqn_xrqn|remote_qpn|"
    r"c_eqn_or_apu_element|counter_set_id|user_index|rlid|next_send_psn|next_rcv_psn|rgid_rip|"
    r"rmac_47_32|rmac_31_0|udp_sport|inline_rqn|indirect_table|table_id)$")


def differences(ours, theirs):
    for kind in sorted(ours.keys() & theirs.keys()):
        for field, values in ours[kind].items():
            sides = values, theirs[kind][field]
            if NUMBERS.search(field):
                sides = [{min(value, 1) for value in side} for side in sides]
            if sides[0] - sides[1]:
                yield kind, field, "we send {}, and they {}".format(
                    *(",".join(map(hex, sorted(side)))[:60] for side in sides))


class Commands(unittest.TestCase):
    def run_in_guest(self, link, script, *options):
        done = subprocess.run(
            [WICK, "vm", "--link", link, *options, "--", "sh", "-ec", script], cwd=self.folder,
            env={**os.environ, "PATH": f"{WICK.parent}:{os.environ['PATH']}"}, timeout=600,
            stdin=subprocess.DEVNULL, capture_output=True, text=True)
        self.assertEqual(done.returncode, 0, done.stdout[-3000:] + done.stderr[-3000:])

    def read(self, name):
        return values_by_kind(self.header, self.folder / name)

    def compare(self, link):
        """Gives (who, kind, field, values) of each difference."""
        self.run_in_guest(link, "objects_by_verbs; rmmod mlx5_ib mlx5_core", "--trace", "verbs")
        self.run_in_guest(link, UCX, "--trace", "ucx")
        self.run_in_guest(link, "objects_by_driver $WICK_DEVICE devx")
        self.run_in_guest(link, "objects_by_driver $WICK_DEVICE vfio", "--bind", "vfio")
        verbs, ucx = self.read("verbs"), self.read("ucx")
        for device in ("vfio", "devx"):
            ours = self.read(device)
            self.assertGreater(len(ours.keys() & verbs.keys()), 25)
            for kind in ours.keys() - verbs.keys() - ucx.keys():
                yield f"{device} {link} alone", kind, "opcode", "no other driver sends it"
            for name, theirs in (("linux", verbs), ("ucx", ucx)):
                for each in differences(ours, theirs):
                    yield f"{device} {link} {name}", *each

    def test_every_difference_has_its_reason(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.header = Header(Vendor(os.environ["WICK_PACKAGES"]).text)
        with open(HERE / "command-differences.tsv", newline="") as file:
            rows = list(csv.DictReader(file, delimiter="\t"))
        unexplained, used = [], set()
        found = [*self.compare("ib"), *self.compare("roce")]
        for who, kind, field, values in found:
            reasons = {row["reason"] for row in rows if re.search(row["who"], who) and
                       re.fullmatch(row["command"], kind) and
                       re.fullmatch(rf"(.*\.)?({row['field']})", field)}
            used |= reasons
            if not reasons:
                unexplained.append(f"{who}: {kind} {field}: {values}")
        print(f"{len({each[1:3] for each in found})} fields differ, for {len(used)} reasons")
        self.assertFalse(unexplained, "\n" + "\n".join(unexplained))


if __name__ == "__main__":
    unittest.main()
