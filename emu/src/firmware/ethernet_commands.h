// What the other families of commands need of the Ethernet side.
#pragma once

#include "ethernet/nic.h"
#include "firmware/firmware.h"

namespace wick::emu::internal {

inline Nic& NicOf(const Firmware& firmware) {
  Require(firmware.engine.nic != nullptr, CommandStatus::kBadOpcode, "it needs an Ethernet port");
  return *firmware.engine.nic;
}

fw::EthernetPpcnt ReadEthernetCounters(const Firmware& firmware, fw::EthernetPpcnt asked);
void AddEthernetTraffic(Nic& nic, bool clear, fw::QueryVportCounter::Reply& reply);

}  // namespace wick::emu::internal
