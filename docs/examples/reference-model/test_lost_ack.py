"""Run it with: pytest -p wick.fixtures test_lost_ack.py"""

import pytest

import wick


@pytest.mark.wick(link="roce", seed=7)
def test_a_lost_ack_delivers_nothing_twice(
        wick_fabric: wick.Fabric, wick_pair: tuple[wick.Endpoint, wick.Endpoint]) -> None:
    alice, bob = wick_pair
    for _ in range(2):  # The second leaves room for a duplicate to show.
        bob.qp.receive(bob.mr, 64)
    fault = wick_fabric.inject("drop@1:opcode=ack")
    alice.qp.send(alice.mr, 5)
    wick_fabric.run_until_idle()
    assert (fault.times_fired, alice.device.retransmits) == (1, 1)
    assert bob.cq.wait().length == 5
    assert bob.cq.poll() is None
