"""check_skips.py, on the reports that CTest really writes."""

import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

CHECK = Path(__file__).with_name("check_skips.py")
LISTED = "test_a_gibibyte_streams_in_little_memory"
REASON = "the sanitizers' own memory would be measured"
CASES = '''import unittest
class Cases(unittest.TestCase):
    def test_passes(self):
        print("x" * 2000)
    def {case}(self):
        """A docstring."""
        {body}
unittest.main()
'''


class CheckSkips(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def check(self, declarations, kept=1 << 20):
        (self.folder / "CTestTestfile.cmake").write_text(declarations)
        subprocess.run(["ctest", "--output-junit", "report",
                        "--test-output-size-passed", str(kept)],
                       cwd=self.folder, check=True, capture_output=True, timeout=60)
        return subprocess.run([sys.executable, "-B", CHECK, self.folder / "report"], text=True,
                              capture_output=True, timeout=60)

    def check_python(self, case, body, flag="-v", **options):
        (self.folder / "cases.py").write_text(CASES.format(case=case, body=body))
        return self.check(f"add_test(cli_test {sys.executable} cases.py {flag})", **options)

    def check_google(self, name, reason):
        (self.folder / "said").write_text(f"a.cc:1: Skipped\n{reason}\n[  SKIPPED ] {name}\n")
        return self.check(f"add_test({name} /bin/cat said)\n"
                          f"set_tests_properties({name} PROPERTIES "
                          "SKIP_REGULAR_EXPRESSION SKIPPED)")

    def test_a_run_without_skips_passes_in_silence(self):
        done = self.check_python("test_other", "pass")
        self.assertEqual((done.returncode, done.stdout, done.stderr), (0, "", ""))

    def test_a_listed_skip_passes_and_is_shown(self):
        for done in (self.check_python(LISTED, f"self.skipTest({REASON!r})"),
                     self.check_google("CommandTraces.CreateQpDecodes",
                                       "the captures and command traces are absent from /x")):
            self.assertEqual(done.returncode, 0, done.stderr)
            self.assertIn("Skipped, as expected", done.stdout)

    def test_any_other_skip_fails(self):
        skip = f"self.skipTest({REASON!r})"
        for done, words in (
                (self.check_python("test_other", skip), "cli_test.test_other"),
                (self.check_python("test_other", f"with self.subTest(1): {skip}"), "test_other"),
                (self.check_python(LISTED, "self.skipTest('tired')"), f"{LISTED}: tired"),
                (self.check_python(LISTED, skip, flag=""), "cannot be read"),
                (self.check_python("test_z", skip, kept=100), "cannot be read"),
                (self.check_google("Wire.Other", "no time"), "Wire.Other: no time")):
            with self.subTest(words):
                self.assertEqual(done.returncode, 1)
                self.assertIn(words, done.stderr)


if __name__ == "__main__":
    unittest.main()
