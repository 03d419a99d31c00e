"""One adapter with no driver, whose bus and cable are the program's."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from wick._library import (BadArgument, Option, check, ffi, in_callback, lib, nanoseconds,
                           options_text)
from wick.extension import Extension
from wick.handle import Handle, handle_of
from wick.transactions import Log


@dataclass(frozen=True)
class Bus:
    """Without the first two, the adapter has a memory of its own."""

    dma_read: Callable[[int, int], bytes | None] | None = None  # None is a DMA fault.
    dma_write: Callable[[int, bytes], object] | None = None
    interrupt: Callable[[int, int], object] | None = None
    packet: Callable[[bytes], object] | None = None


def _callbacks_of(bus: Bus) -> dict[str, Any]:
    def dma_read(_: Any, address: int, to: Any, size: int) -> int:
        with in_callback():
            data = bus.dma_read(address, size) if bus.dma_read else None
            if data is not None:
                if len(data) != size:
                    raise BadArgument(f"dma_read gave {len(data)} bytes, not {size}")
                ffi.memmove(to, data, size)
                return 0
        return 1

    def dma_write(_: Any, address: int, data: Any, size: int) -> None:
        with in_callback():
            if bus.dma_write:
                bus.dma_write(address, bytes(ffi.buffer(data, size)))

    def interrupt(_: Any, address: int, data: int) -> None:
        with in_callback():
            if bus.interrupt:
                bus.interrupt(address, data)

    def packet(_: Any, frame: Any, size: int) -> None:
        with in_callback():
            if bus.packet:
                bus.packet(bytes(ffi.buffer(frame, size)))

    types = dict(ffi.typeof("wick_bus").fields)
    return {each.__name__: ffi.callback(types[each.__name__].type, each)
            for each in (dma_read, dma_write, interrupt, packet) if getattr(bus, each.__name__)}


class Adapter(Handle):
    def __init__(self, bus: Bus = Bus(), *, extension: Extension | None = None,
                 log: Log | None = None, **options: Option):
        callbacks = _callbacks_of(bus)
        super().__init__("adapter", lib.wick_adapter_create, options_text(options),
                         ffi.new("wick_bus*", callbacks), handle_of(extension), handle_of(log),
                         keeps=callbacks)

    def read_config(self, offset: int, size: int = 4) -> int:
        value = ffi.new("uint32_t*")
        check(lib.wick_adapter_config_read(self._handle, offset, size, value))
        return int(value[0])

    def write_config(self, offset: int, value: int, size: int = 4) -> None:
        check(lib.wick_adapter_config_write(self._handle, offset, size, value))

    def read_bar(self, offset: int, size: int = 4) -> bytes:
        return self._read(lib.wick_adapter_bar_read, offset, size)

    def write_bar(self, offset: int, data: bytes) -> None:
        check(lib.wick_adapter_bar_write(self._handle, offset, ffi.from_buffer(data), len(data)))

    def read_memory(self, address: int, size: int) -> bytes:
        return self._read(lib.wick_adapter_memory_read, address, size)

    def write_memory(self, address: int, data: bytes) -> None:
        check(lib.wick_adapter_memory_write(
            self._handle, address, ffi.from_buffer(data), len(data)))

    def receive(self, frame: bytes) -> None:
        check(lib.wick_adapter_receive(self._handle, ffi.from_buffer(frame), len(frame)))

    def run_for(self, seconds: float) -> None:
        check(lib.wick_adapter_run_for(self._handle, nanoseconds(seconds)))

    def reset(self) -> None:
        check(lib.wick_adapter_reset(self._handle))

    def _read(self, function: Any, place: int, size: int) -> bytes:
        data = ffi.new("uint8_t[]", size)
        check(function(self._handle, place, data, size))
        return bytes(ffi.buffer(data))
