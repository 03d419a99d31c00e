// An adapter's port: its addresses and state, and the door through which packets leave.
#pragma once

#include "core/core.h"
#include "wick/emu/route.h"
#include "wick/fw/contexts.h"
#include "wick/fw/cqe.h"
#include "wick/internal/adapter/attachment.h"
#include "wick/mad.h"

namespace wick::emu::internal {

namespace mad = wick::internal::mad;

inline constexpr u16 kDefaultPkey = 0xffff;

inline constexpr u32 kGidTableSize = 8;
inline constexpr u32 kRoceTableSize = 255;
inline constexpr u16 kMinRoceSourcePort = 0xc000;
inline constexpr u32 kInfiniBandMtu = 4096;
inline constexpr u16 kMaxEthernetMtu = 10000;

fw::AddressPath PathOf(const fw::AddressVector& vector, bool ethernet);

class Port {
 public:
  struct Traffic {
    u64 packets = 0;
    u64 octets = 0;
  };
  struct Counters {
    Traffic received[2], sent[2];  // Unicast, then multicast.
    Traffic received_when_cleared[2], sent_when_cleared[2];
    u16 pkey_violations = 0;
    u16 qkey_violations = 0;
    u8 link_downed = 0;
  };

  Port(Core& core, Link& link);

  bool is_ethernet() const { return core_.config.link == LinkType::kRoce; }
  u64 guid() const { return guid_; }
  u64 node_guid() const;
  Mac mac() const;
  Gid GidAt(u32 index) const;
  u16 PkeyAt(u32 index) const { return pkeys_[index % kPkeyTableSize]; }

  fw::PortState state() const { return state_; }
  u16 lid() const { return lid_; }
  u16 manager_lid() const { return manager_lid_; }
  u8 lmc() const { return lmc_; }
  u8 physical_state() const { return is_on_ ? physical_state_ : u8{mad::kDisabled}; }
  // The link's widths and speeds, and the two masks with the capabilities that never change.
  mad::PortInfo DescribeLink() const;
  bool is_on() const { return is_on_; }
  void SwitchOn(bool on);
  // While any cable is out the port is down, and remembers whether it is to be on.
  void PullCable(bool out);
  // Unless it is switched on or off before then.
  void SwitchOnAfter(Time delay);
  void Configure(u16 lid, u16 manager_lid, fw::PortState state);
  // Switches it off and forgets what the driver set.
  void Reset();

  // As Adapter's, in port_subnet.cc.
  void Attach(Attachment& attachment);
  void Sync(bool even_if_unchanged = false);
  bool is_attached() const { return attachment_ != nullptr; }
  std::optional<mad::Mad> AskAgent(const mad::Mad& request, bool checks_key);

  // Null for an empty entry.
  const fw::RoceAddress* RoceAddressAt(u32 index) const;
  void SetRoceAddress(u32 index, const fw::RoceAddress& address);
  const fw::RoceAddress* FindRoceAddress(const Gid& gid) const;
  // The entry that a packet is addressed to.
  std::optional<u8> RoceIndexOf(const Packet& packet) const;

  // Changes whenever routes that were built before may be out of date.
  u32 generation() const { return generation_; }
  // Nothing if the path names an empty entry of the address table.
  std::optional<Route> RouteFor(const fw::AddressPath& path) const;

  // Seals the route and sends.
  WICK_INLINE void Send(Packet& packet, bool multicast) {
    if (packet.framing == Framing::kRoceIpv4) SetIpId(packet, next_ip_id_++);
    SealRoute(packet);
    if (state_ != fw::PortState::kActive) [[unlikely]]
      return SendWhileInactive(packet);
    Count(counters.sent[multicast ? 1 : 0], packet);
    link_.Send(packet);
  }

  // Each counts the packet if it is for this port. The first knows only the commonest kind.
  WICK_INLINE bool AcceptLocal(const Packet& packet) {
    if (packet.framing != Framing::kLocal || DestinationLid(packet) != lid_ ||
        state_ != fw::PortState::kActive) {
      return false;
    }
    Count(counters.received[0], packet);
    return true;
  }
  bool Accept(const Packet& packet);

  Link& link() { return link_; }

  std::function<void(fw::PortChange)> on_change;
  Counters counters;
  bool roce_enabled = false;
  u16 ethernet_mtu = 0;
  u16 vport_mtu = 0;
  u32 capability_mask = 0;
  fw::NodeDescription description;

 private:
  WICK_INLINE static void Count(Traffic& total, const Packet& packet) {
    ++total.packets;
    total.octets += packet.size;
  }
  // What the subnet has been told of.
  struct Told {
    bool operator==(const Told&) const = default;
    u32 capability_mask;
    u16 pkey_violations, qkey_violations;
  };

  void TellSubnet();
  WICK_COLD void SendWhileInactive(const Packet& packet);
  bool PassesAsSmp(const Packet& packet) const;
  bool IsAddressedHere(const Packet& packet) const;
  void Announce(fw::PortChange change) const;

  Core& core_;
  Link& link_;
  Timer training_{core_.timers, [this] { SwitchOn(true); }};
  fw::PortState state_ = fw::PortState::kDown;
  u16 lid_ = 0;
  u16 manager_lid_ = 0;
  u32 cables_out_ = 0;
  bool is_to_be_on_ = false;
  u16 next_ip_id_ = 0;
  u32 generation_ = 1;
  bool is_on_ = false;
  u8 lmc_ = 0, physical_state_ = mad::kLinkUp;
  u64 guid_, gid_prefix_ = u64{0xfe80} << 48;
  std::array<u16, kPkeyTableSize> pkeys_ = {kDefaultPkey};
  Attachment* attachment_ = nullptr;
  u32 subnet_generation_ = 0, reregistrations_ = 0;
  Told told_{};
  std::vector<fw::RoceAddress> roce_table_;  // Only as long as the highest index set.
};

}  // namespace wick::emu::internal
