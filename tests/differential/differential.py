"""Runs random programs under `wick run` and on Linux's drivers in a guest, and compares them.

    differential.py [--link ib|roce] [--cut-links] FIRST_SEED COUNT

It needs $WICK, the command, with random_verbs and link_peer beside it. A difference is shrunk to a
few calls.
"""

import argparse
import collections
import contextlib
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from wick_testing.guest import IPOIB

Known = collections.namedtuple("Known", "effect call ours linuxs reason")
MOST_CALLS = 100  # No program of random_verbs has more.


def read_known():
    lines = Path(__file__).with_name("known-differences.tsv").read_text().splitlines()
    return [Known(*line.split("\t")) for line in lines if line and not line.startswith("#")]


class Side(contextlib.ExitStack):
    """One random_verbs, which runs program after program on node 1 of a fabric of its own."""

    def __init__(self, subcommand, link, cuts_links):
        super().__init__()
        self.wick = Path(os.environ["WICK"]).resolve()
        self.link, self.fabric = link, f"differential-{subcommand}-{os.getpid()}"
        self.errors = self.enter_context(tempfile.TemporaryFile("w+", errors="replace"))
        # rdma_cm needs a network device. `wick vm` sets one up only on Ethernet.
        script = [IPOIB] if (subcommand, link) == ("vm", "ib") else []
        if cuts_links:
            peer_address = self.start_peer()
            if script:
                script.append(f'export LEARN_PEER="ip neighbour replace 198.18.0.2 dev $link '
                              f'lladdr {peer_address} nud reachable"')
        script.append("exec ./random_verbs" + " --cut-links" * cuts_links)
        self.process = self.start(subcommand, 1, "\n".join(script))

    def start(self, subcommand, node, script):
        process = subprocess.Popen(
            [self.wick, subcommand, "--link", self.link, "--fabric", self.fabric, "--node",
             str(node), "--", "sh", "-ec", script], text=True, stdin=subprocess.PIPE,
            stdout=subprocess.PIPE, stderr=self.errors, cwd=self.wick.parent)
        self.callback(process.communicate)
        self.callback(process.terminate)
        return process

    def start_peer(self):
        """Gives the hardware address of its network device, once it listens."""
        peer = self.start("run", 2, "cat /sys/class/infiniband/mlx5_0/device/net/*/address\n"
                                    "exec ./link_peer")
        address = peer.stdout.readline().strip()
        if peer.stdout.readline() != "listening\n":
            raise self.failure("link_peer")
        return address

    def failure(self, what):
        self.errors.seek(0)
        return RuntimeError(f"{what} ended: {self.errors.read()[-3000:]}")

    def set_cable(self, state):
        subprocess.run([self.wick, "fabric", "link", self.fabric, "node1", "1", state], check=True,
                       stdout=subprocess.DEVNULL, timeout=60)
        print("done", file=self.process.stdin, flush=True)

    def ask(self, seed, left_out):
        print(seed, *left_out, file=self.process.stdin, flush=True)

    def answer(self):
        """What each call did, by its number."""
        calls = {}
        for line in self.process.stdout:
            if line == "end\n":
                return calls
            number, _, text = line.rstrip().partition(" ")
            if number == "cable":
                self.set_cable(text)
            else:
                calls[int(number) if number.isdigit() else sys.maxsize] = text
        raise self.failure(f"wick {self.process.args[1]}")


class Outcome:
    def __init__(self, ours, linuxs, blanks):
        self.ours, self.linuxs = ours, linuxs
        self.first = next((number for number in sorted({*ours, *linuxs})
                           if not self.agrees(number, blanks)), None)

    def agrees(self, number, blanks):
        ours, linuxs = self.ours.get(number, ""), self.linuxs.get(number, "")
        for each in blanks:
            if ours != linuxs and re.search(each.call, ours):
                ours, linuxs = re.sub(each.ours, "", ours), re.sub(each.linuxs, "", linuxs)
        # A program that goes wrong on both sides shows nothing, so that counts as a difference.
        return ours == linuxs and number != sys.maxsize and not re.search("broke:|never-c", ours)

    def parts(self):
        """Of the first difference: the call, what it did here, and what it did on Linux."""
        ours, linuxs = (side.get(self.first, "-> nothing").split("->", 1)
                        for side in (self.ours, self.linuxs))
        return (ours[0] or linuxs[0]).strip(), ours[1].strip(), linuxs[1].strip()

    def __str__(self):
        call, ours, linuxs = self.parts()
        before = [f"  {text}\n" for number, text in self.ours.items() if number < self.first]
        return f"{''.join(before)}  {call}\n    wick run: {ours}\n    Linux:    {linuxs}"


class Tester(contextlib.ExitStack):
    def __init__(self, link, cuts_links=False):
        super().__init__()
        # Each side has a thread, since a program may stop to have its cable changed.
        self.threads = self.enter_context(ThreadPoolExecutor())
        self.sides = [self.enter_context(Side(each, link, cuts_links)) for each in ("run", "vm")]
        self.blanks, self.drops = ([each for each in read_known() if each.effect == effect]
                                   for effect in ("blank", "drop"))
        self.excused = collections.Counter()
        self.calls = collections.Counter()

    def run(self, seed, left_out):
        for side in self.sides:
            side.ask(seed, left_out)
        return Outcome(*self.threads.map(Side.answer, self.sides), self.blanks)

    def excuse(self, outcome):
        return next((each for each in self.drops
                     if all(map(re.search, each[1:4], outcome.parts()))), None)

    def check(self, seed):
        """Gives a difference that is not known, or None."""
        left_out = set()
        # After a known difference the two sides' objects differ, so the program runs again without
        # that call.
        while (outcome := self.run(seed, left_out)).first is not None:
            known = self.excuse(outcome)
            if known is None:
                return self.shrink(seed, outcome)
            self.excused[known.reason] += 1
            left_out.add(outcome.first)
        self.calls.update(text.split()[0] for text in outcome.ours.values())
        return None

    def shrink(self, seed, outcome):
        target = outcome.first
        size = max(len(outcome.ours) // 4, 1)
        while size:
            before = [number for number in outcome.ours if number < target]
            left_out = set(range(MOST_CALLS)) - {*before, target}
            for end in range(len(before), 0, -size):
                fewer = left_out | set(before[max(end - size, 0):end])
                trial = self.run(seed, fewer)
                if trial.first == target and self.excuse(trial) is None:
                    left_out, outcome = fewer, trial
            size //= 2
        return outcome


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--link", choices=("ib", "roce"), default="ib")
    parser.add_argument("--cut-links", action="store_true", help="programs that cut and mend links")
    parser.add_argument("first_seed", type=int)
    parser.add_argument("count", type=int)
    options = parser.parse_args()
    differences = 0
    with Tester(options.link, options.cut_links) as tester:
        for seed in range(options.first_seed, options.first_seed + options.count):
            if (difference := tester.check(seed)) is not None:
                differences += 1
                print(f"Seed {seed} differs:\n{difference}", flush=True)
    for reason, count in tester.excused.most_common():
        print(f"Known, {count} times: {reason}")
    print(f"{options.count} seeds on {options.link}: {tester.calls.total()} calls alike, "
          f"{differences} unexplained differences")
    return differences != 0


if __name__ == "__main__":
    sys.exit(main())
