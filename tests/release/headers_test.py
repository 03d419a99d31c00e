"""Each installed header compiles alone, with no warning."""

import os
import subprocess
import tempfile
import unittest

from release import install


class InstalledHeaders(unittest.TestCase):
    def test_each_compiles_alone(self):
        prefix = install(os.environ["WICK_BUILD"], self.enterContext(tempfile.TemporaryDirectory()))
        headers = sorted(prefix.glob("include/**/*.h"))
        self.assertIn(prefix / "include/wick/driver.h", headers)
        for header in headers:
            done = subprocess.run(
                ["c++", "-std=c++20", "-fsyntax-only", "-Wall", "-Wextra", "-Werror",
                 f"-I{prefix}/include", "-xc++", "-"], input=f'#include "{header}"\n',
                capture_output=True, text=True, timeout=300)
            with self.subTest(header.name):
                self.assertEqual(done.returncode, 0, done.stderr)


if __name__ == "__main__":
    unittest.main()
