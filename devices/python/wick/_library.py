"""Loads libwick.so, and turns its statuses, and exceptions in callbacks, into exceptions."""

import contextlib
import os
import re
import threading
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import cffi

_HERE = Path(__file__).parent
ffi: Any = cffi.FFI()
ffi.cdef(re.sub(r"(?ms)^#ifdef __cplusplus.*?^#endif|^#[^\n]*", "", (_HERE / "c.h").read_text()))
lib: Any = ffi.dlopen(str(_HERE / (_HERE / "library.txt").read_text()))

Option = str | int | bool | os.PathLike[str] | None


class Error(Exception):
    """Any failure that Wick reports."""


class ClosedError(Error):
    """An object was used after it had been closed."""


class BadArgument(Error, ValueError):
    pass


class TimedOut(Error, TimeoutError):
    pass


class QueueFull(Error):
    pass


class CallbackError(Error):
    """One of the program's own callbacks has raised its __cause__."""


class Refused(Error):
    """The firmware has refused a command. A handler raises it to refuse one itself."""

    def __init__(self, rule: str = "", status: int = 3, syndrome: int = 0, message: str = ""):
        super().__init__(message or rule)
        self.rule, self.status, self.syndrome = rule, status, syndrome


class _ThreadState(threading.local):
    callback_depth = 0
    raised: BaseException | None = None


_state = _ThreadState()
# What the garbage collector has found in the middle of a callback, where nothing can be closed.
_closings: deque[tuple[Any, object]] = deque()


def text(pointer: Any) -> str:
    return os.fsdecode(ffi.string(pointer))


def encoded(word: str | os.PathLike[str]) -> bytes:
    result = os.fsencode(word)
    if b"\0" in result:
        raise BadArgument(f"{word!r} holds a NUL")
    return result


def version() -> str:
    return text(lib.wick_version())


def nanoseconds(seconds: float) -> int:
    if not seconds >= 0:
        raise BadArgument(f"a time cannot be {seconds} seconds")
    return round(min(seconds * 1e9, 2.0**63))


def options_text(options: dict[str, Option]) -> bytes:
    values = {name: os.fspath(value) if isinstance(value, os.PathLike) else str(value)
              for name, value in options.items() if value is not None}
    return encoded(",".join(
        name + "=" + re.sub(r"[,\\]", r"\\\g<0>", value) for name, value in values.items()))


def _error_for(status: int) -> Error:
    message = text(lib.wick_last_error())
    if status == lib.WICK_REFUSED:
        code, syndrome, rule = ffi.new("uint32_t*"), ffi.new("uint32_t*"), ffi.new("char**")
        lib.wick_last_refusal(code, syndrome, rule)
        return Refused(text(rule[0]), code[0], syndrome[0], message)
    kinds: dict[int, type[Error]] = {
        lib.WICK_BAD_HANDLE: ClosedError, lib.WICK_BAD_ARGUMENT: BadArgument,
        lib.WICK_TIMED_OUT: TimedOut, lib.WICK_FULL: QueueFull}
    return kinds.get(status, Error)(message)


def check(status: int) -> bool:
    """Raises what has gone wrong in a call of the library. False if it had nothing to give."""
    error = None if status in (lib.WICK_OK, lib.WICK_EMPTY) else _error_for(status)
    if _state.callback_depth == 0:
        raised, _state.raised = _state.raised, None
        _close_pending()
        if isinstance(raised, Exception):
            raise CallbackError(f"a callback raised {raised!r}") from raised
        if raised is not None:
            raise raised
    if error is not None:
        raise error
    return bool(status == lib.WICK_OK)


def _close_pending() -> None:
    with contextlib.suppress(IndexError):  # It is empty, perhaps by another thread's doing.
        while True:
            closing = _closings.popleft()
            lib.wick_close(closing[0])


def close_soon(handle: Any, kept_until_then: object) -> None:
    _closings.append((handle, kept_until_then))
    if _state.callback_depth == 0:
        _close_pending()


@contextlib.contextmanager
def in_callback(on_exception: Callable[[BaseException], object] = repr) -> Iterator[None]:
    """No exception can cross the library, so the first is kept until the outer call returns."""
    _state.callback_depth += 1
    try:
        yield
    except BaseException as raised:
        _state.raised = _state.raised or raised
        on_exception(raised)
    finally:
        _state.callback_depth -= 1
