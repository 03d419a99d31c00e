"""Replays captures of every format into the feed handler of the docs."""

import gzip
import os
import socket
import struct
import subprocess
import tempfile
import unittest
from pathlib import Path

from wick_testing.captures import OPENING, pcap

HANDLER = Path(os.environ["WICK"]).with_name("feed_handler")


def frame(feed, sequence, price, count=1):
    payload = struct.pack(">10sQHHcI", b"SESSION001", sequence, count, 5, b"Q", price)
    header = struct.pack(">BBHIBBH4s4B", 0x45, 0, 28 + len(payload), 0, 1, 17, 0,
                         socket.inet_aton("10.0.0.1"), 239, 1, 1, feed)
    checksum = -sum(struct.unpack(">10H", header)) % 0xffff
    return (bytes([1, 0, 0x5e, 1, 1, feed, 2, 0, 0, 0, 0, 9, 8, 0]) + header[:10]
            + struct.pack(">H", checksum) + header[12:]
            + struct.pack(">4H", 9, 5000 + feed, 8 + len(payload), 0) + payload)


def session():
    """Feed B leads from 61 on. Both lose 20 and 21, A loses 30, and B fills in 40 late."""
    lost = {1: {20, 21, 30, 40}, 2: {20, 21, 40}}
    frames = []
    for sequence in range(1, 101):
        for feed in (1, 2) if sequence <= 60 else (2, 1):
            if sequence not in lost[feed]:
                frames.append(frame(feed, sequence, 90 if sequence % 2 else 110))
        if sequence == 42:
            frames += [frame(2, 40, 90), frame(3, 43, 90)]
    return frames + [frame(1, 101, 0, count=0xffff)]


def pcapng(frames, order):
    def block(kind, body):
        body += bytes(-len(body) % 4)
        size = struct.pack(order + "I", len(body) + 12)
        return struct.pack(order + "I", kind) + size + body + size

    data = block(0x0a0d0d0a, struct.pack(order + "IHHq", 0x1a2b3c4d, 1, 0, -1))
    data += block(1, struct.pack(order + "HHI", 1, 0, 0))
    for index, each in enumerate(frames):
        time = divmod(OPENING * 10**6 + index * 50, 1 << 32)
        data += block(6, struct.pack(order + "5I", 0, *time, len(each), len(each)) + each)
    return data


def cooked(frames, version):
    """As `tcpdump -i any` captures multicast."""
    if version == 1:
        return pcap([struct.pack(">3H8s", 2, 1, 6, each[6:12]) + each[12:] for each in frames],
                    link=113)
    return pcap([struct.pack(">2sHIHBB8s", each[12:14], 0, 3, 1, 2, 6, each[6:12]) + each[14:]
                 for each in frames], link=276)


class FeedHandler(unittest.TestCase):
    def play(self, capture, settings="", status=0):
        with tempfile.NamedTemporaryFile(suffix=",a b.pcap") as file:
            file.write(capture)
            file.flush()
            done = subprocess.run(
                [HANDLER, "239.1.1.1:5001", "239.1.1.2:5002", "198.18.0.254:6000"],
                env={**os.environ, "WICK_DEVICE": f"emu:{settings}play={file.name}"},
                capture_output=True, text=True, timeout=120)
        self.assertEqual(done.returncode, status, done.stderr)
        return done

    def test_it_arbitrates_finds_the_gap_and_trades(self):
        for pace in ("virtual", "captured", "full"):
            with self.subTest(pace):
                self.assertRegex(self.play(pcap(session()), f"pace={pace},").stdout,
                                 r"^ready\nfirst on A 56, first on B 41\nlost 20-21\n49 orders\n"
                                 r"tick to trade: median \d+ ns, 99% \d+ ns, 99.9% \d+ ns\n$")

    def test_every_format_reads_alike(self):
        captures = [pcap(session(), order, nanos) for order in "<>" for nanos in (False, True)]
        captures += [pcapng(session(), order) for order in "<>"]
        captures += [cooked(session(), version) for version in (1, 2)]
        captures += [gzip.compress(each) for each in captures[-3:]]
        captures += [gzip.compress(captures[0][:999]) + gzip.compress(captures[0][999:])]
        self.assertEqual(len({self.play(each).stdout for each in captures}), 1)

    def test_a_cut_off_capture_plays_up_to_the_damage(self):
        done = self.play(pcap(session()[:11])[:-5])
        self.assertIn("first on A 5, first on B 0\n3 orders", done.stdout)
        self.assertRegex(done.stderr, r"frame 11: truncated.*from byte 874 on")
        done = self.play(gzip.compress(pcap(session()[:-1] * 50))[:-400])
        self.assertIn("49 orders", done.stdout)
        self.assertIn("its gzip data is damaged or cut short", done.stderr)

    def test_stale_checksums_get_a_warning_and_can_be_mended(self):
        clean = self.play(pcap(session()))
        self.assertNotIn("checksum", clean.stderr)
        for header, offset in (("IP", 24), ("UDP", 40)):
            with self.subTest(header):
                stale = pcap([each[:offset] + b"\x12\x34" + each[offset + 2:]
                              for each in session()[:-1]] + session()[-1:])
                self.assertEqual(self.play(stale).stderr.count("mend-checksums"), 1)
                mended = self.play(stale, "mend-checksums,")
                self.assertEqual((mended.stdout, mended.stderr), (clean.stdout, clean.stderr))

    def test_other_files_and_settings_are_refused_by_name(self):
        self.assertIn("802.11", self.play(pcap([], link=105), status=1).stderr)
        self.assertIn("as pcap or pcapng", self.play(b"prices\n" * 10, status=1).stderr)
        self.assertIn("no pace 'slow'", self.play(pcap([]), "pace=slow,", status=1).stderr)


if __name__ == "__main__":
    unittest.main()
