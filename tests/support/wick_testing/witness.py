"""Steps failure_witness, on node 1, through failures. Its peer is link_peer, on node 2."""

import subprocess

from wick_testing.shim import ShimTest, wait_for


class Witness:
    def __init__(self, job):
        self.job = job

    def ask(self, step, seconds=60):
        answered = self.job.out.count("\n")
        self.job.process.stdin.write(f"{step}\n".encode())
        self.job.process.stdin.flush()

        def has_answered():
            if self.job.process.poll() is not None:
                self.job.finish(status="still running")
            return self.job.out.count("\n") > answered
        wait_for(has_answered, f"the step '{step}'", seconds)
        return self.job.out.splitlines()[answered]


class WitnessTest(ShimTest):
    more_programs = ("failure_witness", "link_peer")

    def start_witness(self):
        return self.start("wick", "run", "--fabric", "test", "--node", 1, "--", "failure_witness",
                          stdin=subprocess.PIPE)

    def connected_witness(self, link):
        self.wick("fabric", "up", "test", "--link", link)
        peer = self.on_node(2, "link_peer")
        wait_for(lambda: "listening" in peer.out, "the peer")
        job = self.start_witness()
        self.addCleanup(job.process.stdin.close)
        witness = Witness(job)
        self.assertEqual(witness.ask("connect", seconds=400), "ok")
        self.expect(witness, ("write", "success"))
        return witness

    def expect(self, witness, *steps):
        for step, answer in steps:
            self.assertEqual(witness.ask(step), answer, f"{step}:\n{witness.job.err[-3000:]}")

    def move_card(self, move, node=1):
        self.wick("fabric", "card", "test", node, move)
