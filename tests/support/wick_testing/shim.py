"""Runs `wick run` as an unprivileged user, with fabrics that no other test sees."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

BUILD = Path(os.environ["WICK_BUILD"])
NOBODY = 65534
MPIRUN = ("mpirun --oversubscribe --bind-to none --mca pml ucx --mca osc ucx --mca btl self "
          "--mca pml_ucx_tls any --mca pml_ucx_devices any").split()


def wait_for(condition, what, seconds=20):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"timed out waiting for {what}")
        time.sleep(0.01)
    return result


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def is_listening(port):
    tables = [Path("/proc/net", name) for name in ("tcp", "tcp6")]
    rows = [row.split() for table in tables if table.exists()
            for row in table.read_text().splitlines()]
    return any(row[1].endswith(f":{port:04X}") and row[3] == "0A" for row in rows)


class Job:
    """A command in a process group of its own, with its output in files."""

    def __init__(self, words, test, **options):
        self.words = [str(word) for word in words]
        self.files = [test.enterContext(tempfile.TemporaryFile("w+", errors="replace"))
                      for _ in range(2)]
        user = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.geteuid() == 0 else {}
        self.process = subprocess.Popen(
            self.words, stdout=self.files[0], stderr=self.files[1], start_new_session=True,
            **{"stdin": test.input, "cwd": test.folder, "env": test.environment, **user,
               **options})
        test.addCleanup(self.kill)

    def read(self, index):
        return os.pread(self.files[index].fileno(), 1 << 24, 0).decode(errors="replace")

    @property
    def out(self):
        return self.read(0)

    @property
    def err(self):
        return self.read(1)

    def send(self, number):
        if self.process.returncode is None:
            os.killpg(self.process.pid, number)

    def kill(self):
        self.send(signal.SIGKILL)
        self.process.wait()

    def close(self):
        """Gives up its output early, in a test that starts thousands."""
        for file in self.files:
            file.close()

    def finish(self, status=0, seconds=60):
        """Waits for the end, and checks the exit status. With a status of None, any will do."""
        try:
            actual = self.process.wait(seconds)
        except subprocess.TimeoutExpired:
            actual = "a hang"
        if actual == "a hang" or status not in (None, actual):
            raise AssertionError(f"{' '.join(self.words)} gave {actual}, not {status}:\n"
                                 f"{self.out[-3000:]}\n{self.err[-3000:]}")
        return self


class ShimTest(unittest.TestCase):
    input = subprocess.DEVNULL
    more_programs = ()

    @classmethod
    def setUpClass(cls):
        # The build may lie where the unprivileged user cannot read.
        cls.prefix = Path(cls.enterClassContext(tempfile.TemporaryDirectory(dir="/tmp")))
        cls.prefix.chmod(0o755)
        shutil.copytree(BUILD / "lib/wick", cls.prefix / "lib/wick")
        (cls.prefix / "bin").mkdir()
        for name in ("wick", "verbs_tests", "verbs_peer", "classic_bugs", "mpi_program",
                     "survival_tests", *cls.more_programs):
            if (BUILD / "bin" / name).exists():
                shutil.copy(BUILD / "bin" / name, cls.prefix / "bin")

    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory(dir="/tmp")))
        self.folder.chmod(0o777)
        self.runtime = self.folder / "runtime"
        self.environment = {"PATH": f"{self.prefix}/bin:/usr/sbin:/usr/bin:/sbin:/bin",
                            "HOME": str(self.folder), "WICK_RUNTIME_DIR": str(self.runtime)}
        self.addCleanup(self.end_services)

    def use_terminal_as_input(self):
        """Debian 13's ucx_perftest takes itself for an MPI rank unless stdin is a terminal."""
        _, self.input = terminal = os.openpty()
        for end in terminal:
            self.addCleanup(os.close, end)

    def services(self):
        found = []
        for entry in Path("/proc").glob("[0-9]*"):
            try:
                words = (entry / "cmdline").read_bytes().decode(errors="replace").split("\0")
            except OSError:
                continue
            if words[1:3] == ["fabric", "serve"] and words[-2].startswith(str(self.runtime)):
                found.append(int(entry.name))
        return found

    def end_services(self):
        for pid in self.services():
            try:
                os.kill(pid, signal.SIGKILL)
            except ProcessLookupError:
                pass

    def start(self, *words, **options):
        return Job(words, self, **options)

    def wick(self, *words, status=0, **options):
        return self.start("wick", *words, **options).finish(status)

    def shell(self, script, *options, status=0, before=()):
        """Runs a script under `wick run`, which the words of `before` may start in turn."""
        return self.start(*before, "wick", "run", *options, "--", "sh", "-ec",
                          script).finish(status)

    def on_node(self, node, command, *options):
        """Starts a command, given as a string or a list, on the test's named fabric."""
        words = command.split() if isinstance(command, str) else command
        return self.start("wick", "run", "--fabric", "test", "--node", node, *options, "--", *words)

    def status(self):
        job = self.start("wick", "fabric", "status", "test", "--json").finish(None)
        return json.loads(job.out)

    def node_status(self, node):
        found = [each for each in self.status().get("nodes", []) if each["node"] == node]
        return found[0] if found else {"processes": [], "counters": {}}

    def wait_for_listener(self, job, node=1, port=None):
        """Waits until `port` listens for TCP or, without one, a process of `node` listens."""
        def is_ready():
            if job.process.poll() is not None:
                job.finish(status="still running")
            if port:
                return is_listening(port)
            return any(each["listens"] for each in self.node_status(node)["processes"])
        wait_for(is_ready, f"{job.words} to listen")

    def pair(self, server, client, *options, port=None):
        """Runs a server on node 1 and its client on node 2, and expects both to pass."""
        options = ("--expect-traffic", *options)
        first = self.on_node(1, server, *options)
        self.wait_for_listener(first, port=port)
        second = self.on_node(2, client, *options).finish()
        return first.finish(), second


class StreamTest(ShimTest):
    """For a sink and a source of numbered messages."""

    def stream(self, port, sink_node=1, source_node=2, endings=("", "")):
        sink = self.on_node(sink_node, f"verbs_peer sink {port} {endings[0]}")
        wait_for(lambda: "listening" in sink.out, "the sink")
        source = self.on_node(source_node, f"verbs_peer source {port} {sink_node} {endings[1]}")
        wait_for(lambda: "streaming" in source.out, "the source")
        return sink, source

    def expect_whole(self, port, sink, source):
        (self.folder / f"stop-{port}").touch()
        sent = re.search(r"streaming\nsent (\d+)\nRDMA_CM_EVENT_DISCONNECTED", source.finish().out)
        self.assertIsNotNone(sent, source.out)
        self.assertIn(f"received {sent[1]}\n", sink.finish().out)
