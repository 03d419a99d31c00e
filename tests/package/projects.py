"""Small projects that use Wick from outside."""

import os
import subprocess
import tempfile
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


def hiding_wire_libraries(test):
    """Variables with which pkg-config finds all that it did, except libpcap and ISA-L."""
    folder = Path(test.enterContext(tempfile.TemporaryDirectory()))
    for place in reversed(run("pkg-config", "--variable=pc_path", "pkg-config").strip().split(":")):
        for file in Path(place).glob("*.pc"):
            if file.stem not in ("libpcap", "libisal") and file.exists():
                (folder / file.name).write_bytes(file.read_bytes())
    return {"PKG_CONFIG_LIBDIR": str(folder)}


class Project:
    """One program: the driver guide's example on wick::devices, or a few lines on wick::driver."""

    def __init__(self, test, getting_wick, library):
        self.folder = Path(test.enterContext(tempfile.TemporaryDirectory()))
        (self.folder / "main.cc").write_text(
            DRIVER_ONLY if library == "driver" else (EXAMPLES / "write.cc").read_text())
        (self.folder / "CMakeLists.txt").write_text("\n".join([
            "cmake_minimum_required(VERSION 3.25)", "project(user CXX)", getting_wick,
            "add_executable(program main.cc)", f"target_link_libraries(program wick::{library})"]))

    def configure(self, *options, **environment):
        return run("cmake", "-S", self.folder, "-B", self.folder / "build", "-G", "Ninja",
                   "-DCMAKE_CXX_COMPILER_LAUNCHER=ccache", *options,
                   env={**os.environ, **environment})

    def build(self):
        run("ninja", "-C", self.folder / "build", "-j", str(os.cpu_count()), "program",
            env={**os.environ, "CCACHE_BASEDIR": str(self.folder)})
        return self.folder / "build/program"
