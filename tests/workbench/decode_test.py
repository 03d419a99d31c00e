"""wick decode, on what real adapters are on record as saying and on traces."""

import csv
import json
import re
import struct
import unittest

from wick_testing.workbench import SAMPLES, TESTS, WorkbenchTest, ways_of_saving

ZEROS = "00000000 00000000 00000000 00000000"
DUMP = f"mlx5: host: got completion with error:\n{ZEROS}\n{ZEROS}\n{ZEROS}\n%s\n"
REMOTE_ACCESS = "00000000 00008813 08006214 0000f6d2"
REFUSAL = ("mlx5_core 0000:03:00.0: mlx5_cmd_out_err:803:(pid 7): %s(%s) op_mod(%s) failed, "
           "status bad parameter(%s), syndrome (%s), err(-22)\n")


class Pastes(WorkbenchTest):
    def findings(self, text):
        return self.json("decode", self.write("paste", text))["findings"]

    def rows(self, name):
        with open(TESTS / "records" / name) as table:
            return list(csv.DictReader(table, delimiter="\t", quoting=csv.QUOTE_NONE))

    def expect_cause(self, finding, row):
        """A cause counts if half of its words are in the record's, which is worded otherwise."""
        if not row["cause"]:
            return

        def words(text):
            return set(re.findall(r"[a-z]{3,}|pd|qp", text.lower())) - {"the", "was", "for", "that"}
        shares = [len(words(cause) & words(row["cause"])) / len(words(cause))
                  for cause in finding["causes"]]
        self.assertGreaterEqual(max(shares, default=0), 0.5, (finding["causes"], row["cause"]))

    def test_each_recorded_completion(self):
        rows = [row for row in self.rows("error-cqes.tsv") if row["last_16_bytes"]]
        self.assertGreaterEqual(len(rows), 13)
        for row in rows:
            with self.subTest(row["last_16_bytes"]):
                [found] = self.findings(DUMP % row["last_16_bytes"])
                self.assertEqual((found["syndrome"]["code"], found["vendor_syndrome"]["code"]),
                                 (int(row["syndrome"], 16), int(row["vendor_syndrome"], 16)))
                self.assertNotEqual(found["vendor_syndrome"]["name"], "UNKNOWN")
                self.expect_cause(found, row)

    def test_each_recorded_refusal(self):
        for row in self.rows("command-failures.tsv"):
            with self.subTest(row["syndrome"]):
                line = REFUSAL % tuple(
                    row[key] for key in ("command", "opcode", "op_mod", "status", "syndrome"))
                if not row["status"]:
                    line = (
                        f"UCX  ERROR mlx5dv_devx_obj_create({row['command']}) failed on mlx5_0, "
                        f"syndrome {row['syndrome']}: Remote I/O error\n")
                [found] = self.findings(line)
                self.assertEqual((found["command"], found["syndrome"]["code"]),
                                 (row["command"], int(row["syndrome"], 16)))
                if row["status"]:
                    self.assertEqual(found["status"]["code"], int(row["status"], 16))
                self.expect_cause(found, row)

    def test_a_paste_reads_alike_however_it_was_saved(self):
        text = DUMP % REMOTE_ACCESS + REFUSAL % ("DEALLOC_PD", "0x801", "0x0", "0x9", "0x31b635")
        clean = self.findings(text)
        self.assertEqual([each["title"] for each in clean],
                         ["write 0 of QP 0x6214 failed", "DEALLOC_PD failed"])
        prefixed = {prefix: "".join(prefix + line for line in text.splitlines(True))
                    for prefix in ("[  812.345678] ", "Dec 25 10:11:12 host kernel: ", "> ",
                                   "2026-12-25T10:11:12Z [1,0]<stderr>: ", "20261225 ")}
        ways = {
            **ways_of_saving(text), **prefixed, "upper case": text.upper(), "UTF-16":
            text.encode("utf-16")
        }
        for way, saved in ways.items():
            with self.subTest(way):
                self.assertEqual(self.findings(saved), clean)

    def test_the_kernels_dumps_and_the_lines_of_ucx(self):
        pairs = " ".join(f"{byte:02x}" for byte in bytes.fromhex(REMOTE_ACCESS))
        rows = "".join(f"{at:08x}: {' '.join(['00'] * 16)}\n" for at in (0, 16, 32))
        [dump] = self.findings(
            f"infiniband mlx5_0: dump_cqe:272:(pid 0): dump error cqe\n{rows}00000030: {pairs}\n")
        [line] = self.findings("ib_mlx5_log.c:177 Transport retry count exceeded on mlx5_0:1/IB "
                               "(synd 0x15 vend 0x81 hw_synd 0/0)\n")
        [command] = self.findings(
            "mlx5_core: cmd[0]: dump command data DEALLOC_PD(0x801) INPUT\n"
            "cmd[0]: 000: 08010000 00000000 00000011 00000000\n"
            "mlx5_core: cmd[0]: dump command data DEALLOC_PD(0x801) OUTPUT\n"
            "cmd[0]: 000: 09000000 0031b635 00000000 00000000\n")
        self.assertEqual(dump["syndrome"]["name"], "remote access error")
        self.assertIn("the peer's QP was in error, or destroyed", line["causes"])
        self.assertEqual((command["fields"]["pd"], command["causes"]),
                         (0x11, ["a memory key of the PD still exists"]))

    def test_standard_input_and_text_that_holds_nothing(self):
        with open(self.write("paste", DUMP % REMOTE_ACCESS)) as paste:
            self.assertIn("on record: a wrong rkey", self.wick("decode", stdin=paste).out)
        self.assertIn("holds no dump",
                      self.json("decode", self.write("paste", "hello\n"), status=1)["error"])
        self.assertIn("No such file", self.json("decode", "absent", status=1)["error"])


