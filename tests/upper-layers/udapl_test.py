"""uDAPL's own test under `wick run`, by each of its three ways of connecting."""

import unittest

from wick_testing.shim import ShimTest

PROVIDERS = """
sockets u2.0 nonthreadsafe default libdaploscm.so.2 dapl.2.0 "mlx5_0 1" ""
datagrams u2.0 nonthreadsafe default libdaploucm.so.2 dapl.2.0 "mlx5_0 1" ""
cm-ib u2.0 nonthreadsafe default libdaplofa.so.2 dapl.2.0 "ibwick0 0" ""
cm-roce u2.0 nonthreadsafe default libdaplofa.so.2 dapl.2.0 "enwick0 0" ""
"""
# Where the server hands its parameters to the client.
DTEST_PORT = 15828


class Udapl(ShimTest):
    def dtest(self, link, provider):
        (self.folder / "dat.conf").write_text(PROVIDERS)
        self.environment["DAT_OVERRIDE"] = str(self.folder / "dat.conf")
        command = f"dtest -P {provider} -b 65536"
        options = "--link", link, "--expect-traffic"
        server = self.on_node(1, command, *options)
        self.wait_for_listener(server, port=DTEST_PORT)
        client = self.on_node(2, f"{command} -h 198.18.0.1", *options)
        # dtest exits with 0 even if it fails.
        for job, own, peer in (client, "client", "server"), (server, "server", "client"):
            out = job.finish().out
            self.assertIn(f"write buffer contains: {peer} RDMA write data", out)
            # It reads without waiting for the peer to refill the buffer that it wrote to before.
            self.assertRegex(out, f"read buffer contains: ({peer} RDMA read|{own} RDMA write) data")
            self.assertIn("DAPL Test Complete. PASSED", out)

    def test_sockets_on_infiniband(self):
        self.dtest("ib", "sockets")

    def test_sockets_on_roce(self):
        self.dtest("roce", "sockets")

    def test_datagrams_on_infiniband(self):
        self.dtest("ib", "datagrams")

    def test_rdma_cm_on_infiniband(self):
        self.dtest("ib", "cm-ib")

    def test_rdma_cm_on_roce(self):
        self.dtest("roce", "cm-roce")


if __name__ == "__main__":
    unittest.main()
