"""A fabric under loss, while connections come and go, and processes misbehave and die.

It lasts $WICK_SOAK_SECONDS. The full soak is 1200.
"""

import os
import random
import re
import time
import unittest
from pathlib import Path

from wick_testing.shim import StreamTest

SECONDS = int(os.environ.get("WICK_SOAK_SECONDS", 12))
SLACK_KIB, SLACK_DESCRIPTORS = 3072, 4


def footprint(pid):
    status = dict(
        line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return int(status["RssAnon"].split()[0]), len(os.listdir(f"/proc/{pid}/fd"))


class Soak(StreamTest):
    def come_and_go(self, port, chance):
        ending = chance.choice(["return", "killed from outside", "_exit", "exec", "kill"])
        is_from_outside = ending == "killed from outside"
        dying, endings = chance.randrange(2), ["return", "return"]
        if not is_from_outside:
            endings[dying] = ending
        jobs = sink, source = self.stream(port, chance.randint(1, 4), chance.randint(1, 4), endings)
        time.sleep(chance.random() / 2)
        if ending == "return":
            self.expect_whole(port, sink, source)
        else:
            jobs[dying].kill() if is_from_outside else (self.folder / f"end-{port}").touch()
            self.assertIn("RDMA_CM_EVENT_DISCONNECTED", jobs[1 - dying].finish().out)
        if ending in ("_exit", "exec", "kill"):
            jobs[dying].finish(None)
            counts = [int(re.search(r"(?:received|sent) (\d+)", job.out)[1]) for job in jobs]
            # What the dead one saw complete has completed at the other too.
            self.assertGreaterEqual(counts[1 - dying], counts[dying], (ending, dying, source.out))
        for job in jobs:
            job.close()

    def test_no_byte_is_wrong_and_nothing_grows(self):
        self.wick("fabric", "up", "test", "--fault", "drop=0.0002,duplicate=0.001,reorder=0.001")
        lasting = self.stream(1)
        pids = [
            self.status()["service_pid"],
            *(self.node_status(node)["processes"][0]["pid"] for node in (1, 2))
        ]
        chance, end, port = random.Random(1), time.monotonic() + SECONDS, 2
        self.come_and_go(port, chance)
        before = [footprint(pid) for pid in pids]
        while time.monotonic() < end:
            port += 1
            self.come_and_go(port, chance)
        after = [footprint(pid) for pid in pids]
        print(f"{port - 1} connections; KiB and descriptors went from {before} to {after}")
        for (kib, descriptors), (later_kib, later_descriptors) in zip(before, after):
            self.assertLess(later_kib, kib + SLACK_KIB)
            self.assertLess(later_descriptors, descriptors + SLACK_DESCRIPTORS)
        self.expect_whole(1, *lasting)

    def test_sixty_four_processes_exchange_verified_data(self):
        jobs = [
            self.on_node(1 + index % 16, f"verbs_peer all-to-all {index} 64") for index in range(64)
        ]
        # One that fails makes its peers fail too, so all are shown.
        failures = [f"{job.words}:\n{job.err}" for job in jobs
                    if job.finish(None, seconds=300).process.returncode != 0]
        self.assertFalse(failures, "\n".join(failures))


if __name__ == "__main__":
    unittest.main()
