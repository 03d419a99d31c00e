"""Open devices, and their commands and registers by name."""

from wick._library import (BadArgument, Option, check, encoded, ffi, lib, nanoseconds,
                           options_text)
from wick.extension import Extension
from wick.fields import Fields, Value, find_layout, layout_following
from wick.handle import Handle, handle_of
from wick.queues import Cq, Endpoint, Pd
from wick.transactions import Log

_CAPABILITY_PAGE_BYTES = 4096


def _set_all(target: Fields, fields: dict[str, Value]) -> None:
    for name, value in fields.items():
        try:
            target[name] = value
        except KeyError as error:
            raise BadArgument(error.args[0]) from None


def _find_as(name: str, kind: int, noun: str) -> int:
    found = find_layout(name)
    if found.kind != kind:
        raise BadArgument(f"{name} is not a {noun}")
    return found.number


class Device(Handle):
    def command(self, name: str, tail: bytes = b"", reply_tail: int | None = None, /,
                **fields: Value) -> Fields:
        """Sends a command, and gives its reply. `tail` follows its fixed part, and `reply_tail` is
        the room after the reply's. A capability page or a register that follows is named too."""
        _find_as(name, lib.WICK_COMMAND_INPUT, "command")
        command = Fields(name)
        _set_all(command, fields)
        sent = bytes(command) + tail
        following = layout_following(sent)
        if reply_tail is None:
            is_query = name.upper() == "QUERY_HCA_CAP"
            reply_tail = _CAPABILITY_PAGE_BYTES if is_query else len(tail) if following else 0
        answer = self.execute(sent, find_layout(name + ".reply").size + reply_tail)
        reply = Fields(name + ".reply", answer)
        if following is not None and reply_tail != 0:
            reply._follow_with(following)
        return reply

    def execute(self, command: bytes, reply_size: int) -> bytes:
        reply = ffi.new("uint8_t[]", reply_size)
        check(lib.wick_device_execute(
            self._handle, ffi.from_buffer(command), len(command), reply, reply_size))
        return bytes(ffi.buffer(reply))

    def register(self, name: str, /, **fields: Value) -> Fields:
        """Reads a register. The fields select what is read, and local_port is 1 unless given."""
        return self._access(name, False, fields)

    def write_register(self, name: str, /, **fields: Value) -> Fields:
        """Writes a whole register, with zero in the fields that are not given."""
        return self._access(name, True, fields)

    def _access(self, name: str, is_write: bool, fields: dict[str, Value]) -> Fields:
        number = _find_as(name, lib.WICK_REGISTER, "register")
        contents = Fields(name)
        port: dict[str, Value] = {"local_port": 1} if "local_port" in contents.keys() else {}
        _set_all(contents, {**port, **fields})
        data = bytearray(bytes(contents))
        check(lib.wick_device_access_register(
            self._handle, number, is_write, ffi.from_buffer(data), len(data)))
        return Fields(name, bytes(data))

    def wait_for_port(self, timeout: float = 20) -> None:
        check(lib.wick_device_wait_for_port(self._handle, nanoseconds(timeout)))

    def progress(self) -> None:
        """Serves events and page faults, and raises an error if the device has failed."""
        check(lib.wick_device_progress(self._handle))

    def create_pd(self) -> Pd:
        return Pd("pd", lib.wick_pd_create, self._handle, parents=(self,))

    def create_cq(self, **options: Option) -> Cq:
        return Cq("cq", lib.wick_cq_create, self._handle, options_text(options), parents=(self,))

    def create_endpoint(self, size: int = 1 << 20, **qp_options: Option) -> Endpoint:
        pd, cq = self.create_pd(), self.create_cq()
        return Endpoint(self, pd.register(size), cq, pd.create_qp(cq, cq, **qp_options))


def open(name: str | None = None, *, extension: Extension | None = None, log: Log | None = None,
         **options: Option) -> Device:
    """Opens a device by a name that --device takes. The default is $WICK_DEVICE, or else "emu"."""
    return Device("device", lib.wick_device_open, ffi.NULL if name is None else encoded(name),
                  options_text(options), handle_of(extension), handle_of(log))
