"""Drives Debian's dpdk-testpmd through its prompt."""

import os
import re
import subprocess
from collections import Counter
from contextlib import suppress
from pathlib import Path

from wick_testing.shim import ShimTest, wait_for

FUNCTION = "7763:00:01.0"
PROMPT = "testpmd> "
# No huge pages and no files. Both of its threads may run on any CPU, of which there may be one.
ENVIRONMENT_OPTIONS = "--no-huge -m 256 --no-shconf --no-telemetry --lcores (0,1)@({cpus})"
# A namespace of its own, in which the user has no privilege.
UNPRIVILEGED = "unshare --map-current-user --net"


def mac(node):
    return f"00:02:C9:00:00:{node:02X}"


def command_line(cpus, device, options):
    environment = ENVIRONMENT_OPTIONS.format(cpus=",".join(map(str, cpus)))
    return (f"stdbuf -oL dpdk-testpmd {environment} {device} -- -i --total-num-mbufs 32768 "
            f"{options}").split()


class Testpmd:
    """`job` runs it, with a pipe for its input."""

    def __init__(self, job, seconds=60):
        self.job = job
        self.seconds = seconds
        self.prompts = 0

    def wait_for_prompt(self):
        def has_prompted():
            if self.job.process.poll() is not None:
                self.job.finish(status="still running")
            return self.job.out.count(PROMPT) > self.prompts
        wait_for(has_prompted, "testpmd's prompt", self.seconds)

    def ask(self, *commands):
        """Gives what the last command printed."""
        for command in commands:
            self.wait_for_prompt()
            self.job.process.stdin.write(f"{command}\n".encode())
            self.prompts += 1
        self.wait_for_prompt()
        return self.job.out.split(PROMPT)[self.prompts]

    def counters(self, kind="stats"):
        answer = self.ask(f"show port {kind} 0")
        return {name: int(value) for name, value in re.findall(r"([\w-]+): +(\d+)", answer)}

    def wait_for_frames(self, count):
        wait_for(lambda: self.counters()["RX-packets"] >= count, f"{count} frames", self.seconds)

    def helpers_share(self):
        """Of the time on a CPU that all the job's threads have had."""
        nanos = Counter()
        for task in Path("/proc").glob("[0-9]*/task/[0-9]*"):
            with suppress(OSError):
                if os.getpgid(int(task.name)) == self.job.process.pid:
                    name = (task / "comm").read_text().strip()
                    nanos[name] += int((task / "schedstat").read_text().split()[0])
        return nanos["wick-helper"] / nanos.total()

    def quit(self):
        """Gives the lines that Wick printed."""
        self.wait_for_prompt()
        self.job.process.stdin.write(b"quit\n")
        self.job.process.stdin.close()
        return re.findall(r"wick: .*", self.job.finish(seconds=self.seconds).err)


class DpdkTest(ShimTest):
    def start_testpmd(self, words, seconds=60, **options):
        self.environment["RUNTIME_DIRECTORY"] = str(self.folder)
        job = self.start(*words, stdin=subprocess.PIPE, bufsize=0, **options)
        self.addCleanup(job.process.stdin.close)
        return Testpmd(job, seconds)

    def under_wick(self, node, options="", settings="", wrapper=UNPRIVILEGED):
        """The command for node 1 or 2, which sends to the other. `settings` are the driver's."""
        device = ",".join([f"-a {FUNCTION}", *settings.split()])
        return ["wick", "run", "--link", "roce", "--fabric", "test", "--node", node, "--",
                *wrapper.split(),
                *command_line(sorted(os.sched_getaffinity(0)), device,
                              f"--eth-peer 0,{mac(3 - node)} {options}")]

    def dpdk_on(self, node, options="", settings=""):
        return self.start_testpmd(self.under_wick(node, options, settings))

    def stream(self, sender, receiver, count, frame_bytes=64):
        """Ethernet drops what finds no buffer, so this sends until enough has been received."""
        receiver.ask("set fwd rxonly", "clear port stats 0", "start")
        sender.ask("set fwd txonly", "start")
        receiver.wait_for_frames(count)
        sender.ask("stop")
        receiver.ask("stop")
        counters = receiver.counters()
        self.assertEqual(counters["RX-bytes"], counters["RX-packets"] * frame_bytes)
        self.assertEqual((counters["RX-errors"], counters["RX-nombuf"]), (0, 0))
        self.assertLessEqual(counters["RX-packets"], sender.counters()["TX-packets"])

    def expect_healthy_end(self, *programs):
        for program in programs:
            lines = program.quit()
            self.assertEqual(len(lines), 1, lines)
            self.assertIn("; 0 error completions", lines[0])
