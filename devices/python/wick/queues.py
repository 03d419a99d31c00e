"""Protection domains, regions, CQs and QPs."""

import enum
import mmap
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from wick._library import (BadArgument, Error, Option, TimedOut, check, ffi, lib, nanoseconds,
                           options_text, text)
from wick.handle import Handle, handle_of

if TYPE_CHECKING:
    from wick.device import Device


class Access(enum.IntFlag):
    READ_ONLY = 0
    LOCAL_WRITE = lib.WICK_LOCAL_WRITE
    REMOTE_WRITE = lib.WICK_REMOTE_WRITE
    REMOTE_READ = lib.WICK_REMOTE_READ
    REMOTE_ATOMIC = lib.WICK_REMOTE_ATOMIC
    ALL = lib.WICK_ALL_ACCESS
    ON_DEMAND = lib.WICK_ON_DEMAND


class Operation(enum.IntEnum):
    SEND = lib.WICK_OP_SEND
    WRITE = lib.WICK_OP_WRITE
    READ = lib.WICK_OP_READ
    COMPARE_SWAP = lib.WICK_OP_COMPARE_SWAP
    FETCH_ADD = lib.WICK_OP_FETCH_ADD
    RECEIVE = lib.WICK_OP_RECEIVE
    WRITE_RECEIVED = lib.WICK_OP_WRITE_RECEIVED


class Remote(NamedTuple):
    address: int
    rkey: int


@dataclass(frozen=True)
class Completion:
    id: int
    operation: Operation
    length: int
    immediate: int | None
    qpn: int
    source_qpn: int
    timestamp: int
    syndrome: int
    vendor_syndrome: int


class WorkFailed(Error):
    """A completion has an error."""

    def __init__(self, message: str, completion: Completion):
        super().__init__(message)
        self.completion = completion


class Mr(Handle):
    memory: memoryview

    def remote(self, offset: int = 0) -> Remote:
        return Remote(self._number("address") + offset, self._number("rkey"))


class Cq(Handle):
    def poll(self) -> Completion | None:
        """The next completion, if there is one. One that has failed is raised as WorkFailed."""
        found = ffi.new("wick_completion*")
        return self._taken(found) if check(lib.wick_cq_poll(self._handle, found)) else None

    def wait(self, timeout: float = 60) -> Completion:
        """As poll. The time is the device's own, which on an emulator is virtual."""
        found, left = ffi.new("wick_completion*"), nanoseconds(timeout)
        while True:
            step = min(left, 200_000_000)  # Python sees Ctrl-C only between calls.
            left -= step
            try:
                check(lib.wick_cq_wait(self._handle, step, found))
                return self._taken(found)
            except TimedOut:
                if left == 0:
                    raise TimedOut(f"no completion came within {timeout} s") from None

    @staticmethod
    def _taken(found: Any) -> Completion:
        immediate = found.immediate if found.flags & lib.WICK_IMMEDIATE else None
        completion = Completion(
            found.id, Operation(found.operation), found.length, immediate, found.qpn,
            found.source_qpn, found.timestamp, found.syndrome, found.vendor_syndrome)
        if found.syndrome != 0:
            raise WorkFailed(text(lib.wick_last_error()), completion)
        return completion


class Qp(Handle):
    """Each post takes a region and a length. `how` may have `offset`, `id`, `immediate`, `inline`,
    `signaled`, `fenced` and `solicited`."""

    def address(self) -> bytes:
        address = ffi.new("wick_qp_address*")
        check(lib.wick_qp_get_address(self._handle, address))
        return bytes(ffi.buffer(address))

    def connect(self, peer: bytes, **options: Option) -> None:
        if len(peer) != ffi.sizeof("wick_qp_address"):
            raise BadArgument(f"a QP's address does not have {len(peer)} bytes")
        address = ffi.from_buffer("wick_qp_address*", peer)
        check(lib.wick_qp_connect(self._handle, address, options_text(options)))

    def send(self, mr: Mr | None, length: int, **how: Any) -> None:
        self._post(Operation.SEND, mr, length, **how)

    def receive(self, mr: Mr | None, length: int, offset: int = 0, id: int = 0) -> None:
        self._post(Operation.RECEIVE, mr, length, offset=offset, id=id)

    def write(self, mr: Mr | None, length: int, to: Remote, **how: Any) -> None:
        self._post(Operation.WRITE, mr, length, to, **how)

    def read(self, mr: Mr, length: int, source: Remote, **how: Any) -> None:
        self._post(Operation.READ, mr, length, source, **how)

    def fetch_add(self, mr: Mr, target: Remote, addend: int, **how: Any) -> None:
        self._post(Operation.FETCH_ADD, mr, 8, target, (addend, 0), **how)

    def compare_swap(self, mr: Mr, target: Remote, expected: int, desired: int, **how: Any) -> None:
        self._post(Operation.COMPARE_SWAP, mr, 8, target, (desired, expected), **how)

    def fail(self) -> None:
        check(lib.wick_qp_fail(self._handle))

    def reset(self) -> None:
        check(lib.wick_qp_reset(self._handle))

    def _post(self, operation: Operation, mr: Mr | None, length: int, remote: Remote = Remote(0, 0),
              operands: tuple[int, int] = (0, 0), /, *, offset: int = 0, id: int = 0,
              immediate: int | None = None, inline: bool = False, signaled: bool = True,
              fenced: bool = False, solicited: bool = False) -> None:
        flags = {lib.WICK_IMMEDIATE: immediate is not None, lib.WICK_INLINE_DATA: inline,
                 lib.WICK_UNSIGNALED: not signaled, lib.WICK_FENCED: fenced,
                 lib.WICK_SOLICITED: solicited}
        check(lib.wick_qp_post(self._handle, ffi.new("wick_request*", {
            "id": id, "mr": handle_of(mr), "offset": offset, "length": length,
            "operation": operation, "flags": sum(flag for flag, is_on in flags.items() if is_on),
            "remote_address": remote.address, "rkey": remote.rkey, "immediate": immediate or 0,
            "operand": operands[0], "compare": operands[1]})))


class Pd(Handle):
    def register(self, memory: int | bytearray | memoryview | mmap.mmap,
                 access: Access = Access.ALL) -> Mr:
        """Takes any writable buffer, or the size of a new one."""
        view = memoryview(bytearray(memory) if isinstance(memory, int) else memory).cast("B")
        # Only the view is kept. Before 3.13, Python crashes on collecting one that cffi holds.
        with ffi.from_buffer(view, require_writable=True) as held:
            address = ffi.cast("void*", held)
        mr = Mr("mr", lib.wick_mr_register, self._handle, address, len(view), access,
                parents=(self,), keeps=view)
        mr.memory = view[:]
        return mr

    def create_qp(self, cq: Cq, receive_cq: Cq | None = None, **options: Option) -> Qp:
        cqs = (cq, receive_cq or cq)
        return Qp("qp", lib.wick_qp_create, self._handle, *map(handle_of, cqs),
                  options_text(options), parents=(self, *cqs))


@dataclass(frozen=True)
class Endpoint:
    """A QP with a CQ and a region of its own."""

    device: "Device"
    mr: Mr
    cq: Cq
    qp: Qp

    def connect(self, peer: "Endpoint", **options: Option) -> None:
        """Connects both QPs."""
        addresses = peer.qp.address(), self.qp.address()
        self.qp.connect(addresses[0], **options)
        if peer is not self:
            peer.qp.connect(addresses[1], **options)
