// A card: what its PCI functions have in common, which is an identity and the ports. It knows
// nothing of the node that it is plugged into.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "wick/emu/packet.h"
#include "wick/emu/profile.h"

namespace wick::emu::internal {

class Port;

// What the factory gives a port.
struct PortIdentity {
  uint64_t guid;
  Mac mac;
};

class Card {
 public:
  static constexpr size_t kMaxPorts = 2;

  // It has a port for each identity. The first port's GUID is the card's system image GUID too.
  Card(const Profile& model, LinkType link, std::span<const PortIdentity> identities);
  ~Card();

  const Profile& model() const { return model_; }
  size_t port_count() const { return ports_.size(); }
  // They count from zero.
  Port& port(size_t index) const { return *ports_[index]; }
  // The same for all functions of the card, which is how a driver tells that they belong together.
  uint64_t system_image_guid() const;

 private:
  const Profile model_;
  std::vector<std::unique_ptr<Port>> ports_;
};

// The identity that an emulated fabric's address plan has for a port. See PortId.
PortIdentity PlannedIdentity(uint32_t port_id);

}  // namespace wick::emu::internal
