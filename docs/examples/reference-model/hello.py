"""Writes random bytes from one adapter to another, and checks them."""

import os

import wick

with wick.Fabric() as fabric:
    alice, bob = fabric.connected_pair(size=100_000)
    alice.mr.memory[:] = message = os.urandom(100_000)
    alice.qp.write(alice.mr, len(message), bob.mr.remote())
    alice.cq.wait()
    assert bob.mr.memory == message
    print(len(message), "bytes arrived in", alice.device.packets_sent, "packets")
