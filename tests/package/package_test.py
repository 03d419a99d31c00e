"""Projects outside the checkout build and run the driver guide's example."""

import os
import re
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "docs/examples"

DRIVER_ONLY = """
#include "wick/driver.h"
int main() { return wick::Device::OpenVfio("x").ok() || wick::Device::OpenDevx("x").ok(); }
"""


def run(*words, **options):
    done = subprocess.run(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True,
                          timeout=1400, **options)
    assert done.returncode == 0, done.stdout
    return done.stdout


class Package(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        run("cmake", "--install", os.environ["WICK_BUILD"], "--prefix", cls.folder / "first")
        cls.prefix = (cls.folder / "first").rename(cls.folder / "moved")

    def build(self, name, lines, *targets):
        project = self.folder / name
        project.mkdir()
        shutil.copy(EXAMPLES / "write.cc", project)
        (project / "driver_only.cc").write_text(DRIVER_ONLY)
        (project / "CMakeLists.txt").write_text("\n".join([
            "cmake_minimum_required(VERSION 3.25)", "project(user CXX)", *lines,
            "add_executable(write write.cc)", "target_link_libraries(write wick::devices)",
            "add_executable(driver_only driver_only.cc)",
            "target_link_libraries(driver_only wick::driver)"]))
        run("cmake", "-S", project, "-B", project / "build", "-G", "Ninja",
            f"-DCMAKE_PREFIX_PATH={self.prefix}", "-DCMAKE_CXX_COMPILER_LAUNCHER=ccache")
        run("ninja", "-C", project / "build", "-j", str(os.cpu_count()), *targets,
            env={**os.environ, "CCACHE_BASEDIR": str(project)})
        self.assertEqual(run(project / "build/write"), "hello over RC\n")
        return project / "build"

    def test_find_package_and_a_driver_without_the_emulator(self):
        build = self.build("found", ["find_package(wick 0.1 REQUIRED)"], "write", "driver_only")
        run(build / "driver_only")
        self.assertIn("wick::emu::", run("nm", "-C", build / "write"))
        symbols = run("nm", "-C", build / "driver_only")
        self.assertIn("wick::Device::OpenVfio", symbols)
        self.assertNotIn("wick::emu", symbols)

    def test_fetch_content_from_a_git_url(self):
        # A repository of the files as they are now, whether or not they are committed.
        origin = self.folder / "origin"
        shutil.copytree(ROOT, origin, ignore=shutil.ignore_patterns("build", ".git"))
        for words in (["init", "-b", "main"], ["add", "."], ["commit", "-m", "Copy"]):
            run("git", "-c", "user.name=test", "-c", "user.email=test@localhost", *words,
                cwd=origin)
        self.build("fetched", [
            "include(FetchContent)",
            f"FetchContent_Declare(wick GIT_REPOSITORY file://{origin} GIT_TAG main)",
            "FetchContent_MakeAvailable(wick)"], "write")

    def test_pkg_config(self):
        folder = next(self.prefix.glob("**/pkgconfig"))
        flags = run("pkg-config", "--cflags", "--libs", "wick",
                    env={**os.environ, "PKG_CONFIG_PATH": str(folder)}).split()
        run("c++", EXAMPLES / "write.cc", "-o", self.folder / "write", *flags)
        self.assertEqual(run(self.folder / "write"), "hello over RC\n")

    def test_the_installed_command_runs(self):
        self.assertIn("Self-test passed", run(self.prefix / "bin/wick", "selftest"))

    def test_the_guides_show_the_examples_as_they_are_compiled(self):
        for guide, example in (("driver.md", "write.cc"), ("testing.md", "lost_ack_test.cc")):
            shown = re.search(r"```cpp\n(.*?)```", (ROOT / "docs" / guide).read_text(), re.S)[1]
            self.assertEqual(shown, (EXAMPLES / example).read_text())


class Shipping(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        cls.said = run(ROOT / "tools/package", os.environ["WICK_BUILD"], cls.folder)
        run("tar", "-xf", next(cls.folder.glob("*.tar.gz")), cwd=cls.folder)
        cls.tree = next(cls.folder.glob("wick-*/")).rename(cls.folder / "any where")
        cls.wick = cls.tree / "bin/wick"

    def test_the_deb_names_what_it_links(self):
        deb = next(self.folder.glob("*.deb"))
        depends = run("dpkg-deb", "--field", deb, "Depends")
        for package in ("libabsl", "libisal2", "libpcap", "ibverbs-providers"):
            self.assertIn(package, depends)
        self.assertIn("./usr/lib/wick/libwick-preload.so", run("dpkg-deb", "--contents", deb))

    def test_the_tarball_takes_only_the_c_and_cxx_libraries_from_its_host(self):
        loaded = run("ldd", self.wick, self.tree / "lib/wick/libwick-kernel.so")
        self.assertLessEqual(set(re.findall(r"(\S+)\.so\S* => /(?:usr/)?lib", loaded)),
                             {"libc", "libm", "libgcc_s", "libstdc++"})
        self.assertIn("PORT_ACTIVE", run(self.wick, "run", "--", "ibv_devinfo"))
        for needed in re.findall(r"GLIBC(?:XX)?_([\d.]*\d)", self.said):
            self.assertIn(needed, (ROOT / "docs/install.md").read_text())

    def complete(self, *words):
        script = '. "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _wick; echo "${COMPREPLY[*]}"'
        return run("bash", "-c", script, self.tree / "share/bash-completion/completions/wick",
                   self.wick, *words).split()

    def test_completion_and_the_man_page_know_every_command(self):
        self.assertEqual(self.complete("fabric", "st"), ["status"])
        self.assertEqual(self.complete("run", "--link", ""), ["ib", "roce"])
        self.assertEqual(self.complete("run", "--tr"), ["--trace", "--trace-payload"])
        commands = self.complete("")
        self.assertIn("selftest", commands)
        for command in commands:
            self.assertRegex((self.tree / "share/man/man1/wick.1").read_text(),
                             rf"\.TP\n\.BR? .*\b{command}\b")


if __name__ == "__main__":
    unittest.main()
