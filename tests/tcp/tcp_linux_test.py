"""Wick's TCP against Linux's, through a TAP device in a network namespace of the test's own."""

import contextlib
import os
import random
import re
import socket
import struct
import subprocess
import sys
import tempfile
import time
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

BINARIES = Path(os.environ["WICK"]).parent
WICK_ADDRESS, LINUX_ADDRESS, PORT = "198.18.0.1", "198.18.0.254", 7000
MIB = 1 << 20
FAULTS = "drop=0.02,duplicate=0.02,reorder=0.02"
ROLES = ("listen", "connect")


def counter(line, name):
    return int(re.search(rf"\b{name}=(\d+)", line)[1])


def read_all(connection, stall_every=None):
    data = bytearray()
    while piece := connection.recv(MIB):
        if stall_every and (len(data) + len(piece)) // stall_every != len(data) // stall_every:
            time.sleep(1)
        data += piece
    return data


def send_all(connection, data):
    connection.sendall(data)
    connection.shutdown(socket.SHUT_WR)


class AgainstLinux(unittest.TestCase):
    def setUp(self):
        socket.setdefaulttimeout(120)
        self.pcap = Path(self.enterContext(tempfile.TemporaryDirectory()), "wire.pcap")
        self.ip("tuntap", "add", "tap0", "mode", "tap")
        self.addCleanup(self.ip, "link", "delete", "tap0")
        self.ip("address", "add", LINUX_ADDRESS + "/24", "dev", "tap0")
        self.ip("link", "set", "tap0", "txqueuelen", "10000", "up")

    def ip(self, *words):
        subprocess.run(["ip", *words], check=True)

    @contextlib.contextmanager
    def partner(self, role, count=1, faults="", min_rto="200ms", captures=False):
        """Gives a function that makes the next connection. `self.endings` is set afterwards."""
        address = WICK_ADDRESS if role == "listen" else LINUX_ADDRESS
        command = [BINARIES / "tcp_partner", "tap0", faults, self.pcap if captures else "", min_rto,
                   role, f"{address}:{PORT}", str(count)]
        with socket.create_server((LINUX_ADDRESS, PORT), backlog=2000) as server, \
                subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process, \
                ThreadPoolExecutor() as threads:
            try:
                self.assertEqual(process.stdout.readline(), "ready\n")
                output = threads.submit(process.stdout.read)
                yield lambda: (socket.create_connection((address, PORT)) if role == "listen"
                               else server.accept()[0])
                self.assertEqual(process.wait(60), 0)
                self.endings = output.result().splitlines()
            finally:
                process.kill()

    def echo(self, role, first=b"E", stall_every=None, **options):
        """Sends 100 MiB and takes them back at the same time. Gives Wick's account of it."""
        data = first + random.Random(1).randbytes(100 * MIB - 1)
        start = time.monotonic()
        with self.partner(role, **options) as connect, connect() as connection, \
                ThreadPoolExecutor() as threads:
            sent = threads.submit(send_all, connection, data)
            self.assertTrue(read_all(connection, stall_every) == data)
            sent.result()
        print(f"{role}, {time.monotonic() - start:.1f} s: {self.endings[0]}")
        self.assertRegex(self.endings[0], f"^OK read={len(data)} ")
        return self.endings[0]

    def tshark(self, wanted):
        return subprocess.run(
            ["tshark", "-r", self.pcap, "-n", "-o", "tcp.check_checksum:TRUE", "-o",
             "ip.check_checksum:TRUE", "-d", f"tcp.port=={PORT},echo", "-Y", wanted],
            check=True, capture_output=True, text=True).stdout

    def test_a_clean_link_has_no_retransmission_and_nothing_malformed(self):
        # Neither end may take a busy machine for a loss.
        self.ip("route", "replace", "198.18.0.0/24", "dev", "tap0", "rto_min", "5s")
        Path("/proc/sys/net/ipv4/tcp_early_retrans").write_text("0")
        self.addCleanup(Path("/proc/sys/net/ipv4/tcp_early_retrans").write_text, "3")
        for role in ROLES:
            ending = self.echo(role, min_rto="5s", captures=True)
            self.assertEqual(counter(ending, "retransmits"), 0)
            # Linux writes a checksum of zero as 0xffff, which tshark counts as wrong.
            found = self.tshark(
                "_ws.malformed || tcp.flags.syn == 1 || tcp.flags.reset == 1 || "
                "tcp.analysis.retransmission || tcp.analysis.out_of_order || "
                "tcp.analysis.lost_segment || tcp.analysis.ack_lost_segment || "
                f"(ip.src == {WICK_ADDRESS} && "
                "(tcp.checksum.status != 1 || ip.checksum.status != 1))")
            self.assertRegex(found, r"\A.*\[SYN\].*\n.*\[SYN, ACK\].*\n\Z")

    def test_loss_duplication_and_reordering(self):
        for role in ROLES:
            ending = self.echo(role, faults=FAULTS)
            for name in ("fast_recoveries", "out_of_order", "duplicates"):
                self.assertGreater(counter(ending, name), 300, name)

    def test_readers_that_stall(self):
        # Linux's buffer would grow to many MiB, which a busy machine does not fill in one stall.
        setting = Path("/proc/sys/net/ipv4/tcp_rmem")
        self.addCleanup(setting.write_text, setting.read_text())
        setting.write_text("4096 131072 262144")
        for role in ROLES:
            self.assertGreater(counter(self.echo(role, b"S", 29 * MIB), "window_probes"), 0)

    def test_a_peer_without_sack_or_window_scaling(self):
        for name in ("sack", "window_scaling"):
            setting = Path(f"/proc/sys/net/ipv4/tcp_{name}")
            setting.write_text("0")
            self.addCleanup(setting.write_text, "1")
        ending = self.echo("listen", faults="drop=0.001,reorder=0.001")
        self.assertIn("sack=no", ending)
        self.assertGreater(counter(ending, "fast_recoveries"), 10)

    def test_a_thousand_connections_open_at_once_and_close(self):
        for role in ROLES:
            with self.partner(role, 1000) as connect, contextlib.ExitStack() as sockets:
                connections = [sockets.enter_context(connect()) for _ in range(1000)]
                for index, connection in enumerate(connections):
                    send_all(connection, b"%d" % index)
                for index, connection in enumerate(connections):
                    self.assertEqual(read_all(connection), b"%d" % index)
            self.assertEqual([line[:3] for line in self.endings], ["OK "] * 1000)

    def test_half_close_and_reset_from_either_end(self):
        for role in ROLES:
            with self.partner(role, 3, captures=True) as connect:
                with connect() as connection:
                    connection.sendall(b"H")
                    self.assertEqual(read_all(connection), b"")
                    send_all(connection, bytes(MIB))
                with connect() as connection, self.assertRaises(ConnectionResetError):
                    connection.sendall(b"R")
                    read_all(connection)
                with connect() as connection:
                    connection.sendall(b"E")
                    self.assertEqual(connection.recv(1), b"E")
                    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER,
                                          struct.pack("ii", 1, 0))
            self.assertRegex("\n".join(sorted(self.endings)),
                             rf"ABORTED: the peer reset.*\nCANCELLED.*\nOK read={MIB + 1} ")
            self.assertEqual(self.tshark("_ws.malformed"), "")

    def test_the_echo_example(self):
        with subprocess.Popen([BINARIES / "tcp_echo", str(PORT)], stdout=subprocess.PIPE, text=True,
                              env={**os.environ, "WICK_DEVICE": "emu:tap=tap0"}) as server:
            try:
                self.assertEqual(server.stdout.readline(), f"listening on {WICK_ADDRESS}:{PORT}\n")
                for data in (b"", b"hello", os.urandom(10 * MIB)):
                    with socket.create_connection((WICK_ADDRESS, PORT)) as connection, \
                            ThreadPoolExecutor() as threads:
                        threads.submit(send_all, connection, data)
                        self.assertTrue(read_all(connection) == data)
            finally:
                server.kill()


if __name__ == "__main__":
    if "WICK_HAS_OWN_NETWORK" not in os.environ:
        os.environ["WICK_HAS_OWN_NETWORK"] = "1"
        os.execvp("unshare", ["unshare", "--net", "--map-root-user", "prlimit", "--nofile=4096",
                              sys.executable, "-B", *sys.argv])
    unittest.main()
