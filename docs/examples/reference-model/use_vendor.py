"""Wick's driver calls the command and the register of vendor.py, and leaves a trace."""

import wick
from vendor import vendor

with wick.open("emu", extension=vendor, trace="vendor.trace") as device:
    device.command("SET_LED", led=1, colour=0x00ff00)
    print(device.register("LEDS").lit, "LED is lit")
    try:
        device.command("SET_LED", led=7)
    except wick.Refused as refusal:
        print(f"status {refusal.status}, syndrome {refusal.syndrome:#x}: {refusal.rule}")
