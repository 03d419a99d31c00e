"""Prints what the two adapters do for one send."""

import wick

log = wick.Log()
with wick.Fabric(log=log) as fabric:
    alice, bob = fabric.connected_pair()
    bob.qp.receive(bob.mr, 4096)
    log.take()  # Booting and connecting.
    alice.qp.send(alice.mr, 1000)
    alice.cq.wait()
    for each in log.take():
        print(each.node, each.kind.name, len(each.data), each.purpose.name)
