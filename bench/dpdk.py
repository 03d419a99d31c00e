"""Measures the frames that one dpdk-testpmd receives from another, on Wick and on DPDK's memif."""

import os
import re
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from across_processes import Row, compare

WARM_UP_SECONDS, SECONDS = 0.2, 0.5


class Testpmd:
    """It forwards on one core, and is driven through its prompt."""

    def __init__(self, stack: ExitStack, launcher: list[str], side: int, device: str,
                 options: str) -> None:
        core = sorted(os.sched_getaffinity(0))[side]
        command = (f"stdbuf -oL dpdk-testpmd --no-huge -m 256 --no-shconf --no-telemetry --lcores "
                   f"(0,1)@{core} {device} -- -i --total-num-mbufs 8192 --rxd 1024 {options}")
        self.process = stack.enter_context(subprocess.Popen(
            [*launcher, *command.split()], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL, bufsize=0))
        self.read_to_prompt()

    def read_to_prompt(self) -> str:
        assert self.process.stdout is not None
        text = b""
        while not text.endswith(b"testpmd> "):
            more = self.process.stdout.read(4096)
            if not more:
                raise SystemExit(f"dpdk-testpmd has ended:\n{text.decode()}")
            text += more
        return text.decode()

    def ask(self, command: str) -> str:
        assert self.process.stdin is not None
        self.process.stdin.write(f"{command}\n".encode())
        return self.read_to_prompt()


def receive_rate(launchers: list[list[str]], devices: list[str]) -> float:
    """Gives millions of frames in a second. The end of its input ends each testpmd."""
    with ExitStack() as stack:
        receiver = Testpmd(stack, launchers[0], 0, devices[0], "--forward-mode rxonly")
        sender = Testpmd(stack, launchers[1], 1, devices[1],
                         "--forward-mode txonly --eth-peer 0,00:02:C9:00:00:01")
        for each in (receiver, sender):
            each.ask("start")
        for pause in (WARM_UP_SECONDS, SECONDS):
            time.sleep(pause)
            statistics = receiver.ask("show port stats 0")
        for each in (sender, receiver):
            each.ask("stop")
    return int(re.findall(r"Rx-pps: +(\d+)", statistics)[0]) / 1e6


def measure_dpdk(binaries: Path) -> list[Row]:
    with tempfile.TemporaryDirectory() as folder:
        plain = ["env", f"RUNTIME_DIRECTORY={folder}"]
        nodes = [[*plain, str(binaries / "wick"), "run", "--link", "roce", "--fabric",
                  f"bench-{os.getpid()}", "--node", node, "--"] for node in "12"]
        memifs = [f"--no-pci --vdev net_memif,role={role},socket={folder}/memif"
                  for role in ("server", "client")]
        return [compare("`dpdk-testpmd`, 64-byte frames received from another node", "M/s",
                        lambda: receive_rate(nodes, ["-a 7763:00:01.0"] * 2),
                        "on `memif`", lambda: receive_rate([plain] * 2, memifs))]
