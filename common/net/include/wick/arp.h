// ARP for IPv4 over Ethernet. An answer goes on the VLAN of its question.
#pragma once

#include <optional>
#include <vector>

#include "wick/fw/layout.h"

namespace wick::internal {

// The address that a frame asks for, if it is an ARP request.
std::optional<Gid> ArpQuestion(Bytes frame);
std::vector<uint8_t> ArpAnswer(Bytes request, const Mac& mac);

struct Station {
  uint32_t address;
  Mac mac;
};
std::vector<uint8_t> ArpRequest(const Station& asker, uint32_t address, uint16_t vlan = 0);
// Who sent an ARP or IPv4 frame.
std::optional<Station> SenderOf(Bytes frame);

}  // namespace wick::internal
