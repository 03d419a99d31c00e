"""Reads traces. One is complete once the device or fabric that writes it is closed."""

import enum
import os
from collections.abc import Iterator
from dataclasses import dataclass

from wick._library import BadArgument, check, encoded, ffi, lib, text
from wick.fields import Fields, layout_following
from wick.handle import Handle

RecordKind = enum.IntEnum(
    "RecordKind", "SETTINGS START COMMAND EVENT DOORBELL SEND RECEIVE COMPLETION TABLE PAYLOAD")
_LAYOUTS = {RecordKind.EVENT: "Eqe", RecordKind.SEND: "ControlSegment",
            RecordKind.RECEIVE: "DataSegment", RecordKind.COMPLETION: "Cqe"}


@dataclass(frozen=True)
class Record:
    kind: RecordKind
    node: int
    queue: int
    index: int
    nanoseconds: int
    body: bytes

    @property
    def name(self) -> str:
        """Of a command, or else of the layout that the body starts with. It may be empty."""
        if self.kind != RecordKind.COMMAND:
            return _LAYOUTS.get(self.kind, "")
        name = ffi.new("char**")
        is_known = check(lib.wick_command_name(self.body, self.queue, name))
        return text(name[0]) if is_known else ""

    @property
    def fields(self) -> Fields:
        return self._view(self.name, self.body[:self.queue if self._is_command() else None])

    @property
    def reply(self) -> Fields:
        if not self._is_command():
            raise BadArgument("only a command has a reply")
        return self._view(self.name + ".reply", self.body[self.queue:])

    def _is_command(self) -> bool:
        return self.kind == RecordKind.COMMAND

    def _view(self, layout: str, data: bytes) -> Fields:
        fields = Fields(layout, data)
        if self._is_command() and (following := layout_following(self.body[:self.queue])):
            fields._follow_with(following)
        return fields


class Trace(Handle):
    """Its settings are its facts. Iterating gives each record once."""

    def __init__(self, path: str | os.PathLike[str]):
        super().__init__("trace", lib.wick_trace_open, encoded(path))

    def __iter__(self) -> Iterator[Record]:
        each = ffi.new("wick_record*")
        while check(lib.wick_trace_next(self._handle, each)):
            yield Record(RecordKind(each.kind), each.node, each.queue, each.index, each.nanoseconds,
                         bytes(ffi.buffer(each.body, each.size)))
