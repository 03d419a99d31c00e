"""The wick command, run as an unprivileged user from a folder of its own."""

import json
import os
import pty
import random
import shutil
import subprocess
import tempfile
import unittest
import zlib
from pathlib import Path

NOBODY = {"user": 65534, "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}
SANITIZED = bool(os.environ.get("WICK_SANITIZE"))


class Command(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        cls.folder.chmod(0o777)
        cls.wick = shutil.copy(os.environ["WICK"], cls.folder)

    def run_wick(self, *words, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
        return subprocess.run([self.wick, *words], cwd=self.folder, timeout=300, text=True,
                              **NOBODY, **options)

    def run_json(self, *words, status=0, **options):
        done = self.run_wick(*words, "--json", **options)
        self.assertEqual(done.returncode, status, done.stderr)
        result = json.loads(done.stdout)
        self.assertEqual(result["ok"], status == 0)
        self.assertIsInstance(result["device"], str)
        if status == 0:
            self.assertEqual(done.stderr, "")
        else:
            self.assertIn(result["error"], done.stderr)
        return result

    def payload(self, data):
        path = self.folder / "pay load"
        path.write_bytes(data)
        path.chmod(0o644)
        return path

    def expect_intact(self, data, *words):
        result = self.run_json("selftest", "--payload", self.payload(data), *words)
        self.assertEqual(result["payload"],
                         {"bytes": len(data), "crc32": f"{zlib.crc32(data):08x}"})
        return result

    def test_small_payloads_arrive_as_they_are_on_both_links(self):
        for link in ("ib", "roce"):
            for data in (b"", b"\0", b"\xef\xbb\xbfa\r\nb\x1a", bytes(1 << 20) + b"x"):
                with self.subTest(link=link, size=len(data)):
                    self.assertEqual(self.expect_intact(data, "--link", link)["link"], link)

    @unittest.skipIf(SANITIZED, "the sanitizers' own memory would be measured")
    def test_a_gibibyte_streams_in_little_memory(self):
        path = self.payload(b"")
        with path.open("r+b") as sparse:
            for offset in range(0, 1 << 30, 1 << 24):
                sparse.seek(offset)
                sparse.write(random.Random(offset).randbytes(4096))
            sparse.truncate(1 << 30)
        for link in ("ib", "roce"):
            words = [self.wick, "selftest", "--json", "--link", link, "--payload", path]
            with subprocess.Popen(words, stdout=subprocess.PIPE, **NOBODY) as process:
                result = json.load(process.stdout)
                usage = os.wait4(process.pid, 0)[2]
            self.assertEqual((result["ok"], result["payload"]["bytes"]), (True, 1 << 30))
            self.assertLess(usage.ru_maxrss, 256 << 10)

    def test_a_payload_survives_loss_and_every_other_fault(self):
        data = random.Random(1).randbytes(10 << 20)
        for link in ("ib", "roce"):
            result = self.expect_intact(data, "--link", link, "--fault", "drop=0.05")
            self.assertGreater(result["faults_fired"], 100)
        self.expect_intact(data[:1 << 20], "--fault", "corrupt=0.02,reorder=0.02", "--fault",
                           "duplicate=0.02,delay=0.02")

    def test_a_payload_may_be_a_pipe(self):
        with subprocess.Popen(["head", "-c", "3000000", "/dev/zero"],
                              stdout=subprocess.PIPE) as head:
            os.fchmod(head.stdout.fileno(), 0o444)
            result = self.run_json("selftest", "--payload", "/dev/stdin", stdin=head.stdout)
        self.assertEqual(result["payload"]["bytes"], 3000000)

    def test_total_loss_says_that_retries_ran_out(self):
        result = self.run_json("selftest", "--fault", "drop=1", status=1)
        self.assertIn("retries ran out", result["error"])
        self.assertEqual(result["failed_stage"], "connect")

    def test_a_port_left_in_init_names_its_stage_and_the_cure(self):
        done = self.run_wick("selftest", "--sm", "external")
        self.assertEqual(done.returncode, 1)
        self.assertIn("FAILED port active", done.stdout)
        self.assertIn("opensm", done.stderr)

    def test_people_see_each_stage_and_that_timings_are_emulated(self):
        shown = self.run_wick("selftest").stdout
        for words in ("ok     boot pages", "ok     RC atomics", "Timings (emulated", "passed."):
            self.assertIn(words, shown)

    def test_a_terminal_sees_progress(self):
        reader, terminal = pty.openpty()
        self.run_wick("selftest", "--payload", self.payload(bytes(2 << 20)), stderr=terminal)
        os.close(terminal)
        self.assertIn(b"payload: 1 MiB, 50%", os.read(reader, 4096))
        os.close(reader)

    def test_every_model_and_pose_passes(self):
        for words, model in ((["--model", "cx5"], "ConnectX-5"), (["--model", "CX7"], "ConnectX-7"),
                             (["--pose", "vf", "--link", "roce"], "ConnectX-6 VF")):
            self.assertEqual(self.run_json("selftest", *words)["model"], model)

    def test_info(self):
        result = self.run_json("info", "--model", "cx5", "--link", "roce")
        self.assertEqual(result["identity"]["firmware"], "16.23.1020")
        self.assertEqual((result["port"]["state"], result["port"]["gid"]), ("Active", "198.18.0.1"))
        self.assertRegex(self.run_wick("info").stdout, r"health +good")

    def test_wrong_usage_exits_2_and_names_the_cause(self):
        for words, cause in ((["--frobnicate"], "--frobnicate"), (["--model", "cx9"], "cx9"),
                             (["--link", "tcp"], "tcp"), (["--device", "mlx5_0"], "device name"),
                             (["--fault", "drop=2"], "from 0 to 1"), (["--fault", "eat=1"], "eat"),
                             (["--fault", "drop=nan"], "from 0 to 1"), (["--seed", "-1"], "--seed"),
                             (["--pose", "pf"], "pose"), (["--address", "1.2.3"], "1.2.3"),
                             (["--listen", "5000"], "vfio: or devx:"),
                             (["--device", "devx:a", "--link", "ib"], "only to --device emu")):
            with self.subTest(words=words):
                self.assertIn(cause, self.run_json("selftest", *words, status=2)["error"])
        statuses = [self.run_wick(*words).returncode for words in ([], ["x"], ["vm"], ["-h"])]
        self.assertEqual(statuses, [2, 2, 2, 0])

    def test_what_cannot_be_opened_exits_1_and_names_the_cause(self):
        for words, cause in ((["--payload", "absent"], "'absent': No such file"),
                             (["--payload", "."], "Is a directory"),
                             (["--pcap", "no/such.pcap"], "no/such.pcap"),
                             (["--pcap", "/dev/full"], "No space left"),
                             (["--device", "vfio:0000:ff:1f.7"], "no PCI device")):
            with self.subTest(words=words):
                self.assertIn(cause, self.run_json("selftest", *words, status=1)["error"])

    def test_a_capture_never_overwrites_the_payload(self):
        path = self.payload(b"precious")
        path.chmod(0o666)
        self.run_json("selftest", "--payload", path, "--pcap", path.name, status=2)
        self.assertEqual(path.read_bytes(), b"precious")

    def test_the_device_defaults_to_the_environments(self):
        result = self.run_json("info", status=1, env={"WICK_DEVICE": "devx:absent"})
        self.assertEqual(result["device"], "devx:absent")

    def capture(self, name, *words):
        self.run_json("selftest", "--pcap", name, *words)
        return self.folder / name

    def test_one_seed_gives_one_capture(self):
        captures = [self.capture(f"{run}.pcap", "--seed", seed, "--fault", "drop=0.01").read_bytes()
                    for run, seed in enumerate(("7", "7", "8"))]
        self.assertTrue(captures[0] == captures[1] != captures[2])

    def test_wireshark_finds_nothing_malformed(self):
        for words in (["--link", "ib"], ["--pose", "vf"], ["--link", "roce"],
                      ["--link", "roce", "--address", "fd00::1"]):
            with self.subTest(words=words):
                path = self.capture("wire.pcap", "--fault", "drop=0.02", *words)
                rows = subprocess.run(
                    ["tshark", "-n", "-r", path, "--disable-protocol", "rpcordma",
                     "--disable-heuristic", "eth_over_ib", "-o", "ip.check_checksum:TRUE",
                     "-T", "fields", "-e", "infiniband.bth.opcode", "-e", "_ws.malformed",
                     "-e", "ip.checksum_bad.expert"],
                    check=True, capture_output=True, text=True, timeout=300).stdout.splitlines()
                opcodes = {row.strip() for row in rows}
                self.assertEqual([each for each in opcodes if not each.isdigit()], [])
                for opcode in (0, 4, 6, 10, 12, 13, 17, 18, 19, 20, 32, 41, 100):
                    self.assertIn(str(opcode), opcodes)


if __name__ == "__main__":
    unittest.main()
