"""A real dma-buf, and the registration cache on a kernel's own pinning."""

import unittest

from current_guests_test import OwnQemu
from wick_testing.guest import GuestTest

EXPORTER = "test -e /dev/udmabuf || modprobe udmabuf\n"
OWN_API = "registration_tests --gtest_filter='OnDmaBuf.*'"


class CacheIsNeverStale:
    STEPS = {"cache": "RC_PARAMS='seed=2 max_success=60' registration_tests "
                      "--gtest_filter='CacheProperty.*:Cache.ItShares*:TrackingCache.*'"}

    def test_the_cache_moves_no_stale_byte(self):
        self.expect("cache", "PASSED  ] 9 tests", "60 seeds")


class OnMlx5(CacheIsNeverStale, OwnQemu, GuestTest):
    OPTIONS = ["--bind", "mlx5"]
    STEPS = {
        **CacheIsNeverStale.STEPS,
        "own": EXPORTER + OWN_API,
        "verbs": "dma_buf_verbs_tests",
        "shim": "WICK_RUNTIME_DIR=/dev/shm/wick wick run --expect-traffic -- dma_buf_verbs_tests",
    }

    def passes_on_a_udmabuf(self, step, tests):
        self.expect(step, f"PASSED  ] {tests} tests", "on a udmabuf")
        self.assertNotIn("on a memfd", self.output(step))

    def test_data_crosses_a_udmabuf_by_our_api(self):
        self.passes_on_a_udmabuf("own", 3)
        self.assertNotIn("cannot pin", self.output("own"))

    def test_data_crosses_a_udmabuf_by_libibverbs(self):
        self.passes_on_a_udmabuf("verbs", 5)

    def test_the_shim_takes_a_udmabuf_too(self):
        self.passes_on_a_udmabuf("shim", 5)


class OnVfio(CacheIsNeverStale, OwnQemu, GuestTest):
    OPTIONS = ["--bind", "vfio"]
    STEPS = {**CacheIsNeverStale.STEPS,
             "exported": EXPORTER + OWN_API,
             "stand-in": "rm /dev/udmabuf; " + OWN_API,
             "shim": "wick run --device $WICK_DEVICE -- env WICK_DEVICE=devx:mlx5_0 "
                     "registration_tests --gtest_filter='Cache.ItShares*'"}

    def test_the_shim_pins_anew_for_each_region(self):
        self.expect("shim", "PASSED  ] 1 test")

    def test_a_dma_buf_is_refused_by_name(self):
        self.expect("exported", "VFIO cannot import a dma-buf", status=1)

    def test_a_memfd_stands_in(self):
        self.expect("stand-in", "PASSED  ] 3 tests", "on a memfd")


class OnVfioOfTheReleasesKernel(CacheIsNeverStale, GuestTest):
    """Linux 6.1 lists mappings only as text, and lets a page that is pinned for reading be
    replaced."""

    OPTIONS = ["--bind", "vfio"]


if __name__ == "__main__":
    unittest.main()
