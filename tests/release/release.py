#!/usr/bin/env python3
"""Records what a release offers, for release_test.py to hold every later commit to.

    tests/release/release.py FINISHED-BUILD

This makes tests/release/VERSION/, with two files. `sources.tar.xz` has the installed headers and
examples. `interface.txt` has the CMake targets, pkg-config files, commands, flags and JSON keys,
and the symbols of libwick.so, of the Python package and of the SystemVerilog one.
"""

import io
import shlex
import sys
import tarfile
import tempfile
import textwrap
from pathlib import Path

from bindings import c_library_of, python_of, systemverilog_of
from commands import flags_of, json_keys_of, output_of

HERE = Path(__file__).resolve().parent
LIST_TARGETS = """
get_directory_property(targets IMPORTED_TARGETS)
list(FILTER targets INCLUDE REGEX ^wick::)
file(WRITE ${CMAKE_BINARY_DIR}/targets "${targets}")
"""


def install(build, prefix):
    output_of("cmake", "--install", build, "--prefix", prefix)
    return Path(prefix)


def configure_project(folder, prefix, version, lines):
    """Configures a user's project, which asks for that version of the installed Wick."""
    (folder / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.25)\nproject(user CXX)\n"
        f"find_package(wick {version} REQUIRED)\n{lines}\n")
    output_of("cmake", "-S", folder, "-B", folder / "build", "-G", "Ninja",
              f"-DCMAKE_PREFIX_PATH={prefix}")
    return folder / "build"


def packaging_of(prefix):
    with tempfile.TemporaryDirectory() as folder:
        build = configure_project(Path(folder), prefix, "", LIST_TARGETS)
        return {"CMake targets": set((build / "targets").read_text().split(";")),
                "pkg-config": {each.stem for each in prefix.glob("**/pkgconfig/*.pc")}}


def interface_of(prefix):
    wick = prefix / "bin/wick"
    return (packaging_of(prefix) | flags_of(wick) | json_keys_of(wick) | c_library_of(prefix)
            | python_of(prefix) | systemverilog_of(prefix))


def broken_interface(released, current):
    """Every word must stay, except that arguments may only become less required."""
    broken = []
    for subject, before in released.items():
        now = current.get(subject, set())
        broken += [f"{subject} has lost {word}" for word in sorted(before - now)
                   if not word.endswith(":required")]
        broken += [f"{subject} has gained {word}" for word in sorted(now - before)
                   if word.endswith(":required")]
    return broken


def read_interface(record):
    """A subject starts its line, and its words follow on indented lines."""
    interface = {}
    for line in (record / "interface.txt").read_text().splitlines():
        if not line.startswith(" "):
            words = interface[line] = set()
        else:
            words.update(shlex.split(line))
    return interface


def write_interface(record, interface):
    with open(record / "interface.txt", "w") as file:
        for subject, words in interface.items():
            # A NUL stands for a space within a word, so that no line ends there.
            text = " ".join(shlex.quote(word).replace(" ", "\0") for word in sorted(words))
            lines = textwrap.wrap(text, 98, break_long_words=False, break_on_hyphens=False)
            print(subject, *(line.replace("\0", " ") for line in lines), sep="\n  ", file=file)


def unpack_sources(record, folder):
    output_of("tar", "-xf", record / "sources.tar.xz", "-C", folder)


def pack_sources(record, prefix):
    """The headers are kept whole, so that one parser reads both them and their successors."""
    examples = prefix / "share/doc/wick/docs"
    files = {each.relative_to(prefix): each for each in prefix.glob("include/**/*.h")}
    files |= {each.relative_to(examples): each for pattern in ("*.cc", "*.h")
              for each in examples.glob(f"examples/{pattern}")}
    with tarfile.open(record / "sources.tar.xz", "w:xz") as archive:
        for name, path in sorted(files.items()):
            entry = tarfile.TarInfo(str(name))  # It has no owner or date, so each run is alike.
            entry.size = path.stat().st_size
            archive.addfile(entry, io.BytesIO(path.read_bytes()))


def records():
    return sorted(each.parent for each in HERE.glob("*/interface.txt"))


def main(build):
    with tempfile.TemporaryDirectory() as folder:
        prefix = install(build, folder)
        record = HERE / output_of(prefix / "bin/wick", "--version").split()[1]
        if record.exists():
            sys.exit(f"{record} exists; raise the version in wick/version.h first")
        interface = interface_of(prefix)
        record.mkdir()
        write_interface(record, interface)
        pack_sources(record, prefix)
    print(f"Recorded {record}")


if __name__ == "__main__":
    if len(sys.argv) != 2 or not Path(sys.argv[1], "cmake_install.cmake").exists():
        sys.exit(__doc__)
    main(sys.argv[1])
