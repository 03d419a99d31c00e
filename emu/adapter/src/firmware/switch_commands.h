// What a physical function's commands do when they name one of its virtual functions.
#pragma once

#include "card/embedded_switch.h"
#include "firmware/firmware.h"

namespace wick::emu::internal {

// By its function id, which is its vport's number too. They count from 1.
VirtualFunction& VirtualFunctionOf(const Firmware& firmware, u16 number);

void EnableVirtualFunction(Firmware& firmware, u16 number);
void DisableVirtualFunction(Firmware& firmware, u16 number);
FirmwarePages& PagesOfFunction(Firmware& firmware, u16 number);
// Starts a function that has been waiting, once it has all its pages.
void StartIfSupplied(Firmware& firmware, u16 number);

void ChangeOtherNicVport(const Firmware& firmware, const fw::ModifyNicVportContext& in);
void ChangeOtherHcaVport(const Firmware& firmware, const fw::ModifyHcaVportContext& in);

// The port of the function that a query is about.
template <class Command>
const Port& PortNamedBy(const Firmware& firmware, const Command& in) {
  const bool is_other = in.other_vport() && in.vport_number() != 0;
  return is_other ? VirtualFunctionOf(firmware, in.vport_number()).port : firmware.port;
}

}  // namespace wick::emu::internal
