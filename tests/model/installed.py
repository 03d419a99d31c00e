"""Runs the guide's own commands, on an installed copy of Wick."""

import os
import re
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

GUIDE = Path(__file__).parents[2] / "docs/reference-model.md"


def blocks_of(kind):
    return re.findall(rf"(?ms)^```{kind}\n(.*?)^```", GUIDE.read_text())


class InstalledTest(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        scratch = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        subprocess.run(["cmake", "--install", os.environ["WICK_BUILD"], "--prefix", scratch / "a"],
                       check=True, capture_output=True)
        cls.prefix = (scratch / "a").rename(scratch / "moved")
        cls.folder = scratch / "examples"
        shutil.copytree(cls.prefix / "share/doc/wick/docs/examples/reference-model", cls.folder)

    def shell(self, script, succeeds=True):
        # The guide's first block, less its installing and its `cd`, sets the environment.
        setting_up = blocks_of("sh")[0].partition("\n")[2].rpartition("\ncd ")[0]
        environment = {"PATH": "/usr/bin:/bin", "prefix": str(self.prefix), "OBJCACHE": "ccache",
                       "HOME": os.environ.get("HOME", "/")}
        done = subprocess.run(["bash", "-ec", f"{setting_up}\n{script}"], cwd=self.folder,
                              env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                              text=True, timeout=1200)
        self.assertEqual(done.returncode == 0, succeeds, done.stdout[-6000:])
        return done.stdout

    def block(self, phrase):
        """The guide's one block of commands that has this phrase."""
        [found] = [each for each in blocks_of("sh") if phrase in each]
        return found
