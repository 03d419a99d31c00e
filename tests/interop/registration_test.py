"""Regions on a dma-buf, and the registration cache, under `wick run`; and the cost of a hit."""

import subprocess
import unittest

from report import count_instructions, step_instructions  # In bench/.
from wick_testing.shim import BUILD, ShimTest


class UnderTheShim(ShimTest):
    more_programs = ("dma_buf_verbs_tests", "registration_tests")

    def test_dma_bufs_through_libibverbs(self):
        job = self.wick("run", "--node", "1,2", "--expect-traffic", "--", "dma_buf_verbs_tests")
        self.assertIn("PASSED  ] 5 tests", job.out)

    def test_dma_bufs_and_the_cache_on_devx(self):
        job = self.wick("run", "--expect-traffic", "--", "env", "WICK_DEVICE=devx:mlx5_0",
                        "registration_tests", "--gtest_filter=OnDmaBuf.*:Cache.*:TrackingCache.*")
        self.assertIn("PASSED", job.out)

    def test_strict_takes_no_stand_in(self):
        job = self.wick("run", "--strict", "--verbose", "--", "sh", "-c",
                        "dma_buf_verbs_tests --gtest_filter='*KeepsItsBufferAlive' || true")
        self.assertRegex(job.out, "on a (memfd|udmabuf)")
        self.assertEqual("a memfd does not stand in" in job.err, "on a memfd" in job.out)
        self.assertEqual("PASSED  ] 1 test" in job.out, "on a udmabuf" in job.out)


class Budget(unittest.TestCase):
    def test_a_hit_takes_at_most_sixty_instructions(self):
        counts = {"announced": count_instructions(BUILD / "bin", "cache_hit_announced")}
        try:
            for name in "cache_hit", "cache_hit_one_thread":
                counts[name] = step_instructions(BUILD / "bin", name)
        except subprocess.CalledProcessError as error:
            self.assertIn(b"refuses userfaultfd", error.stderr)
        print(counts)
        self.assertTrue(all(0 < count <= 60 for count in counts.values()), counts)


if __name__ == "__main__":
    unittest.main()
