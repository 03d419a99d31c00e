"""The examples of docs/reference-model.md that need neither a guest nor Verilator."""

import unittest

from installed import InstalledTest, blocks_of


class Guide(InstalledTest):
    def test_the_profile(self):
        self.assertRegex(self.shell(self.block("wick info")), r"(?s)0x1fe0.*524288.*800G")

    def test_c_and_python_move_data_in_under_thirty_lines(self):
        self.assertEqual(self.shell(self.block("hello.c")).splitlines(),
                         ["hello from C", "100000 bytes arrived in 25 packets"])
        for name in ("hello.c", "hello.py"):
            self.assertLess(len((self.folder / name).read_text().splitlines()), 30)
        self.shell("cc -std=c99 -pedantic -Wall -Wextra -Werror -fsyntax-only hello.c "
                   "$(pkg-config --cflags wick-c)")

    def test_cmake_finds_the_c_library(self):
        (self.folder / "CMakeLists.txt").write_text(
            "cmake_minimum_required(VERSION 3.25)\nproject(user C)\nfind_package(wick REQUIRED)\n"
            "add_executable(hello hello.c)\ntarget_link_libraries(hello wick::c)\n")
        self.assertIn("hello from C", self.shell(
            'cmake -B build -G Ninja -DCMAKE_PREFIX_PATH="$prefix"; ninja -C build; build/hello'))

    def test_the_python_in_the_text(self):
        for index, block in enumerate(blocks_of("python")):
            (self.folder / f"block_{index}.py").write_text(block)
            self.shell(f"python3 block_{index}.py")

    def test_the_files_that_the_text_shows_are_whole(self):
        self.assertEqual(blocks_of("ini"), [(self.folder / "next.profile").read_text()])

    def test_pytest(self):
        self.assertIn("1 passed", self.shell(self.block("-m pytest")))

    def test_the_extension(self):
        out = self.shell(self.block("use_vendor.py"))
        self.assertIn("1 LED is lit\nstatus 3, syndrome 0x1ed: there is no LED 7\n", out)
        self.assertRegex(out, "SET_LED .*led=0x1 colour=0xff00")
        self.assertRegex(out, "register_id=0x9f00 reply.lit=0x1")

    def test_the_bus(self):
        self.assertIn(blocks_of("text")[0], self.shell(self.block("watch_bus.py")))


if __name__ == "__main__":
    unittest.main()
