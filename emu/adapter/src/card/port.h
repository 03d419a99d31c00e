// A physical port of a card: the state of its link, and what the subnet has given it. Packets pass
// through a function's Vport, which stands on it.
#pragma once

#include <functional>

#include "wick/emu/time.h"
#include "wick/fw/cqe.h"
#include "wick/fw/port.h"
#include "wick/internal/adapter/attachment.h"
#include "wick/internal/adapter/card.h"
#include "wick/mad.h"

namespace wick::emu::internal {

namespace mad = wick::internal::mad;

inline constexpr u16 kDefaultPkey = 0xffff;

inline constexpr u32 kGidTableSize = 8;
inline constexpr u32 kInfiniBandMtu = 4096;
inline constexpr u16 kDefaultEthernetMtu = 1522, kMaxEthernetMtu = 10000;

class Demultiplexer;
class EmbeddedSwitch;
class Vport;

class Port {
 public:
  struct Counters {
    u16 pkey_violations = 0;
    u16 qkey_violations = 0;
  };

  // The model must outlive it.
  Port(const Profile& model, LinkType link, const PortIdentity& identity);

  bool is_ethernet() const { return is_ethernet_; }
  u64 guid() const { return guid_; }
  u64 node_guid() const;
  Mac mac() const { return mac_; }
  void SetMac(const Mac& mac) { mac_ = mac; }
  Gid GidAt(u32 index) const;
  u16 PkeyAt(u32 index) const { return pkeys_[index % kPkeyTableSize]; }
  std::span<const u16> pkeys() const { return pkeys_; }

  fw::PortState state() const { return state_; }
  u16 lid() const { return lid_; }
  bool HasLid(u16 lid) const { return (lid ^ lid_) >> lmc_ == 0; }
  u16 manager_lid() const { return manager_lid_; }
  u8 lmc() const { return lmc_; }
  u8 physical_state() const { return is_on_ ? physical_state_ : u8{mad::kDisabled}; }
  // The link's widths and speeds, and the two masks with the capabilities that never change.
  mad::PortInfo DescribeLink() const;
  // What the link has trained at, or would.
  LinkRate rate() const;
  double line_bits_per_second() const { return line_rate.value_or(rate().data_gbps() * 1e9); }
  bool is_on() const { return is_on_; }
  // Whether the driver wants the port on, whatever the state of its cable.
  bool is_to_be_on() const { return is_to_be_on_ || trained_at_ != kNever; }
  void SwitchOn(bool on);
  // Pulls the cable out, or puts it back. The calls nest, since faults may overlap. Until each pull
  // is undone the port is down, and remembers whether it is to be on.
  void PullCable(bool out);
  // Has AdvanceTo switch the port on at that time, unless it is switched on or off before then.
  void TrainUntil(Time end) { trained_at_ = end; }
  void AdvanceTo(Time now) {
    if (now >= trained_at_) SwitchOn(true);
  }
  Time NextDeadline() const { return trained_at_; }
  void Configure(u16 lid, u16 manager_lid, fw::PortState state);
  // Switches it off and forgets what the driver set.
  void Reset();

  // A port that is attached follows its place in a subnet, as of the last Sync.
  void Attach(Attachment& attachment);
  void Sync(bool even_if_unchanged = false);
  bool is_attached() const { return attachment_ != nullptr; }
  const CongestionTables& congestion_tables() const;
  std::optional<mad::Mad> AskAgent(const mad::Mad& request, bool checks_key);
  std::string ExplainLoss(const Route& route) const {
    return is_attached() ? attachment_->ExplainLoss(route) : "";
  }

  PhysicalLayer& cable() const { return *cable_; }
  // From now on the cable is one that others share and change, and the port follows it at each
  // Sync.
  void AttachCable(PhysicalLayer& cable);
  // For a cable that is the port's own.
  void ChangeCable(const CableChange& change);
  // False if the cable's bit errors destroy a packet that comes in.
  bool Passes(const Packet& packet);

  // Changes with the state, and whenever routes that were built before may be out of date.
  u32 generation() const { return generation_; }
  void OutdateRoutes() { ++generation_; }

  // Called for each change that the driver is to get an event for.
  std::function<void(fw::PortChange)> on_change;
  std::function<void(bool up)> on_carrier;
  // Called when the port's state, its place in the subnet or its cable may have changed.
  std::function<void()> on_news;
  // Gives the port's function a packet that has come by way of the embedded switch.
  std::function<void(const Packet&)> take;
  // Those of the port's function, while it has one.
  Vport* vport = nullptr;
  Demultiplexer* demultiplexer = nullptr;
  EmbeddedSwitch* embedded_switch = nullptr;  // Null unless it can have virtual functions.
  Counters counters;
  std::optional<double> line_rate;  // On Ethernet, if a topology gives the link another.
  u16 ethernet_mtu = 0;
  u32 capability_mask = 0;
  fw::NodeDescription description;

 private:
  // The values that TellSubnet last passed on.
  struct Told {
    bool operator==(const Told&) const = default;
    u32 capability_mask;
    u16 pkey_violations, qkey_violations;
  };

  void TellSubnet();
  void FollowSubnet(bool even_if_unchanged);
  void FollowCable();
  void Announce(fw::PortChange change) const;
  void SpreadNews() const;

  const Profile& model_;
  const bool is_ethernet_;
  Mac mac_;
  fw::PortState state_ = fw::PortState::kDown;
  u16 lid_ = 0;
  u16 manager_lid_ = 0;
  u32 cables_out_ = 0;
  bool is_to_be_on_ = false;
  Time trained_at_ = kNever;
  u32 generation_ = 1;
  bool is_on_ = false;
  u8 lmc_ = 0, physical_state_ = mad::kLinkUp;
  u64 guid_, gid_prefix_ = u64{0xfe80} << 48;
  std::array<u16, kPkeyTableSize> pkeys_ = {kDefaultPkey};
  Attachment* attachment_ = nullptr;
  u32 subnet_generation_ = 0, reregistrations_ = 0;
  Told told_{};
  PhysicalLayer own_cable_{};
  PhysicalLayer* cable_ = &own_cable_;
  u32 cable_generation_ = 0;
  u8 trained_width_;  // Zero while the cable keeps the link down.
};

}  // namespace wick::emu::internal
