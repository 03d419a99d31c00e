"""UCX, which builds its own queues and WQEs, and Open MPI on top of it."""

import re
import unittest

from wick_testing.shim import MPIRUN, ShimTest, free_port

SIZES = (8, 3000, 1 << 20)
BATCH = [(test, size) for test in ("tag_lat", "tag_bw", "ucp_put_bw", "ucp_get")
         for size in SIZES] + [("ucp_fadd", 8)]
ITERATIONS = 10


class Ucx(ShimTest):
    def setUp(self):
        super().setUp()
        self.use_terminal_as_input()

    def bytes_sent(self):
        return 4 * sum(self.node_status(node)["counters"].get("port_xmit_data", 0)
                       for node in (1, 2))

    def perftest(self, transport, devx, arguments, *options):
        self.environment.update(UCX_TLS=transport, UCX_IB_MLX5_DEVX=devx)
        port = free_port()
        server, client = self.pair(f"ucx_perftest -p {port}",
                                   f"ucx_perftest 127.0.0.1 -p {port} -f {arguments}",
                                   "--check=fatal", *options, port=port)
        said = server.out + client.out
        if devx == "n":
            # UCX 1.18 makes its key for remote flushes only through DevX, whatever the adapter.
            said = re.sub(r".*(flush.remote. is not supported|flush: Unsupported).*", "", said)
        self.assertNotRegex(said, "UCX +(ERROR|WARN)")
        return client

    def test_every_transport_is_listed(self):
        output = self.wick("run", "--", "ucx_info", "-d").out
        found = set(re.findall(r"Transport: (\w+)\n#\s+Device: mlx5_0:1", output))
        self.assertEqual(found, {"rc_verbs", "ud_verbs", "rc_mlx5", "ud_mlx5", "dc_mlx5"})

    def test_perftest_moves_its_data_through_the_ports(self):
        self.wick("fabric", "up", "test")
        for transport in ("rc_x", "dc_x", "ud_x"):
            for devx in "yn":
                for test, size in BATCH:
                    with self.subTest(transport=transport, devx=devx, test=test, size=size):
                        before = self.bytes_sent()
                        client = self.perftest(transport, devx,
                                               f"-t {test} -s {size} -n {ITERATIONS} -w 1")
                        self.assertRegex(client.out, rf"(?m)^ +{ITERATIONS} ")
                        self.assertGreater(self.bytes_sent() - before, size * ITERATIONS)

    def test_perftest_under_loss(self):
        # UCX's own time-out is a second.
        self.environment.update(UCX_RC_TIMEOUT="100ms")
        for transport in ("rc_x", "dc_x"):
            for devx, test in (("y", "tag_lat"), ("n", "ucp_get -s 3000")):
                with self.subTest(transport=transport, devx=devx):
                    client = self.perftest(transport, devx, f"-t {test} -n 200 -w 10",
                                           "--fault", "drop=0.01")
                    self.assertRegex(client.out, r"(?m)^ +200 ")

    def test_perftest_on_roce(self):
        for transport in ("rc_x", "dc_x", "ud_x"):
            for devx in "yn":
                with self.subTest(transport=transport, devx=devx):
                    self.perftest(transport, devx, "-t tag_bw -s 100000 -n 20 -w 1",
                                  "--link", "roce")

    def test_perftest_on_roce_in_a_namespace_that_has_only_loopback(self):
        self.environment.update(UCX_TLS="rc_x")
        job = self.start("unshare", "-rn", "sh", "-ec", """
            client="ucx_perftest 198.18.0.1 -t tag_bw -s 100000 -n 200 -w 1 -f"
            ip link set lo up; wick fabric up test --link roce
            exec 3<&0
            wick run --fabric test --node 1 --expect-traffic -- ucx_perftest <&3 & server=$!
            until ss -Hltn | grep -q :13337; do kill -0 $server; sleep 0.05; done
            wick run --fabric test --node 2 --expect-traffic -- $client
            wait $server""").finish()
        self.assertRegex(job.out, r"(?m)^ +200 ")
        self.assertNotRegex(job.out, "UCX +(ERROR|WARN)")
        self.assertEqual(len(re.findall("(?m)^wick: ", job.err)), 2, job.err)

    def test_open_mpi_over_tcp_on_the_adapters_network_device(self):
        job = self.start("wick", "run", "--", "mpirun", "--oversubscribe", "--bind-to", "none",
                         *"--mca pml ob1 --mca osc ^ucx --mca btl tcp,self".split(),
                         *"--mca btl_tcp_if_include ibwick0 -np 2".split(),
                         self.prefix / "bin/mpi_program").finish()
        self.assertIn("all-to-all", job.out)

    def test_open_mpi_with_a_node_for_each_rank(self):
        program = self.prefix / "bin/mpi_program"
        self.environment.update(UCX_TLS="rc_x")
        rank = f"exec wick run --fabric test --node $((OMPI_COMM_WORLD_RANK + 1)) -- {program}"
        job = self.start(*MPIRUN, "-np", "4", "sh", "-c", rank).finish(seconds=200)
        sent = {name: int(count) for name, count in re.findall(r"(\S+): (\d+) bytes", job.out)}
        self.assertEqual(list(sent), ["ping-pong", "all-reduce", "all-to-all", "put"])
        self.assertGreater(min(sent.values()), 300_000)

        job = self.start("wick", "run", "--expect-traffic", "--", *MPIRUN, "-np", "4", program)
        self.assertIn("4 processes opened the device", job.finish(seconds=200).err)


if __name__ == "__main__":
    unittest.main()
