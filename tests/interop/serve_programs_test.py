"""Debian's verbs programs on `wick serve`."""

import unittest

from wick_testing.served import ServedTest
from wick_testing.shim import free_port


class Programs(ServedTest):
    def test_a_served_node_talks_to_an_ordinary_one(self):
        server = self.serve("--fabric", "test", "--node", "2")
        port = free_port()
        pingpong = f"ibv_rc_pingpong -c -e -n 20 -p {port}"
        first = self.on_node(1, pingpong)
        self.wait_for_listener(first, port=port)
        second = self.shell(f"cd /; {pingpong} 127.0.0.1", "--expect-traffic", *self.DEVICE)
        for job in first.finish(), second:
            self.assertIn("usec/iter", job.out)
            self.assertNotIn("invalid data", job.out)
        self.stop(server)


if __name__ == "__main__":
    unittest.main()
