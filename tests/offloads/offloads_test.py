"""The offloads under wick run: by our own driver on DevX, and by UCX and Open MPI."""

import re
import unittest

from wick_testing.shim import MPIRUN, ShimTest, free_port

ON_ANY_DEVICE = "--gtest_filter=Signing.*:Encrypting.*:Matching.*:Streams.*:Limiting.*"


class OwnDriver(ShimTest):
    more_programs = ("offload_tests",)

    def test_on_devx(self):
        job = self.wick("run", "--", "env", "WICK_DEVICE=devx:mlx5_0", "offload_tests",
                        ON_ANY_DEVICE)
        self.assertIn("PASSED", job.out)

    def test_a_trace_of_them_decodes_and_replays(self):
        for name in ("Signing.AChecksum*", "Encrypting.Fields*", "Matching.AMessageGoes*"):
            with self.subTest(name):
                self.wick("run", "--trace", "trace", "--trace-payload", "--", "env",
                          "WICK_DEVICE=devx:mlx5_0", "offload_tests", f"--gtest_filter={name}")
                self.assertRegex(self.wick("decode", "trace").out, "set PSV|tag list operation")
                self.wick("replay", "trace")


class TagMatching(ShimTest):
    def setUp(self):
        super().setUp()
        self.use_terminal_as_input()
        self.wick("fabric", "up", "test")
        # UCX offers the adapter only buffers of its threshold's size and more.
        self.environment.update(UCX_TLS="rc_x", UCX_RC_MLX5_TM_ENABLE="y", UCX_TM_THRESH="1")

    def matches(self):
        return sum(node["counters"]["tag_matches"] for node in self.status()["nodes"])

    def perftest(self, arguments, *options, count=200):
        """Gives how many messages the adapters matched."""
        before, port = self.matches(), free_port()
        jobs = self.pair(f"ucx_perftest -p {port}",
                         f"ucx_perftest 127.0.0.1 -p {port} -f -n {count} -w 1 {arguments}",
                         "--check=fatal", *options, port=port)
        self.assertNotRegex(jobs[0].out + jobs[1].out, "UCX +(ERROR|WARN)")
        self.assertRegex(jobs[1].out, rf"(?m)^ +{count} ")
        print(f"{arguments}: {self.matches() - before} matches")
        return self.matches() - before

    def test_ucx(self):
        for size in 8, 3000, 1 << 20:
            with self.subTest(size=size):
                self.assertGreater(self.perftest(f"-t tag_lat -s {size}"), 0)
                # A sender that outruns its receiver finds no buffers, so this may match nothing.
                self.perftest(f"-t tag_bw -s {size}")

    def test_ucx_on_a_path_so_long_that_the_buffers_come_first(self):
        for size in 8, 3000, 1 << 20:
            with self.subTest(size=size):
                matches = self.perftest(f"-t tag_bw -s {size} -O 32", "--fault",
                                        "delay=1:opcode=send:for=50ms", count=32)
                self.assertGreater(matches, 0)

    def test_requests_for_rendezvous_are_safe_from_reads_into_their_buffer(self):
        for _ in range(5):
            self.perftest("-t tag_bw -s 1048576 -O 32")

    def test_ucx_under_loss(self):
        self.environment.update(UCX_RC_TIMEOUT="100ms")
        self.assertGreater(self.perftest("-t tag_lat -s 40000", "--fault", "drop=0.001"), 0)

    def test_nothing_is_matched_unless_ucx_asks(self):
        self.environment.update(UCX_RC_MLX5_TM_ENABLE="n")
        self.assertEqual(self.perftest("-t tag_lat -s 3000"), 0)

    def test_open_mpi(self):
        rank = "exec wick run --fabric test --node $((OMPI_COMM_WORLD_RANK + 1)) -- mpi_program"
        job = self.start(*MPIRUN, "-np", "4", "sh", "-c", rank).finish(seconds=200)
        self.assertEqual(re.findall(r"(\S+): \d+ bytes", job.out),
                         ["ping-pong", "all-reduce", "all-to-all", "put"])
        print(f"Open MPI: {self.matches()} matches")
        self.assertGreater(self.matches(), 0)


if __name__ == "__main__":
    unittest.main()
