"""Makes the calls that are named, and prints the errno of each, for refusals_test.py."""

import ctypes
import errno
import fcntl
import os
import struct
import sys

from pyverbs import enums
from pyverbs.cq import CQ
from pyverbs.device import Context
from pyverbs.mr import MR
from pyverbs.pd import PD
from pyverbs.providers.mlx5.mlx5dv import Mlx5Context, Mlx5DevxObj, Mlx5DVContextAttr
from pyverbs.pyverbs_error import PyverbsError
from pyverbs.qp import QP, QPAttr, QPCap, QPInitAttr

RATE_LIMIT = 1 << 25
context = Context(name="mlx5_0")
pd, cq = PD(context), CQ(context, 8)


def modify_qp(mask, state=enums.IBV_QPS_INIT, **values):
    qp = QP(pd, QPInitAttr(qp_type=enums.IBV_QPT_RC, scq=cq, rcq=cq, cap=QPCap()))
    attributes = QPAttr(qp_state=state)
    for name, value in values.items():
        setattr(attributes, name, value)
    qp.modify(attributes, enums.IBV_QP_STATE | mask)


def devx():
    return Mlx5Context(Mlx5DVContextAttr(flags=1), "mlx5_0")


# The rest are newer than Debian's libraries, so they are sent as rdma-core 65 sends them.

def device_method(method):
    """With a port's number, and room for eight bytes, as ibv_query_port_speed has."""
    verbs_ioctl, mlx5, mandatory = 0xc0181b01, 1, 1
    answer = ctypes.c_uint64()
    attributes = (struct.pack("HHHHQ", 0, 8, mandatory, 0, 1)
                  + struct.pack("HHHHQ", 1, 8, mandatory, 0, ctypes.addressof(answer)))
    header = struct.pack("HHHHQII", 24 + len(attributes), 0, method, 2, 0, mlx5, 0)
    fcntl.ioctl(context.cmd_fd, verbs_ioctl, bytearray(header + attributes))
    return answer.value


def cm_command(channel, number, body):
    os.write(channel, struct.pack("IHH", number, len(body), 512) + body)


def with_new_id(number, rest):
    """Sends a command for a new id, and gives the event that follows."""
    create_id, get_event, tcp = 0, 12, 0x106
    channel = os.open("/dev/infiniband/rdma_cm", os.O_RDWR | os.O_NONBLOCK)
    reply = ctypes.create_string_buffer(512)
    cm_command(channel, create_id, struct.pack("QQH6x", 77, ctypes.addressof(reply), tcp))
    cm_command(channel, number, reply.raw[:4] + rest)
    cm_command(channel, get_event, struct.pack("Q", ctypes.addressof(reply)))
    uid, _, event, status, argument = struct.unpack_from("=QIIIQ", reply)
    return uid, event, status, argument


TO_INIT = enums.IBV_QP_PKEY_INDEX | enums.IBV_QP_PORT | enums.IBV_QP_ACCESS_FLAGS
CALLS = {
    "remote-write-alone": lambda: MR(pd, 64, enums.IBV_ACCESS_REMOTE_WRITE),
    "missing-attribute": lambda: modify_qp(TO_INIT & ~enums.IBV_QP_PORT),
    "second-port": lambda: modify_qp(TO_INIT, port_num=2),
    "skipped-state": lambda: modify_qp(0, enums.IBV_QPS_RTS),
    "rate-limit": lambda: modify_qp(TO_INIT | RATE_LIMIT),
    "flush": lambda: MR(pd, 64, enums.IBV_ACCESS_LOCAL_WRITE | 1 << 8),
    "capability-probe": lambda: devx().devx_general_cmd(struct.pack(">HHHH8x", 0x100, 0, 0, 0x41),
                                                        0x1010),
    "queue-of-nothing": lambda: Mlx5DevxObj(devx(), struct.pack(">H270x", 0x400), 16),
    "port-speed": lambda: device_method(7),
    "future-method": lambda: device_method(200),
    "write-event": lambda: with_new_id(24, struct.pack("=IIIQ280x", 0, 18, 5, 1 << 40)),
    "forged-event": lambda: with_new_id(24, struct.pack("=IIIQ280x", 0, 9, 0, 0)),
    "resolve-service": lambda: with_new_id(23, bytes(84)),
    "future-cm-command": lambda: with_new_id(40, b""),
}

for call in sys.argv[1:]:
    try:
        print(call, CALLS[call]())
    except (OSError, PyverbsError) as error:
        number = error.errno if isinstance(error, OSError) else error.error_code
        print(call, errno.errorcode[number].replace("ENOTSUP", "EOPNOTSUPP"))
