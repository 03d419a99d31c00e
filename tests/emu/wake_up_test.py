"""Spin searches every interleaving of wake_up.pml for a lost wake-up."""

import re
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path


class WakeUp(unittest.TestCase):
    def loses_a_wake_up(self, *switches):
        with tempfile.TemporaryDirectory() as folder:
            shutil.copy(Path(__file__).with_name("wake_up.pml"), folder)
            said = subprocess.run(
                ["spin", *(f"-D{each}" for each in switches), "-run", "-m100000", "wake_up.pml"],
                cwd=folder, text=True, capture_output=True, timeout=300).stdout
        self.assertNotIn("too small", said)
        has_failed = re.search(r"errors: (\d+)", said)[1] != "0"
        self.assertEqual("assertion violated" in said, has_failed, said)
        return has_failed

    def test_a_helper_by_itself_needs_only_its_second_look(self):
        self.assertFalse(self.loses_a_wake_up())
        self.assertTrue(self.loses_a_wake_up("NO_SECOND_LOOK"))

    def test_beside_a_poller_the_senders_must_watch_for_stragglers(self):
        self.assertFalse(self.loses_a_wake_up("POLLER"))
        self.assertTrue(self.loses_a_wake_up("POLLER", "NO_STRAGGLERS"))


if __name__ == "__main__":
    unittest.main()
