"""Reads a trace's commands by the vendor's header, so that fields unknown to Wick count too."""

import re
import struct
from collections import defaultdict

FILE_HEADER_BYTES = 16
RECORD = struct.Struct("<IBBHIHHQ")
COMMAND = 3
SERVICES = {0: "RC", 1: "UC", 2: "UD", 3: "XRC", 5: "DC", 7: "QP0", 8: "QP1", 0xc: "UMR"}
KEY_MODES = {0: "PA", 1: "MTT", 2: "KLM", 3: "KSM"}


class Header:
    """The bit structs of mlx5_ifc.h."""

    def __init__(self, text):
        self.bodies = {name: (kind, body) for kind, name, body in re.findall(
            r"(?ms)^(struct|union) mlx5_ifc_(\w+)_bits \{(.*?)^\};", text)}
        self.commands = {int(number, 16): name for name, number in re.findall(
            r"MLX5_CMD_OP_(\w+)\s*=\s*(0x\w+)", text)}

    def fields(self, name):
        """Gives the size, and each field's path, first bit and width. A union has its first."""
        kind, body = self.bodies[name]
        body = re.sub(r"(?s)union \{\s*([^;]*;).*?\};", r"\1", body)
        size, found = 0, []
        for inner, member, counts in re.findall(
                r"(?:u8|(?:struct|union) mlx5_ifc_(\w+)_bits)\s+(\w+)((?:\[\w*\])*);", body):
            width, parts = self.fields(inner) if inner else (1, [])
            for count in re.findall(r"\[(\w*)\]", counts):
                width *= int(count or "0", 0)
            start = 0 if kind == "union" else size
            if inner and not counts and kind != "union":
                found += [(f"{member}.{path}", start + at, bits) for path, at, bits in parts]
            elif width and kind != "union":
                found.append((member, start, width))
            size = max(size, start + width)
        return size, found or [("bytes", 0, size)]

    def read(self, name, data):
        size, fields = self.fields(name)
        whole = int.from_bytes(data[:size // 8].ljust(size // 8, b"\0"))
        return {path: whole >> size - at - bits & (1 << bits) - 1 for path, at, bits in fields}


def exchanges(path):
    data = path.read_bytes()
    at = FILE_HEADER_BYTES
    while at < len(data):
        size, kind, _, _, input_size, *_ = RECORD.unpack_from(data, at)
        at += RECORD.size + size
        if kind == COMMAND:
            yield data[at - size:at - size + input_size], data[at - size + input_size:at]


def values_by_kind(header, path):
    """The values that each field took, by kinds such as "CREATE_QP RC"."""
    values = defaultdict(lambda: defaultdict(set))
    services = {}
    for request, reply in exchanges(path):
        name = header.commands.get(int.from_bytes(request[:2]), "")
        if f"{name.lower()}_in" not in header.bodies or name.startswith(("QUERY", "DE", "2")):
            continue
        fields = header.read(f"{name.lower()}_in", request)
        variant = ""
        if name == "CREATE_QP":
            variant = services[int.from_bytes(reply[9:12])] = SERVICES[fields["qpc.st"]]
        elif name.endswith("_QP"):
            variant = services[fields["qpn"]]
        elif name == "CREATE_MKEY":
            variant = KEY_MODES[fields["memory_key_mkey_entry.access_mode_1_0"]]
        elif name == "CREATE_TIR":
            variant = "hashed" if fields["ctx.disp_type"] else "direct"
        elif name == "SET_HCA_CAP":
            variant = ("cmd_hca", "", "odp", "atomic", "roce")[fields["op_mod"] >> 1]
            fields = header.read("atomic_caps" if variant == "atomic" else f"{variant}_cap",
                                 request[16:])
        for field, value in fields.items():
            values[f"{name} {variant}".strip()][field].add(value)
    return values
