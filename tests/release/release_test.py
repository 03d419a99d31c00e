"""What each recorded release offered, the installed tree still offers."""

import functools
import os
import re
import shutil
import tempfile
import unittest
from pathlib import Path

from bindings import c_library_of, python_of, systemverilog_of
from commands import SCENES, flags_of, json_keys_of, output_of
from declarations import Headers, broken_promises
from release import (broken_interface, configure_project, install, interface_of, read_interface,
                     records, unpack_sources)

SCRATCH = Path(unittest.enterModuleContext(tempfile.TemporaryDirectory()))
PREFIX = SCRATCH / "installed"


def setUpModule():
    install(os.environ["WICK_BUILD"], PREFIX)
    assert records(), "no release is recorded"
    for record in records():
        (SCRATCH / record.name).mkdir()
        unpack_sources(record, SCRATCH / record.name)


@functools.cache
def headers_in(tree):
    return Headers(tree / "include")


class Promises(unittest.TestCase):
    def assert_kept(self, record, broken):
        self.assertFalse(bool(broken), "\n".join([f"\nSince {record.name}:", *broken]))

    def test_declarations(self):
        for record in records():
            self.assert_kept(
                record, broken_promises(headers_in(SCRATCH / record.name), headers_in(PREFIX)))

    def test_the_libraries_define_each_declared_function(self):
        listing = output_of("nm", "--defined-only", "--extern-only", *PREFIX.glob("**/libwick*.a"))
        exported = {each.partition("@")[0] for each in c_library_of(PREFIX)["libwick.so.1"]}
        defined, declared = set(listing.split()) | exported, headers_in(PREFIX).symbols
        self.assertEqual(exported - set(declared), {"WICK_1"})
        self.assertIn("wick::Cq::Arm(bool)", declared.values())
        self.assertEqual([name for symbol, name in declared.items() if symbol not in defined], [])

    def test_systemverilog_has_the_values_and_arguments_that_c_has(self):
        in_c = {f"{name}={value}" for fact in headers_in(PREFIX).facts
                for name, value in re.findall(r"::(WICK_\w+) is (\d+)$", fact)}
        header = re.sub(r"(?s)/\*.*?\*/", "", (PREFIX / "include/wick/c.h").read_text())
        in_c |= {f"{name}/{0 if listed == 'void' else listed.count(',') + 1}"
                 for name, listed in re.findall(r"(wick_\w+)\(([^)]*)\);", header)}
        self.assertEqual(systemverilog_of(PREFIX)["wick_pkg"] - in_c,
                         {"wick_check/1", "wick_fact/2"})

    def test_targets_commands_flags_and_json_keys(self):
        current = interface_of(PREFIX)
        for record in records():
            self.assert_kept(record, broken_interface(read_interface(record), current))

    def test_each_command_with_json_is_run(self):
        scenes = [f"wick {scene} " for _, scene in SCENES]
        self.assertEqual([command for command, flags in flags_of(PREFIX / "bin/wick").items()
                          if "--json" in flags
                          and not any(scene.startswith(f"{command} ") for scene in scenes)], [])

    def test_examples_build_unchanged_and_run(self):
        for record in records():
            version = record.name.rpartition(".")[0]
            build = configure_project(SCRATCH / record.name, PREFIX, version, """
                find_package(GTest REQUIRED)
                file(GLOB examples examples/*.cc)
                foreach(example IN LISTS examples)
                  cmake_path(GET example STEM name)
                  add_executable(${name} ${example})
                  if(name MATCHES _test$)
                    target_link_libraries(${name} wick::testing GTest::gmock GTest::gtest_main)
                  else()
                    target_link_libraries(${name} wick::devices)
                  endif()
                endforeach()""")
            output_of("ninja", "-C", build, "-j1")
            self.assertEqual(output_of(build / "write"), "hello over RC\n")
            self.assertIn("[  PASSED  ] 1 test.", output_of(build / "lost_ack_test"))