class Traces(WorkbenchTest):
    def setUp(self):
        super().setUp()
        self.sample = (SAMPLES / "version-1.trace").read_bytes()

    def records(self, *words):
        return self.json("decode", self.write("trace", self.sample), *words)["records"]

    def test_the_sample_of_version_1_opens_whole_and_replays(self):
        records = self.records()
        self.assertEqual(
            {each["kind"]
             for each in records},
            {"start", "command", "doorbell", "send", "receive", "completion", "payload"})
        self.assertEqual([each["record"] for each in records], list(range(1, len(records) + 1)))
        self.assertNotIn(
            "differ",
            self.wick("replay", "trace", "--waivers",
                      self.write("waivers", "QUERY_HCA_CAP *\nSET_HCA_CAP *\n")).out)

    def test_filters(self):
        [created] = self.records("--command", "create_qp", "--node", "2")[-1:]
        self.assertEqual((created["title"], created["node"]), ("CREATE_QP", 2))
        about = self.records("--qp", hex(created["fields"]["reply.qpn"]), "--node", "2")
        self.assertIn("RTR2RTS_QP", [each["title"] for each in about])
        self.assertNotIn("CREATE_CQ", [each["title"] for each in about])
        self.assertEqual({each["kind"]
                          for each in self.records("--kind", "send,receive")}, {"send", "receive"})
        self.assertEqual({each["syndrome"]["name"] for each in self.records("--errors")},
                         {"local length error", "remote invalid request"})

    def test_a_cut_trace_reads_up_to_the_damage(self):
        whole = self.records()
        result = self.json("decode", self.write("cut", self.sample[:-10]), status=1)
        self.assertEqual(result["records"], whole[:-1])
        self.assertIn(f"after {len(whole) - 1} whole records", result["error"])
        self.assertIn(
            "is cut off at byte",
            self.wick("replay", "cut", "--waivers", self.write("waivers", "* *"), status=2).err)

    def test_a_later_version_is_refused_by_name(self):
        later = self.write("later", self.sample[:12] + struct.pack("<I", 7) + self.sample[16:])
        for words in (["decode", later], ["replay", later], ["diff", later, later]):
            job = self.wick(*words, "--json", status=None)
            self.assertIn("a trace of version 7", json.loads(job.out)["error"])

    def test_payloads_are_left_out_unless_asked_for(self):
        secret = self.write("secret", b"a secret " * 100)
        self.wick("selftest", "--payload", secret, "--trace", "plain")
        self.wick("selftest", "--payload", secret, "--trace", "full", "--trace-payload")
        self.assertNotIn(b"a secret", (self.folder / "plain").read_bytes())
        self.assertIn(b"a secret", (self.folder / "full").read_bytes())
        self.assertIn("would overwrite",
                      self.wick("selftest", "--payload", secret, "--trace", secret, status=2).err)


if __name__ == "__main__":
    unittest.main()
