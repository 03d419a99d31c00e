"""What all of Wick's objects share: a handle, facts by name, and the model's reports."""

import itertools
import weakref
from dataclasses import dataclass
from typing import Any, Self

from wick._library import BadArgument, check, close_soon, encoded, ffi, lib, text


@dataclass(frozen=True)
class Report:
    kind: str  # "refused_command", "failed_work", "violation" or "leak".
    text: str


class Handle:
    """It stays open until it is closed or collected. Its facts are its attributes."""

    def __init__(self, kind: str, create: Any, *arguments: object,
                 parents: tuple["Handle", ...] = (), keeps: object = None):
        made = ffi.new(f"wick_{kind}**")
        status = create(*arguments, made)
        if status != lib.WICK_OK:
            check(status)
        self._handle = made[0]
        self._children: weakref.WeakSet[Handle] = weakref.WeakSet()
        # An object keeps what it was made from, so closing the oldest can reach all the others.
        self._finalizer = weakref.finalize(self, close_soon, self._handle, (parents, keeps))
        check(status)  # A callback may have raised an exception all the same.
        for parent in parents:
            parent._children.add(self)

    def close(self) -> None:
        """Also closes all that was made from it."""
        for child in list(self._children):
            child.close()
        self._finalizer()
        check(lib.WICK_OK)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def facts(self) -> dict[str, int | str]:
        name, is_text = ffi.new("char**"), ffi.new("int*")
        found: dict[str, int | str] = {}
        for index in itertools.count():
            if not check(lib.wick_fact_name(self._handle, index, name, is_text)):
                break
            key = text(name[0])
            found[key] = self._text(key) if is_text[0] else self._number(key)
        return found

    def _number(self, name: str) -> int:
        value = ffi.new("uint64_t*")
        check(lib.wick_query(self._handle, encoded(name), value))
        return int(value[0])

    def _text(self, name: str) -> str:
        value = ffi.new("char**")
        check(lib.wick_query_text(self._handle, encoded(name), value))
        return text(value[0])

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        try:
            return self._number(name)
        except BadArgument:
            try:
                return self._text(name)
            except BadArgument as error:
                raise AttributeError(str(error)) from None

    def take_reports(self) -> list[Report]:
        """What the model has had to explain since the last call, on its device or fabric."""
        kind, line = ffi.new("char**"), ffi.new("char**")
        reports = []
        while check(lib.wick_next_report(self._handle, kind, line)):
            reports.append(Report(text(kind[0]), text(line[0])))
        return reports


def handle_of(optional: Handle | None) -> Any:
    return ffi.NULL if optional is None else optional._handle
