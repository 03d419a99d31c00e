"""Linux's DevX in a guest calls a command that a Python script has added."""

import os
import shutil
import unittest

from installed import InstalledTest


class VendorCommand(InstalledTest):
    def test_it_is_served_and_decoded(self):
        shutil.copy(os.environ["WICK_BUILD"] + "/bin/devx_command", self.folder / "my_devx_program")
        out = self.shell(f"export WICK_KERNEL={os.environ['WICK_KERNEL']}\n{self.block('wick vm')}")
        self.assertIn("status 0 syndrome 0 old colour 0\nstatus 0 syndrome 0 old colour ff8800\n"
                      "status 3 syndrome 1ed old colour 0\n", out)
        self.assertRegex(out, "SET_LED .*led=0x1 colour=0xff8800.*old_colour=0xff8800")


if __name__ == "__main__":
    unittest.main()
