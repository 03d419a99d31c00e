"""The layer check passes on Wick, and fails on a copy that has one wrong include."""

import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


class Layers(unittest.TestCase):
    def setUp(self):
        self.tree = Path(self.enterContext(tempfile.TemporaryDirectory()))
        for folder in ("cmake", "common", "firmware-cmds", "driver", "emu"):
            shutil.copytree(ROOT / folder, self.tree / folder)

    def complaints(self, tree):
        done = subprocess.run([sys.executable, ROOT / "tools/check_layers.py", tree], text=True,
                              capture_output=True, timeout=120)
        self.assertEqual(done.returncode, 1 if done.stderr else 0)
        return done.stderr

    def complaints_with(self, file, line):
        with (self.tree / file).open("a") as source:
            source.write(line + "\n")
        return self.complaints(self.tree)

    def test_wick_keeps_to_its_list(self):
        self.assertEqual(self.complaints(ROOT), "")

    def test_a_private_header_of_a_lower_part(self):
        for name in ("transport/engine.h", "../../../adapter/src/transport/engine.h",
                     "emu/adapter/src/transport/engine.h"):
            self.assertIn(f"fabric.cc: {name} is private to emu/adapter/src", self.complaints_with(
                "emu/network/src/fabric/fabric.cc", f'#include "{name}"'))

    def test_a_part_above(self):
        self.assertIn("belongs to emu/network, which emu/wire may not use", self.complaints_with(
            "emu/wire/src/route.cc", "#include <wick/emu/fabric.h>"))

    def test_the_wall_between_driver_and_emulator(self):
        self.assertIn("which driver/objects may not use", self.complaints_with(
            "driver/objects/src/cq.cc", '#include "wick/emu/adapter.h"'))

    def test_a_circle_of_folders(self):
        said = self.complaints_with("emu/adapter/src/memory/keys.cc",
                                    '#include "transport/engine.h"')
        self.assertRegex(said, "these folders include each other: .*src/memory > .*src/transport")

    def test_a_circle_of_parts(self):
        self.assertIn("low uses high, which is not listed before it",
                      self.complaints_with("cmake/parts.txt", "low high\nhigh low"))

    def test_an_installed_header_that_needs_one_that_is_not(self):
        self.assertIn("is not installed", self.complaints_with(
            "emu/hosts/include/wick/emu/virtual_host.h", '#include "wick/internal/os/files.h"'))

    def test_a_file_outside_every_part(self):
        self.assertIn("emu/stray.cc: it is in the src/ or include/ of no part",
                      self.complaints_with("emu/stray.cc", ""))


if __name__ == "__main__":
    unittest.main()
