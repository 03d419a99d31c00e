"""The bus as transactions, and the scoreboard that compares two streams of them."""

import enum
from dataclasses import dataclass

from wick._library import Error, Option, check, encoded, ffi, lib, options_text, text
from wick.handle import Handle


class Kind(enum.IntEnum):
    READ = lib.WICK_READ
    WRITE = lib.WICK_WRITE
    INTERRUPT = lib.WICK_INTERRUPT
    PACKET_OUT = lib.WICK_PACKET_OUT
    PACKET_IN = lib.WICK_PACKET_IN


class Purpose(enum.IntEnum):
    NONE = lib.WICK_FOR_NONE
    COMMAND = lib.WICK_FOR_COMMAND
    MAILBOX = lib.WICK_FOR_MAILBOX
    FIRMWARE_PAGE = lib.WICK_FOR_FIRMWARE_PAGE
    DOORBELL_RECORD = lib.WICK_FOR_DOORBELL_RECORD
    SEND_WQE = lib.WICK_FOR_SEND_WQE
    RECEIVE_WQE = lib.WICK_FOR_RECEIVE_WQE
    PAYLOAD = lib.WICK_FOR_PAYLOAD
    CQE = lib.WICK_FOR_CQE
    MINI_CQES = lib.WICK_FOR_MINI_CQES
    EQE = lib.WICK_FOR_EQE


@dataclass(frozen=True)
class Transaction:
    kind: Kind
    address: int
    data: bytes
    purpose: Purpose = Purpose.NONE
    queue: int = 0
    node: int = 0
    nanoseconds: int = 0


class Log(Handle):
    """Keeps the transactions of the devices, fabrics and adapters that it is given to."""

    def __init__(self) -> None:
        super().__init__("log", lib.wick_log_create)

    def take(self) -> list[Transaction]:
        """All since the last call."""
        each, taken = ffi.new("wick_transaction*"), []
        while check(lib.wick_log_next(self._handle, each)):
            data = bytes(ffi.buffer(each.bytes, each.size))
            taken.append(Transaction(Kind(each.kind), each.address, data, Purpose(each.purpose),
                                     each.queue, each.node, each.nanoseconds))
        return taken


class Difference(Error, AssertionError):
    def __init__(self, message: str, field: str):
        super().__init__(message)
        self.field = field


class Scoreboard(Handle):
    def __init__(self, **options: Option):
        super().__init__("scoreboard", lib.wick_scoreboard_create, options_text(options))

    def ignore(self, field: str) -> None:
        check(lib.wick_scoreboard_ignore(self._handle, encoded(field)))

    def from_model(self, *transactions: Transaction) -> None:
        for each in transactions:
            data = ffi.from_buffer("uint8_t[]", each.data)
            check(lib.wick_scoreboard_from_model(self._handle, ffi.new("wick_transaction*", {
                "kind": each.kind, "address": each.address, "bytes": data, "size": len(data),
                "purpose": each.purpose, "queue": each.queue})))

    def from_design(self, *transactions: Transaction) -> None:
        for each in transactions:
            check(lib.wick_scoreboard_from_design(
                self._handle, each.kind, each.address, ffi.from_buffer(each.data), len(each.data)))

    def compare(self) -> None:
        """Raises the first Difference in all that has come since the last call."""
        field = ffi.new("char**")
        status = lib.wick_scoreboard_compare(self._handle, field)
        if status == lib.WICK_DIFFERENT:
            raise Difference(text(lib.wick_last_error()), text(field[0]))
        check(status)
