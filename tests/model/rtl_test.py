"""The guide's co-simulation under Verilator, as it is and with bugs planted in its RTL."""

import re
import unittest

from installed import InstalledTest

BUGS = {
    "cqe.byte_cnt": (" - 32'(pad)", ""),
    "cqe.owner": ("wire owner = produced[LogRingSize];", "wire owner = produced[LogRingSize] & 0;"),
    "cqe.opcode": ("!is_send ? 4'h1", "!is_send ? 4'h3"),
}


class CoSimulation(InstalledTest):
    def test_ten_thousand_random_operations_pass(self):
        out = self.shell(self.block("verilator --binary"))
        cqes, faults = map(int, re.search(
            r"PASSED: 10000 operations, (\d+) CQEs, (\d+) faults", out).groups())
        self.assertGreater(cqes, 7000)
        self.assertGreater(faults, 100)

    def test_each_planted_bug_is_named_by_its_field(self):
        path = self.folder / "cqe_writer.sv"
        sound = path.read_text()
        self.addCleanup(path.write_text, sound)
        for field, (right, wrong) in BUGS.items():
            with self.subTest(field):
                self.assertEqual(sound.count(right), 1)
                path.write_text(sound.replace(right, wrong))
                self.assertIn(f"differs in {field}: {field} is ",
                              self.shell(self.block("verilator --binary"), succeeds=False))


if __name__ == "__main__":
    unittest.main()
