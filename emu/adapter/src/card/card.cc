#include "wick/internal/adapter/card.h"

#include "card/port.h"
#include "wick/node_address.h"

namespace wick::emu::internal {

Card::Card(const Profile& model, LinkType link, std::span<const PortIdentity> identities)
    : model_(model) {
  for (const PortIdentity& each : identities) {
    ports_.push_back(std::make_unique<Port>(model_, link, each));
  }
}

Card::~Card() = default;

uint64_t Card::system_image_guid() const { return ports_.front()->node_guid(); }

PortIdentity PlannedIdentity(uint32_t port_id) {
  return {wick::internal::NodeGuid(port_id), wick::internal::NodeMac(port_id)};
}

}  // namespace wick::emu::internal
