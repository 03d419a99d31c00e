#!/usr/bin/python3
"""A command and a register that Wick was not built with, and a stricter ALLOC_PD."""

import wick

vendor = wick.Extension()
colours = [0, 0]


# Linux's DevX passes opcodes from 0xb00 to 0xcff on to the firmware.
@vendor.command("SET_LED", 0xb80, input=wick.Layout(0x10, led=(0x08, 7, 0), colour=(0x0c, 23, 0)),
                reply=wick.Layout(0x10, old_colour=(0x08, 23, 0)))
def set_led(call: wick.Call) -> None:
    if call.input.led >= len(colours):
        raise wick.Refused(f"there is no LED {call.input.led}", status=3, syndrome=0x1ed)
    call.reply.old_colour = colours[call.input.led]
    colours[call.input.led] = call.input.colour


@vendor.register("LEDS", 0x9f00, wick.Layout(0x10, lit=(0x00, 7, 0), serial=wick.Wide(0x08, 8)))
def leds(call: wick.Call) -> None:
    call.reply.lit = sum(colour != 0 for colour in colours)
    call.reply.serial = 0x1122334455667788


@vendor.override("ALLOC_PD")
def alloc_pd(call: wick.Call) -> None:
    if all(colours):
        raise wick.Refused("no PD is given while every LED is lit", status=8)
    call.run_model()


if __name__ == "__main__":
    vendor.serve()
