"""Holds the includes of a source tree to cmake/parts.txt. Usage: check_layers.py [TREE]"""

import graphlib
import os
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

PARTS_FILE = "cmake/parts.txt"
NOT_PRODUCT = {"bench", "build", "docs", "tests"}
INCLUDE = re.compile(r'(?m)^\s*#\s*include\s*(?:"([^"]+)"|<(wick/[^>]+)>)')


class Layers:
    def __init__(self, tree: Path) -> None:
        self.problems: list[str] = []
        self.may_use = self.read_parts((tree / PARTS_FILE).read_text())
        self.texts = {file.relative_to(tree): file.read_text()
                      for folder in tree.iterdir() if folder.name not in NOT_PRODUCT
                      for pattern in ("*.h", "*.cc") for file in sorted(folder.rglob(pattern))}

    def read_parts(self, text: str) -> dict[str, set[str]]:
        """Gives all that each part may use. A line names only earlier ones, so none is a circle."""
        may_use: dict[str, set[str]] = {}
        for part, *named in (line.split() for line in re.findall(r"(?m)^[^#\s].*", text)):
            self.problems += [f"{PARTS_FILE}: {part} uses {other}, which is not listed before it"
                              for other in named if other not in may_use]
            may_use[part] = set(named).union(*(may_use.get(other, ()) for other in named))
        return may_use

    def root_of(self, file: Path) -> Path | None:
        """The src/ or include/ of a part that holds the file."""
        return next((folder for folder in file.parents if folder.name in ("src", "include")
                     and str(folder.parent) in self.may_use), None)

    def find(self, name: str, file: Path, root: Path) -> Path | None:
        """The header that an include means, even if its part cannot see it. None if not Wick's."""
        folders = [file.parent, root, root.parent / "src", Path()] + [
            Path(part, kind) for kind in ("include", "src") for part in self.may_use]
        found = (Path(os.path.normpath(folder / name)) for folder in folders)
        return next((header for header in found if header in self.texts), None)

    def objection(self, file: Path, root: Path, header: Path) -> str | None:
        if (other_root := self.root_of(header)) is None:
            return None  # That is reported of the header itself.
        part, other = str(root.parent), str(other_root.parent)
        if other_root.name == "src" and other_root != root:
            return f"is private to {other_root}"
        if other != part and other not in self.may_use[part]:
            return f"belongs to {other}, which {part} may not use"
        is_installed = root.name == "include" and not file.is_relative_to(root / "wick/internal")
        if is_installed and header.is_relative_to(other_root / "wick/internal"):
            return "is not installed, and this header is"
        return None

    def check(self) -> Iterator[str]:
        yield from self.problems
        folders: dict[Path, set[Path]] = defaultdict(set)
        for file, text in self.texts.items():
            if (root := self.root_of(file)) is None:
                yield f"{file}: it is in the src/ or include/ of no part in {PARTS_FILE}"
                continue
            for name in map("".join, INCLUDE.findall(text)):
                if (header := self.find(name, file, root)) is None:
                    continue
                if objection := self.objection(file, root, header):
                    yield f"{file}: {name} {objection}"
                elif self.root_of(header) == root and root.name == "src":
                    folders[file.parent] |= {header.parent} - {file.parent}
        try:
            graphlib.TopologicalSorter(folders).prepare()
        except graphlib.CycleError as error:
            yield "these folders include each other: " + " > ".join(map(str, error.args[1][::-1]))


if __name__ == "__main__":
    tree = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).resolve().parents[1]
    sys.exit("\n".join(Layers(tree).check()) or None)
