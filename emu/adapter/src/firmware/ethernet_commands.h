// What the other families of commands need of the Ethernet side.
#pragma once

#include "ethernet/nic.h"
#include "firmware/firmware.h"

namespace wick::emu::internal {

inline Nic& NicOf(const Firmware& firmware) {
  Require(firmware.engine.port.is_ethernet(), CommandStatus::kBadOpcode,
          "it needs an Ethernet port");
  return *firmware.nic;
}

fw::EthernetPpcnt ReadEthernetCounters(const Firmware& firmware, fw::EthernetPpcnt asked);
// Gives what `total` has gained on `cleared`. With `clear`, the next reading counts from here.
fw::TrafficCounter TrafficSinceCleared(bool clear, const Vport::Traffic& total,
                                       Vport::Traffic& cleared);
void AddEthernetTraffic(Nic& nic, bool clear, fw::QueryVportCounter::Reply& reply);

}  // namespace wick::emu::internal
