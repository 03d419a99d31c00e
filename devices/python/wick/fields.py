"""Bytes whose fields are attributes."""

import itertools
from collections.abc import Mapping
from typing import Any, NamedTuple

from wick._library import BadArgument, check, encoded, ffi, lib, text

Value = int | bytes | Mapping[str, "Value"]


class Found(NamedTuple):
    kind: int
    number: int
    size: int


def find_layout(name: str) -> Found:
    kind, number, size = ffi.new("uint32_t*"), ffi.new("uint32_t*"), ffi.new("size_t*")
    check(lib.wick_layout_find(encoded(name), kind, number, size))
    return Found(kind[0], number[0], size[0])


def layout_following(command: bytes) -> str | None:
    name = ffi.new("char**")
    return text(name[0]) if check(lib.wick_layout_following(command, len(command), name)) else None


def _paths_of(layout: str) -> list[str]:
    field = ffi.new("wick_field*")
    has_field = (check(lib.wick_layout_field(encoded(layout), index, field))
                 for index in itertools.count())
    return [text(field.name) for _ in itertools.takewhile(bool, has_field)]


class Fields:
    """`Fields("Cqe", data).byte_cnt`. A field is named by its path, as in `reply.qpc.mtu` and
    `reply["qpc.mtu"]`, or by an end of it. One of over 64 bits is bytes. `bytes()` gives it all,
    and `dict()` each field."""

    _parts: list[tuple[str, int]]  # Each layout, and the offset at which it starts.
    _data: bytearray
    _prefix: str

    def __init__(self, layout: str, data: bytes | None = None, /, **fields: Value):
        own = bytearray(find_layout(layout).size if data is None else data)
        if data is None:
            check(lib.wick_layout_start(encoded(layout), ffi.from_buffer(own), len(own)))
        vars(self).update(_parts=[(layout, 0)], _data=own, _prefix="")
        for name, value in fields.items():
            self[name] = value

    def _follow_with(self, layout: str) -> None:
        """Names the fields of what follows the fixed part too."""
        self._parts.append((layout, find_layout(self._parts[0][0]).size))

    def _find(self, name: str) -> tuple[bytes, bytes, memoryview, Any]:
        errors = []
        for layout, start in self._parts:
            names, field = (encoded(layout), encoded(self._prefix + name)), ffi.new("wick_field*")
            try:
                check(lib.wick_field_find(*names, field))
                return *names, memoryview(self._data)[start:], field
            except BadArgument as error:
                errors.append(str(error))
        raise KeyError(". ".join(errors))

    def __getitem__(self, name: str) -> Any:
        if any(path.startswith(name + ".") for path in self.keys()):
            group = object.__new__(Fields)
            vars(group).update(vars(self), _prefix=f"{self._prefix}{name}.")
            return group
        layout, path, data, field = self._find(name)
        if field.width > 64:
            return bytes(data[field.first_bit // 8:][:field.width // 8])
        value = ffi.new("uint64_t*")
        check(lib.wick_field_get(layout, path, ffi.from_buffer(data), len(data), value))
        return value[0]

    def __setitem__(self, name: str, value: Value) -> None:
        if isinstance(value, Mapping):
            for inner, each in value.items():
                self[f"{name}.{inner}"] = each
            return
        layout, path, data, field = self._find(name)
        if field.width > 64:
            if isinstance(value, int) or len(value) > field.width // 8:
                raise BadArgument(f"{name} takes up to {field.width // 8} bytes, not {value!r}")
            data[field.first_bit // 8:][:field.width // 8] = value.ljust(field.width // 8, b"\0")
            return
        number = int.from_bytes(value) if isinstance(value, bytes) else value
        if not isinstance(number, int) or not 0 <= number < 1 << 64:
            raise BadArgument(f"{name} takes a number of {field.width} bits, not {value!r}")
        check(lib.wick_field_set(layout, path, ffi.from_buffer(data), len(data), number))

    def __getattr__(self, name: str) -> Any:
        try:
            if name.startswith("_"):
                raise KeyError(name)
            return self[name]
        except KeyError as error:
            raise AttributeError(error.args[0]) from None

    def __setattr__(self, name: str, value: Value) -> None:
        try:
            self[name] = value
        except KeyError as error:
            raise AttributeError(error.args[0]) from None

    def keys(self) -> list[str]:
        return [path.removeprefix(self._prefix) for layout, _ in self._parts
                for path in _paths_of(layout) if path.startswith(self._prefix)]

    def __dir__(self) -> list[str]:
        return sorted({path.partition(".")[0] for path in self.keys()})

    def __bytes__(self) -> bytes:
        return bytes(self._data)

    def __repr__(self) -> str:
        words, described = [], ffi.new("char**")
        for layout, start in self._parts:
            data = bytes(self._data[start:])
            check(lib.wick_layout_describe(encoded(layout), data, len(data), described))
            words.append(layout + text(described[0]))
        return " ".join(words)
