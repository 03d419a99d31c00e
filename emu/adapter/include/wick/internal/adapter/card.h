// A card: what its PCI functions have in common, which is an identity and the ports. It knows
// nothing of the node that it is plugged into.
#pragma once

#include <array>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "wick/emu/adapter.h"

namespace wick::emu::internal {

class EmbeddedSwitch;
class Port;
class VirtualFunction;

// What the factory gives a port.
struct PortIdentity {
  uint64_t guid;
  Mac mac;
};

// The two ports as one, for the queues of the first port's function.
struct Bond {
  bool is_active = false;
  bool has_vport = false;  // CREATE_VPORT_LAG has come.
  // The port that sends for each affinity. Here both count from zero.
  std::array<uint8_t, 2> ports = {0, 1};
  // The second port's function has no driver, and its host gives it no packets.
  bool has_one_function = false;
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
  // For a host that has only some of the card's functions.
  void SetSystemImageGuid(uint64_t guid) { system_image_guid_ = guid; }

  // Gives a port an embedded switch, with room for a virtual function of each identity.
  void AddVirtualFunctions(size_t index, std::span<const PortIdentity> identities);
  // Null for no function.
  VirtualFunction* FindVirtualFunction(size_t index, std::optional<uint32_t> function) const;
  bool HasVirtualFunctionAt(size_t index, const Mac& mac) const;

  const Bond& bond() const { return bond_; }
  void SetBond(const Bond& bond);
  // The port by which a bond's packets for that affinity come in: the one that sends for it, or
  // else the one that has a link.
  Port& EntryFor(size_t affinity) const;
  // Switches the second port on, for a host that will bond it without booting its function.
  void StandInForSecondDriver();
  // A port's physical function has been reset or torn down, which ends all that it had set up.
  void OnFunctionGone(size_t index);

 private:
  const Profile model_;
  const LinkType link_;
  std::vector<std::unique_ptr<Port>> ports_;
  std::vector<std::unique_ptr<EmbeddedSwitch>> switches_;
  Bond bond_;
  std::optional<uint64_t> system_image_guid_;
};

// Of the card that a function is on, or would be.
inline size_t PortsOf(const AdapterConfig& config) {
  return config.card ? config.card->port_count() : config.options.profile.ports;
}

// The identity that an emulated fabric's address plan has for a port. See PortId.
PortIdentity PlannedIdentity(uint32_t port_id);

}  // namespace wick::emu::internal
