// An adapter's port as Linux's core presents it: its GIDs, and the way to other addresses.
#pragma once

#include "wick/fw/contexts.h"
#include "wick/fw/wqe.h"
#include "wick/internal/core/backend.h"
#include "wick/internal/view/gid_table.h"
#include "wick/internet.h"

namespace wick::shim {

class Port {
 public:
  // Fills the adapter's table of RoCE addresses.
  Port(Backend& backend, const Settings::Adapter& settings);

  PortInfo Query() const;
  // Gives an Ethernet port the MTU and the state of its network device, as Linux's driver does. An
  // InfiniBand port does not depend on its IPoIB device.
  void FollowInterface() const;
  bool is_interface_up() const;
  bool is_ethernet() const { return is_ethernet_; }
  uint32_t node() const { return node_; }
  uint32_t address() const { return address_; }
  const Mac& mac() const { return at_open_.mac; }
  uint32_t gid_table_size() const { return is_ethernet() ? kRoceGids : kInfiniBandGids; }
  uint32_t pkey_table_size() const { return is_ethernet() ? 1 : kInfiniBandPkeys; }
  const std::vector<GidEntry>& gids() const { return gids_; }
  std::optional<uint8_t> FindGid(const Gid& gid, ib_uverbs_gid_type type) const;

  // As a neighbour lookup would.
  std::optional<Mac> FindMac(const Gid& gid) const;
  // Checks an address, and finds its MAC address on RoCE. `flow` stands in for a flow label of 0.
  fw::AddressPath Resolve(const ib_uverbs_ah_attr& address, uint32_t flow) const;

 private:
  Backend& backend_;
  const uint32_t node_, address_;
  const bool is_ethernet_;
  mutable std::optional<Backend::PortWishes> followed_;
  const PortInfo at_open_;
  const std::vector<GidEntry> gids_;
};

}  // namespace wick::shim