class Removals(unittest.TestCase):
    """The installed tree, with one thing taken out of it, fails the checks above."""

    def setUp(self):
        self.tree = Path(self.enterContext(tempfile.TemporaryDirectory())) / "tree"
        shutil.copytree(PREFIX, self.tree)
        self.wick = self.tree / "bin/wick"

    def replace(self, path, old, new):
        self.assertIn(old, path.read_bytes())
        path.write_bytes(path.read_bytes().replace(old, new))

    def broken_among(self, found):
        released = read_interface(records()[0])
        return broken_interface({each: released[each] for each in released if each in found}, found)

    def test_of_a_function(self):
        self.replace(self.tree / "include/wick/driver/cq.h",
                     b"void Arm(bool solicited_only = false);", b"")
        self.assertIn("no longer true: wick::Cq::Arm(bool) returns void", broken_promises(
            headers_in(SCRATCH / records()[0].name), Headers(self.tree / "include")))

    def test_of_a_c_function_or_of_a_c_structs_size(self):
        header = self.tree / "include/wick/c.h"
        self.replace(header, b"wick_status wick_qp_fail(wick_qp* qp);", b"")
        self.replace(header, b"} wick_completion;", b"uint64_t more; } wick_completion;")
        self.assertLessEqual(
            {"no longer true: wick_qp_fail(wick_qp *) returns wick_status",
             "no longer true: wick_completion has 48 bytes"},
            set(broken_promises(headers_in(PREFIX), Headers(self.tree / "include"))))

    def test_of_a_python_method_or_default(self):
        module = self.tree / "lib/python3/dist-packages/wick/fabric.py"
        self.replace(module, b"def clear_faults", b"def end_faults")
        self.replace(module, b"limit: float = 60", b"limit: float")
        self.assertLessEqual({"python wick.Fabric has lost clear_faults",
                              "python wick.Fabric.run_until_idle has gained limit:required"},
                             set(broken_interface(python_of(PREFIX), python_of(self.tree))))

    def test_of_a_flag(self):
        self.replace(self.wick, b"--expect-traffic\0", b"--demand-traffic\0")
        self.assertEqual(self.broken_among(flags_of(self.wick)),
                         ["wick run has lost --expect-traffic"])

    def test_of_a_json_key(self):
        self.wick.rename(self.tree / "bin/real")
        self.wick.write_text("""#!/bin/bash
            set -o pipefail
            [ "$1" = info ] || exec "${0%/*}/real" "$@"
            "${0%/*}/real" "$@" | grep -v '"max_qps"'
            """)
        self.wick.chmod(0o755)
        self.assertEqual(self.broken_among(json_keys_of(self.wick)),
                         ["wick info --json | $.capabilities has lost max_qps:number"])


class KindsOfChange(unittest.TestCase):
    TEXTS = {"all.h": '#include "part.h"\n', "part.h": """
        #pragma once
        #include <type_traits>
        #define WICK_TWICE(x) 2 * (x)
        namespace wick {
        namespace internal { struct Hidden { int secret; }; struct Rate { int lanes; }; }
        using internal::Rate;
        inline constexpr int kLimit = 7;
        enum class Colour { kRed, kGreen };
        struct Options { int depth = 4; bool fast; };
        struct Hook { virtual void Call() = 0; };
        class Thing {
         public:
          Thing(int size);
          int Get(int index = 1) const;
          template <class T> void Put(T value);
         private:
          int size_;
        };
        }
        """}

    def headers(self, old="", new=""):
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.assertIn(old, "".join(self.TEXTS.values()))
        for name, text in self.TEXTS.items():
            (folder / name).write_text(text.replace(old, new))
        return Headers(folder)

    def test_these_break_programs(self):
        released = self.headers()
        for old, new, complaint in [
            ("Get(int", "Get(long", "Get(int) const returns int"),
            ("int Get", "long Get", "Get(int) const returns int"),
            (") const;", ");", "Get(int) const returns int"),
            ("index = 1", "index", "has 1 for argument 1 by default"),
            ("index = 1", "index = 2", "has 1 for argument 1 by default"),
            ("int Get", "protected: int Get", "Get(int) const is public"),
            ("Put(T value)", "Put(T value, int)", "Put("),
            ("Thing(int", "explicit Thing(int", "Thing(int) is implicit"),
            ("int size_;", "int& size_;", "Thing is copy assignable"),
            ("class Thing", "class Thing final", "can be derived from"),
            ("int depth = 4; bool fast;", "bool fast; int depth = 4;", "depth is member 1"),
            ("bool fast;", "int more; bool fast;", "fast is member 2"),
            ("depth = 4", "depth = 5", "depth starts as 4"),
            ("= 0;", "= 0; virtual void More() = 0;", "pure virtual functions: Call"),
            ("kRed, kGreen", "kRed, kBlue, kGreen", "kGreen is 1"),
            ("kLimit = 7", "kLimit = 8", "kLimit starts as 7"),
            ("int lanes;", "int width;", "Rate::lanes"),
            ("TWICE(x)", "TWICE(x, y)", "WICK_TWICE(_) is a macro"),
            ('#include "part.h"', "", "all.h no longer declares"),
        ]:
            with self.subTest(new):
                self.assertIn(complaint,
                              "\n".join(broken_promises(released, self.headers(old, new))))

    def test_these_do_not(self):
        released = self.headers()
        for old, new in [
            ("int index", "signed int place"),
            ("index = 1", "index = kLimit - 6"),
            ("int Get", "int Get(const char*); int Get"),
            ("bool fast;", "bool fast; int more = 0;"),
            ("kGreen", "kGreen, kBlue"),
            ("= 0;", "= 0; virtual void More() {}"),
            ("int size_;", "long bytes_;"),
            ("int secret;", ""),
        ]:
            with self.subTest(new):
                self.assertEqual(broken_promises(released, self.headers(old, new)), [])

    def test_a_declaration_may_move_to_a_header_that_its_old_one_includes(self):
        released = self.headers()
        moved = self.headers().folder
        (moved / "part.h").rename(moved / "elsewhere.h")
        (moved / "part.h").write_text('#include "elsewhere.h"\n')
        self.assertEqual(broken_promises(released, Headers(moved)), [])

    def test_a_flag_may_not_become_required(self):
        optional = {"wick": {"--node=VALUE"}}
        required = {"wick": {"--node=VALUE", "--node:required"}}
        self.assertEqual(broken_interface(optional, required), ["wick has gained --node:required"])
        self.assertEqual(broken_interface(required, optional), [])


if __name__ == "__main__":
    unittest.main()
