"""What a program on Linux's own drivers sees when its card is removed, and comes back."""

import subprocess
import unittest

from wick_testing.fabric import FabricGuestTest
from wick_testing.shim import wait_for
from wick_testing.witness import WitnessTest

# A guest's slot has no hot-plug, so its owner tells Linux that the card has gone, and is back.
SCRIPT = """
modprobe rdma_ucm
function=$(readlink -f /sys/class/infiniband/mlx5_0/device)
(
  until [ -e forget ]; do sleep 0.2; done
  echo 1 >$function/remove
  until [ -e rescan ]; do sleep 0.2; done
  echo 1 >/sys/bus/pci/rescan
  until [ -d $function/infiniband_verbs ]; do sleep 0.2; done
  link=$(ls $function/net)
  ip address add 198.18.0.1/16 dev $link; ip link set $link up
  until ip link show $link | grep -q LOWER_UP; do sleep 0.2; done
  touch ready
) >&2 &
RDMAV_ALLOW_DISASSOC_DESTROY=1 exec failure_witness
"""


class Cards(WitnessTest, FabricGuestTest):
    def start_witness(self):
        return self.guest(1, SCRIPT, "--link", "roce", stdin=subprocess.PIPE)

    def test_a_card_is_removed_and_comes_back(self):
        witness = self.connected_witness("roce")
        self.move_card("remove")
        self.expect(witness, ("async-event", "local catastrophic error"))
        (self.folder / "forget").touch()
        self.expect(witness, ("cm-event", "RDMA_CM_EVENT_DEVICE_REMOVAL"))
        # Linux takes the device from its users one after another, and from rdma_cm before verbs.
        wait_for(lambda: witness.ask("allocate") == "ibv_alloc_pd: Input/output error",
                 "the context to be cut off", 120)
        self.expect(witness, ("devices", "devices:"), ("close", "ok"))
        self.move_card("insert")
        (self.folder / "rescan").touch()
        wait_for((self.folder / "ready").exists, "the device to come back", 200)
        self.expect(witness, ("devices", "devices: mlx5_0"), ("connect", "ok"),
                    ("write", "success"))


if __name__ == "__main__":
    unittest.main()
