"""Compares every field, opcode and constant of ours with the vendor's headers."""

import copy
import json
import os
import re
import subprocess
import unittest
from pathlib import Path

import vendor_names as names
from vendor_headers import Vendor

OUR_HEADERS = Path(__file__).parents[2] / "firmware-cmds/include/wick/fw"
SOURCES = "".join(path.read_text() for path in OUR_HEADERS.glob("*.h"))
# Each general object's name, and the name of the field that holds its number.
GENERAL_OBJECTS = dict(re.findall(r"^WICK_GENERAL_OBJECT\(\w+, (\w+), \w+, (\w+)", SOURCES, re.M))
# Every command starts alike, though the vendor leaves `uid` unnamed in some.
HEADER_FIELDS = {"opcode": "alloc_pd_in", "uid": "alloc_pd_in", "op_mod": "alloc_pd_in",
                 "status": "alloc_pd_out", "syndrome": "alloc_pd_out"}


def bit_struct_place(layout, field):
    member = names.MEMBERS.get(layout, {}).get(field)
    if " " in layout:
        command, direction = layout.split()
        struct = f"{names.BIT_STRUCTS.get(command, command.lower())}_{direction}"
        if number := GENERAL_OBJECTS.get(command.partition("_")[2]):
            struct = f"general_obj_{direction}_cmd_hdr"
            member = "obj_id" if field == number else member
        if member is None:
            struct = HEADER_FIELDS.get(field, struct)
    else:
        struct = names.BIT_STRUCTS[layout]
    run = (member or field).split("..")
    return struct, run[0], run[-1]


def regrouped(struct, *members):
    for old, new in names.REGROUPED.get(struct, {}).items():
        members = [re.sub(old, new, each) for each in members]
    return struct, *members


def ask_vendor(vendor, ours):
    """Gives {(layout, field): [first bit, width]} for each of our fields."""
    places, asked = {}, {"bits": {}, "kernel": {}, "user": {}, "packets": {}}
    for layout, description in ours["layouts"].items():
        for field in description["fields"]:
            key = (layout, field)
            for kind, table in (("kernel", names.KERNEL_STRUCTS), ("user", names.USER_STRUCTS),
                                ("packets", names.PACKETS)):
                if field in table.get(layout, (None, {}))[1]:
                    asked[kind][key] = (table[layout][0], table[layout][1][field])
                    break
            else:
                if field not in names.FROM_DRIVERS.get(layout, {}):
                    asked["bits"][key] = bit_struct_place(layout, field)
    is_regrouped = names.REGROUPING_SIGN in vendor.text
    if is_regrouped:
        for kind in ("bits", "kernel"):
            asked[kind] = {key: regrouped(*place) for key, place in asked[kind].items()}
    places.update(zip(asked["bits"], vendor.in_bit_structs(asked["bits"].values())))
    places.update(zip(asked["kernel"], vendor.in_c_structs(asked["kernel"].values(), True)))
    places.update(zip(asked["user"], vendor.in_c_structs(asked["user"].values(), False)))
    places.update(zip(asked["packets"], vendor.in_packets(asked["packets"].values())))
    for key in names.WIDENED if is_regrouped else ():
        places[key] = [places[key][0] + 1, places[key][1] - 1]
    for (layout, _), place in places.items():
        start = names.STARTS.get(layout, 0)
        place[0] -= 8 * ours["registers"].get(start, start)
    for layout, fields in names.FROM_DRIVERS.items():
        places.update({(layout, field): place for field, place in fields.items()})
    return places


def mismatches(ours, places):
    return [f"{layout}.{field} is at {ours['layouts'][layout]['fields'][field]}, not {place}"
            for (layout, field), place in places.items()
            if ours["layouts"][layout]["fields"][field] != place]


class VendorLayouts(unittest.TestCase):
    maxDiff = None

    @classmethod
    def setUpClass(cls):
        cls.vendor = Vendor(os.environ["WICK_PACKAGES"])
        cls.ours = json.loads(subprocess.check_output([os.environ["WICK_DUMP_LAYOUTS"]]))
        cls.places = ask_vendor(cls.vendor, cls.ours)

    def test_every_field_has_the_vendors_offset_and_width(self):
        self.assertEqual(mismatches(self.ours, self.places), [])
        print(f"{len(self.places)} fields of {len(self.ours['layouts'])} layouts")

    def test_shifting_any_field_by_a_bit_is_noticed(self):
        shifted = copy.deepcopy(self.ours)
        for layout, description in shifted["layouts"].items():
            for field, place in description["fields"].items():
                place[0] += 1
                self.assertEqual(len(mismatches(shifted, self.places)), 1, f"{layout}.{field}")
                place[0] -= 1

    def test_every_opcode_is_the_vendors(self):
        theirs = {name: self.vendor.constant("MLX5_CMD_OP_" + name)
                  for name in self.ours["opcodes"]}
        self.assertEqual(self.ours["opcodes"], theirs)

    def test_constants_are_the_vendors(self):
        def constant(name):
            return names.LATER_CONSTANTS.get(name) or self.vendor.constant(name)
        wrong = {ours: (value, constant(theirs))
                 for ours, (theirs, value) in self.ours["constants"].items()
                 if value != constant(theirs)}
        self.assertEqual(wrong, {})

    def test_registers_are_where_the_init_segment_has_them(self):
        registers = self.ours["registers"]
        places = self.vendor.in_c_structs(
            [("mlx5_init_seg", f"ALL({name})") for name in registers], True)
        self.assertEqual(list(registers.values()), [first // 8 for first, _ in places])

    def test_nothing_in_our_headers_escapes_the_comparison(self):
        layouts = set(re.findall(r"^WICK_LAYOUT\((\w+)", SOURCES, re.M))
        commands = re.findall(r"^WICK_(?:COMMAND|FW_\w+_TRANSITION)\(\w+, (\w+)", SOURCES, re.M)
        commands += [f"{verb}_{name}" for verb in ("CREATE", "DESTROY") for name in GENERAL_OBJECTS]
        commands += re.findall(r"^WICK_FW_TYPED_COMMAND\(\w+, (\w+)", SOURCES, re.M)
        commands += map("_".join,
                        re.findall(r"^WICK_GENERAL_(QUERY|MODIFY)\(\w+, (\w+)", SOURCES, re.M))
        layouts |= {f"{name} {direction}" for name in commands for direction in ("in", "out")}
        self.assertEqual(layouts, set(self.ours["layouts"]))
        for enum in ("WqeOpcode", "CqeOpcode", "EventType", "CommandStatus", "RegisterId"):
            body = re.search(rf"enum class {enum}\b.*?\{{(.*?)\}}", SOURCES, re.S)[1]
            for name in re.findall(r"(k\w+) =", body):
                self.assertIn(f"{enum}::{name}", self.ours["constants"])


if __name__ == "__main__":
    unittest.main()
