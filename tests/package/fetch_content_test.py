"""A project fetches Wick's source and builds it as its own, which takes minutes."""

import shutil
import tempfile
import unittest
from pathlib import Path

from projects import ROOT, Project, run


class FetchContent(unittest.TestCase):
    def test_from_a_git_url(self):
        # A repository of the files as they are now, whether or not they are committed.
        origin = Path(self.enterContext(tempfile.TemporaryDirectory()), "origin")
        shutil.copytree(ROOT, origin, ignore=shutil.ignore_patterns("build", ".git"))
        for words in (["init", "-b", "main"], ["add", "."], ["commit", "-m", "Copy"]):
            run("git", "-c", "user.name=test", "-c", "user.email=test@localhost", *words,
                cwd=origin)
        project = Project(self, f"""
            include(FetchContent)
            FetchContent_Declare(wick GIT_REPOSITORY file://{origin} GIT_TAG main)
            FetchContent_MakeAvailable(wick)""", "devices")
        project.configure()
        self.assertEqual(run(project.build()), "hello over RC\n")


if __name__ == "__main__":
    unittest.main()
