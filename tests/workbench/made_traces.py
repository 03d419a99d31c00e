"""Writes traces record by record, from the documented format, for runs that are hard to stage."""

import struct

from wick_testing.workbench import SAMPLES

SAMPLE = SAMPLES / "version-1.trace"
START, COMMAND, EVENT, DOORBELL, SEND, RECEIVE, COMPLETION = range(2, 9)
RC, UD, SHARED, ETHERNET = 0, 2, 0x40, 0x80
WRITE, PLAIN_SEND = 0x08, 0x0a
CREATE_QP, RST2INIT, INIT2RTR, RTR2RTS = 0x500, 0x502, 0x503, 0x504
TO_ERROR, TO_RESET, CREATE_SQ = 0x507, 0x50a, 0x904


class MadeTrace:
    """Each record is of the current `node` and `process`, at the current `nanos`."""

    def __init__(self):
        self.node, self.process, self.nanos = 1, 0, 0
        self.data = b"\x89Wick trace\n" + struct.pack("<I", 1)
        self.add(1, b"device=emu\0")

    def add(self, kind, body=b"", queue=0, index=0, flags=0):
        self.data += struct.pack("<IBBHIHHQ", len(body), kind, flags, self.node, queue, index,
                                 self.process, self.nanos) + body

    def command(self, opcode, number=0, status=0, service=RC):
        """The object's number is in both the input and the reply."""
        request = struct.pack(">H6xI13xB6x", opcode, number, service)
        self.add(COMMAND, request + struct.pack(">B7xI4x", status, number), len(request))

    def ready_qp(self, qpn, service=RC):
        for opcode in (CREATE_QP, RST2INIT, INIT2RTR, RTR2RTS):
            self.command(opcode, qpn, service=service)

    def ring(self, queue, index):
        self.add(DOORBELL, struct.pack(">II", index << 8, queue << 8), index=0x800)

    def post(self, queue, *indexes, opcode=WRITE, flags=RC):
        """Rings one doorbell for all these requests."""
        self.ring(queue, indexes[-1])
        for index in indexes:
            control = struct.pack(">II8x", index << 8 | opcode, queue << 8 | 1)
            self.add(SEND, control, queue, index, flags)

    def complete(self, queue, index, syndrome=0, opcode=WRITE, is_receive=False):
        kind = (0xe if syndrome else 2) if is_receive else (0xd if syndrome else 0)
        self.add(COMPLETION,
                 struct.pack(">55xBIHxB", syndrome, opcode << 24 | queue, index, kind << 4), 7)
