"""Writes captures."""

import struct

OPENING = 1_700_000_000  # The second in which their frames start.


def pcap(frames, order="<", nanos=False, link=1):
    data = struct.pack(order + "IHHQII", 0xa1b23c4d if nanos else 0xa1b2c3d4, 2, 4, 0, 65535, link)
    for index, each in enumerate(frames):
        fraction = index * 50 * (1000 if nanos else 1)
        data += struct.pack(order + "4I", OPENING, fraction, len(each), len(each)) + each
    return data
