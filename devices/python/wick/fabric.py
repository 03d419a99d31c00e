"""Test fabrics: the real driver on emulated adapters, in virtual time."""

from wick._library import Option, check, encoded, lib, nanoseconds, options_text
from wick.device import Device
from wick.extension import Extension
from wick.handle import Handle, handle_of
from wick.queues import Endpoint
from wick.transactions import Log


class Fault(Handle):
    """Check its `times_fired`, since a fault that matches nothing tests nothing."""


class Fabric(Handle):
    def __init__(self, *, extension: Extension | None = None, log: Log | None = None,
                 **options: Option):
        super().__init__("fabric", lib.wick_fabric_create, options_text(options),
                         handle_of(extension), handle_of(log))

    def add_device(self, **options: Option) -> Device:
        """Boots the next node, and waits for its port."""
        return Device("device", lib.wick_fabric_add_device, self._handle, options_text(options),
                      parents=(self,))

    def open_second_port(self, node: int, **options: Option) -> Device:
        return Device("device", lib.wick_fabric_open_second_port, self._handle, node,
                      options_text(options), parents=(self,))

    def connected_pair(self, size: int = 1 << 20, **options: Option) -> tuple[Endpoint, Endpoint]:
        """Two endpoints on two new nodes. The options are their QPs'."""
        first, second = (self.add_device().create_endpoint(size, **options) for _ in range(2))
        first.connect(second)
        return first, second

    def inject(self, spec: str) -> Fault:
        """Takes what --fault takes."""
        return Fault("fault", lib.wick_fabric_inject, self._handle, encoded(spec), parents=(self,))

    def clear_faults(self) -> None:
        check(lib.wick_fabric_clear_faults(self._handle))

    def run_for(self, seconds: float) -> None:
        check(lib.wick_fabric_run_for(self._handle, nanoseconds(seconds)))

    def run_until_idle(self, limit: float = 60) -> None:
        check(lib.wick_fabric_run_until_idle(self._handle, nanoseconds(limit)))
