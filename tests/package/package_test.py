"""Projects outside the checkout build and run the driver guide's example."""

import os
import re
import tempfile
import unittest
from pathlib import Path

from projects import DRIVER_ONLY, EXAMPLES, ROOT, Project, hiding_wire_libraries, run


class Package(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        run("cmake", "--install", os.environ["WICK_BUILD"], "--prefix", cls.folder / "first")
        cls.prefix = (cls.folder / "first").rename(cls.folder / "moved")

    def flags(self, *words, **environment):
        folder = next(self.prefix.glob("**/pkgconfig"))
        return run("pkg-config", *words,
                   env={**os.environ, "PKG_CONFIG_PATH": str(folder), **environment}).split()

    def test_find_package(self):
        project = Project(self, "find_package(wick 0.1 REQUIRED)", "devices")
        project.configure(f"-DCMAKE_PREFIX_PATH={self.prefix}")
        program = project.build()
        self.assertEqual(run(program), "hello over RC\n")
        self.assertIn("wick::emu::", run("nm", "-C", program))

    def test_find_package_gives_the_driver_without_libpcap_and_isal(self):
        project = Project(self, "find_package(wick 0.1 REQUIRED)", "driver")
        project.configure(f"-DCMAKE_PREFIX_PATH={self.prefix}", **hiding_wire_libraries(self))
        program = project.build()
        run(program)
        symbols = run("nm", "-C", program)
        self.assertIn("wick::Device::OpenVfio", symbols)
        self.assertNotRegex(symbols, "wick::emu|pcap_")

    def test_pkg_config(self):
        run("c++", EXAMPLES / "write.cc", "-o", self.folder / "write",
            *self.flags("--cflags", "--libs", "wick"))
        self.assertEqual(run(self.folder / "write"), "hello over RC\n")

    def test_pkg_config_gives_the_driver_without_libpcap_and_isal(self):
        flags = self.flags("--cflags", "--libs", "wick-driver", **hiding_wire_libraries(self))
        self.assertNotRegex(" ".join(flags), "pcap|isal")
        run("c++", "-xc++", "-", "-o", self.folder / "driver", *flags, input=DRIVER_ONLY)
        run(self.folder / "driver")

    def test_pkg_config_gives_cxx_20_only_to_a_user_who_names_no_standard(self):
        def standard(*words):
            said = run("c++", "-E", "-P", "-xc++", "-", *words, input="__cplusplus")
            return int(said.strip("L\n"))
        flags = self.flags("--cflags", "wick")
        self.assertEqual(standard(*flags), 202002)
        self.assertGreater(standard("-std=c++2b", *flags), 202002)
        self.assertGreater(standard(*flags, "-std=c++2b"), 202002)
        with self.assertRaisesRegex(AssertionError, "Wick needs C..20"):
            run("c++", "-std=c++17", "-E", "-o", os.devnull, EXAMPLES / "write.cc", *flags)

    def test_the_version_is_the_same_everywhere(self):
        [version] = self.flags("--modversion", "wick")
        self.assertEqual(run(self.prefix / "bin/wick", "--version"), f"wick {version}\n")
        major, minor, patch = map(int, version.split("."))
        run("c++", "-fsyntax-only", "-xc++", "-", *self.flags("--cflags", "wick"), input=f"""
            #include "wick/driver.h"
            static_assert(WICK_VERSION_MAJOR == {major} && WICK_VERSION_MINOR == {minor} &&
                          WICK_VERSION_PATCH == {patch});
            static_assert(WICK_VERSION_AT_LEAST(0, 1) && WICK_VERSION_AT_LEAST({major}, {minor}));
            static_assert(!WICK_VERSION_AT_LEAST({major}, {minor + 1}));
            static_assert(!WICK_VERSION_AT_LEAST({major + 1}, 0));""")

    def test_the_installed_command_runs(self):
        self.assertIn("Self-test passed", run(self.prefix / "bin/wick", "selftest"))

    def test_the_guides_show_the_examples_as_they_are_compiled(self):
        for guide, example in (("driver.md", "write.cc"), ("testing.md", "lost_ack_test.cc")):
            shown = re.search(r"```cpp\n(.*?)```", (ROOT / "docs" / guide).read_text(), re.S)[1]
            self.assertEqual(shown, (EXAMPLES / example).read_text())


class Configuring(unittest.TestCase):
    def configure(self, *options, **environment):
        self.build = Path(self.enterContext(tempfile.TemporaryDirectory()))
        return run("cmake", "-S", ROOT, "-B", self.build, "-G", "Ninja", *options,
                   env={**os.environ, **environment})

    def test_a_plain_build_leaves_out_the_tests_whose_needs_are_missing(self):
        said = self.configure(*(f"-DCMAKE_DISABLE_FIND_PACKAGE_{each}=ON"
                                for each in ("GTest", "rapidcheck", "benchmark")),
                              "-DWICK_PACKAGES=/nonexistent")
        self.assertIn("Leaving out test_support, which needs GTest::gmock", said)
        self.assertIn("Leaving out data_path_bench, which needs benchmark::benchmark", said)
        self.assertIn("Leaving out vendor_layouts_test, which needs /nonexistent/usr/src", said)
        self.assertIn("feed_handler_test", run("ctest", "--test-dir", self.build, "-N"))
        commands = run("ninja", "-C", self.build, "-t", "commands")
        self.assertIn("-o bin/wick ", commands)
        self.assertNotRegex(commands, "-Werror|gtest|rapidcheck|benchmark")

    def test_our_own_builds_leave_out_nothing(self):
        with self.assertRaisesRegex(AssertionError, "_tests needs rapidcheck"):
            self.configure("--preset", "release", "-DCMAKE_DISABLE_FIND_PACKAGE_rapidcheck=ON")

    def test_the_preset_of_the_demo_has_no_werror(self):
        self.configure("--preset", "user")
        self.assertNotIn("-Werror", run("ninja", "-C", self.build, "-t", "commands"))

    def test_without_libpcap_and_isal_the_driver_is_offered(self):
        hidden = hiding_wire_libraries(self)
        with self.assertRaisesRegex(AssertionError, "-DWICK_EMULATOR=OFF"):
            self.configure(**hidden)
        self.configure("-DWICK_EMULATOR=OFF", **hidden)
        self.assertIn("libwick_driver.a", run("ninja", "-C", self.build, "-t", "commands"))

    def test_an_embedding_project_gets_the_targets_that_its_libraries_allow(self):
        embed = f"add_subdirectory({ROOT} wick)"
        for target in ("devices", "emu", "firmware_cmds", "testing", "wick"):
            embed += f"\nget_target_property(type wick::{target} TYPE)"
        Project(self, embed, "devices").configure()
        said = Project(self, f"add_subdirectory({ROOT} wick)", "driver").configure(
            **hiding_wire_libraries(self))
        self.assertIn("only wick::driver links", said)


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
