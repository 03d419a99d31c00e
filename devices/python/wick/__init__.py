"""Wick's driver and emulator, above the C interface. docs/reference-model.md is the guide."""

from wick._library import (BadArgument, CallbackError, ClosedError, Error, QueueFull, Refused,
                           TimedOut, version)
from wick.adapter import Adapter, Bus
from wick.device import Device, open
from wick.extension import Call, Extension, Layout, Wide
from wick.fabric import Fabric, Fault
from wick.fields import Fields
from wick.handle import Handle, Report
from wick.queues import (Access, Completion, Cq, Endpoint, Mr, Operation, Pd, Qp, Remote,
                         WorkFailed)
from wick.trace import Record, RecordKind, Trace
from wick.transactions import Difference, Kind, Log, Purpose, Scoreboard, Transaction

__version__ = version()
__all__ = [
    "Access", "Adapter", "BadArgument", "Bus", "Call", "CallbackError", "ClosedError", "Completion",
    "Cq",
    "Device", "Difference", "Endpoint", "Error", "Extension", "Fabric", "Fault", "Fields", "Handle",
    "Kind", "Layout", "Log", "Mr", "Operation", "Pd", "Purpose", "Qp", "QueueFull", "Record",
    "RecordKind", "Refused", "Remote", "Report", "Scoreboard", "TimedOut", "Trace", "Transaction",
    "Wide", "WorkFailed", "open"]
