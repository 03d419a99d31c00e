"""Commands and registers of your own, and your own versions of the model's."""

import sys
import traceback
from collections.abc import Callable
from typing import Any, NamedTuple

from wick._library import BadArgument, Refused, check, encoded, ffi, in_callback, lib
from wick.fields import Fields, find_layout, layout_following
from wick.handle import Handle

_INTERNAL_ERROR = 1


class Wide(NamedTuple):
    """A field of whole bytes. One of up to 8 is a number, and a longer one is bytes."""

    offset: int
    size: int


class Layout:
    """`Layout(0x10, count=0x08, on=(0x0c, 31), colour=(0x0c, 7, 0))`: the size in bytes, and for
    each field the offset of its big-endian dword, with one bit of that or a range of them."""

    def __init__(self, size: int, /, **fields: int | tuple[int, int] | tuple[int, int, int] | Wide):
        self.size = size
        self._names = [ffi.new("char[]", encoded(name)) for name in fields]
        self._fields = ffi.new("wick_field[]", [
            (kept, *self._bits(name, place))
            for kept, (name, place) in zip(self._names, fields.items())])

    @staticmethod
    def _bits(name: str, place: int | tuple[int, ...]) -> tuple[int, int]:
        if isinstance(place, Wide):
            return place.offset * 8, place.size * 8
        offset, *bits = (place, 31, 0) if isinstance(place, int) else place
        if offset < 0 or offset % 4 or len(bits) not in (1, 2) or not 0 <= bits[-1] <= bits[0] < 32:
            raise BadArgument(f"{name} must be at a dword's offset, with bits from 31 down to 0")
        return offset * 8 + 31 - bits[0], bits[0] - bits[-1] + 1

    def _arguments(self) -> tuple[int, Any, int]:
        return self.size, self._fields, len(self._names)


class Call:
    """What a handler gets. A register's `reply` starts out as its `input`, and a command's zero."""

    def __init__(self, name: str, handle: Any, input: Any, reply: Any):
        self._handle, self._input, self._reply = handle, input, reply
        is_register = find_layout(name).kind == lib.WICK_REGISTER
        self.input = Fields(name, bytes(input))
        self.reply = Fields(name if is_register else name + ".reply", bytes(reply))
        if not is_register and (following := layout_following(bytes(input))):
            self.input._follow_with(following)
            self.reply._follow_with(following)
        value = ffi.new("uint64_t*")
        check(lib.wick_query(handle, b"node", value))
        self.node: int = value[0]
        check(lib.wick_query(handle, b"is_write", value))
        self.is_write = bool(value[0])

    def run_model(self) -> None:
        """Lets the model serve the input as it is now. Its refusal is raised as Refused."""
        check(lib.wick_query(self._handle, b"node", ffi.new("uint64_t*")))  # It may have ended.
        self._input[:] = bytes(self.input)
        check(lib.wick_call_run_model(self._handle))
        self.reply._data[:] = bytes(self._reply)


Handler = Callable[[Call], object]
# An adapter may outlive its extension's object, and call these until it is gone.
_callbacks: list[object] = []


class Extension(Handle):
    """Its three decorators each take a handler, which fills in `call.reply` or raises Refused."""

    def __init__(self) -> None:
        super().__init__("extension", lib.wick_extension_create)
        self._is_served = False

    def command(self, name: str, opcode: int, input: Layout = Layout(0x10),
                reply: Layout = Layout(0x10)) -> Callable[[Handler], Handler]:
        check(lib.wick_declare_command(
            encoded(name), opcode, *input._arguments(), *reply._arguments()))
        return self.override(name)

    def register(self, name: str, id: int, layout: Layout) -> Callable[[Handler], Handler]:
        check(lib.wick_declare_register(encoded(name), id, *layout._arguments()))
        return self.override(name)

    def override(self, name: str) -> Callable[[Handler], Handler]:
        def add(handler: Handler) -> Handler:
            def on_call(_: Any, call: Any, input: Any, input_size: int, reply: Any,
                        reply_size: int) -> None:
                self._run(name, handler, call, ffi.buffer(input, input_size),
                          ffi.buffer(reply, reply_size))
            callback = ffi.callback("wick_handler", on_call)
            _callbacks.append(callback)
            check(lib.wick_extension_handle(self._handle, encoded(name), callback, ffi.NULL))
            return handler
        return add

    def serve(self) -> None:
        """In a program that `wick --extension` has started: answers until that ends."""
        self._is_served = True
        sys.stdout = sys.stderr  # It is not buffered, so nothing is lost when the program is ended.
        check(lib.wick_extension_serve(self._handle))

    def _run(self, name: str, handler: Handler, handle: Any, input: Any, reply: Any) -> None:
        def refuse(status: int, syndrome: int, rule: str) -> None:
            check(lib.wick_call_refuse(handle, status, syndrome, rule.encode(errors="replace")))

        def on_exception(raised: BaseException) -> None:
            if self._is_served:
                traceback.print_exception(raised)
            refuse(_INTERNAL_ERROR, 0, f"its handler raised {raised!r}")

        with in_callback(on_exception):
            call = Call(name, handle, input, reply)
            try:
                handler(call)
            except Refused as refusal:
                refuse(refusal.status or _INTERNAL_ERROR, refusal.syndrome, refusal.rule)
            else:
                reply[:] = bytes(call.reply)
                refuse(0, 0, "")
