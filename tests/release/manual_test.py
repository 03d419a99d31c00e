"""docs/cli.md lists just the commands and flags that --help does."""

import os
import re
import unittest
from pathlib import Path

from commands import flags_of


class Manual(unittest.TestCase):
    def test_the_page_of_the_command_line(self):
        page = (Path(__file__).resolve().parents[2] / "docs/cli.md").read_text()
        listed = {name: set() for name in re.findall(r"(?m)^\| `wick (fabric \w+|\w+)", page)}
        for flag, commands in re.findall(r"(?m)^\| `(--[\w-]+)[^`]*` \| ([^|]+) \|", page):
            for command in commands.split(", "):
                listed[command].add(flag)
        helped = {command.removeprefix("wick "):
                  {re.split("[=:{]", word)[0] for word in words if word[:2] == "--"} - {"--help"}
                  for command, words in flags_of(os.environ["WICK"]).items()
                  if command not in ("wick", "wick fabric")}
        self.assertEqual(listed, helped)


if __name__ == "__main__":
    unittest.main()
