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
  Port(Backend& backend, const Settings::Adapter& adapter);

  PortInfo Query() const;
  // Gives an Ethernet port the MTU and the state of its network device, and a bond the ports that
  // have a link, as Linux's driver does. An InfiniBand port does not depend on its IPoIB device.
  void FollowInterface() const;
  bool is_interface_up() const;
  bool is_ethernet() const { return settings.is_ethernet; }
  // Whether its state is its network device's alone, so that the firmware's events do not tell it.
  bool follows_only_interface() const {
    return settings.is_bond() || (is_ethernet() && settings.is_virtual_function);
  }
  // The affinity of the next QP, which Linux gives out in turn. Zero without a bond.
  uint8_t NextAffinity() const { return settings.is_bond() ? affinities_++ % 2 + 1 : 0; }
  uint32_t address() const { return settings.address; }
  const Mac& mac() const { return at_open_.mac; }
  uint32_t gid_table_size() const { return is_ethernet() ? kRoceGids : kInfiniBandGids; }
  uint32_t pkey_table_size() const { return is_ethernet() ? 1 : kInfiniBandPkeys; }
  const std::vector<GidEntry>& gids() const { return gids_; }
  std::optional<uint8_t> FindGid(const Gid& gid, ib_uverbs_gid_type type) const;

  // The MAC address behind a GID, as Linux's neighbour lookup would find it.
  std::optional<Mac> FindMac(const Gid& gid) const;
  // Checks an address, and finds its MAC address on RoCE. `flow` stands in for a flow label of 0.
  fw::AddressPath Resolve(const ib_uverbs_ah_attr& address, uint32_t flow) const;

  const Settings::Adapter& settings;

 private:
  void FollowLinks(const LinkState& link, bool is_first) const;

  Backend& backend_;
  mutable std::optional<LinkState> followed_;
  mutable uint32_t affinities_ = 0;
  const PortInfo at_open_;
  const std::vector<GidEntry> gids_;
};

}  // namespace wick::shim
