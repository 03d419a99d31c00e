"""What a running program sees when its link or its card fails, and comes back."""

import unittest

from wick_testing.shim import wait_for
from wick_testing.witness import WitnessTest

FLUSHED, NO_ANSWER = "Work Request Flushed Error", "transport retry counter exceeded"


class Links(WitnessTest):
    def check(self, link, cut, mend):
        witness = self.connected_witness(link)
        cut()
        self.expect(witness, ("async-event", "port error"), ("write", NO_ANSWER),
                    ("receive", FLUSHED))
        mend()
        if link == "ib":
            # Linux reports the Init state, through which the port passes, as an error.
            self.expect(witness, ("async-event", "port error"))
        self.expect(witness, ("async-event", "port active"), ("close", "ok"), ("connect", "ok"),
                    ("write", "success"))

    def check_cable(self, link):
        self.check(link, lambda: self.wick("fabric", "link", "test", "node1", 1, "down"),
                   lambda: self.wick("fabric", "link", "test", "node1", 1, "up"))

    def test_an_infiniband_cable(self):
        self.check_cable("ib")

    def test_an_ethernet_cable(self):
        self.check_cable("roce")

    def test_an_interface_that_another_run_sets_down(self):
        def set_interface(state):
            script = f"ip link set $(ls /sys/class/infiniband/mlx5_0/device/net) {state}"
            self.on_node(1, ["sh", "-ec", script]).finish()

        self.check("roce", lambda: set_interface("down"), lambda: set_interface("up"))

    def test_an_address_is_resolved_if_the_link_returns_in_time(self):
        witness = self.connected_witness("roce")
        self.wick("fabric", "link", "test", "node1", 1, "down")
        self.expect(witness, ("async-event", "port error"), ("resolve-briefly", "ok"),
                    ("cm-event", "RDMA_CM_EVENT_ADDR_ERROR"), ("resolve-patiently", "ok"))
        self.wick("fabric", "link", "test", "node1", 1, "up")
        self.expect(witness, ("cm-event", "RDMA_CM_EVENT_ADDR_RESOLVED"))


class Cards(WitnessTest):
    def check(self, link):
        witness = self.connected_witness(link)
        for _ in range(2):
            self.move_card("remove")
            self.expect(witness, ("async-event", "local catastrophic error"),
                        ("cm-event", "RDMA_CM_EVENT_DEVICE_REMOVAL"), ("receive", FLUSHED),
                        ("allocate", "ibv_alloc_pd: Input/output error"), ("devices", "devices:"),
                        ("close", "ok"))
            self.move_card("insert")
            self.expect(witness, ("devices", "devices: mlx5_0"), ("connect", "ok"),
                        ("write", "success"))

    def test_on_infiniband(self):
        self.check("ib")

    def test_on_roce(self):
        self.check("roce")

    def test_the_peer_of_a_removed_card_gets_no_answer(self):
        witness = self.connected_witness("roce")
        self.move_card("remove", node=2)
        self.expect(witness, ("write", NO_ANSWER), ("close", "ok"))
        # The peer listens on every address, and so on the card that has come back.
        self.move_card("insert", node=2)
        wait_for(lambda: witness.ask("connect") == "ok", "the peer to listen again")
        self.expect(witness, ("write", "success"))

    def test_a_new_run_finds_no_device_while_the_card_is_out(self):
        self.connected_witness("roce")
        self.move_card("remove")
        self.assertEqual(self.on_node(1, "ls /sys/class/infiniband").finish().out, "")
        self.move_card("insert")
        self.assertEqual(self.on_node(1, "ls /sys/class/infiniband").finish().out, "mlx5_0\n")


if __name__ == "__main__":
    unittest.main()
