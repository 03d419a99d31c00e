// The subnet management agent of every switch and adapter.
#include "wick/emu/route.h"
#include "wick/internal/network/management.h"

namespace wick::emu::internal {
namespace {

constexpr u32 kBlockPkeys = 32, kBlockLids = 64, kBlockGroups = 32;
using DataWords = std::array<u16, sizeof(mad::Data) / 2>;

template <class T>
u16 Give(mad::Mad& smp, const T& attribute) {
  smp.set_data(mad::Recast<mad::Data>(attribute));
  return mad::kFine;
}

bool IsSet(const mad::Mad& smp) { return smp.method() == mad::kSet; }

// Reads or writes a block of big-endian words.
template <class At>
u16 AccessWords(mad::Mad& smp, At at) {
  auto words = std::bit_cast<DataWords>(smp.data());
  for (u32 i = 0; i < words.size(); ++i) {
    if (IsSet(smp)) at(i) = fw::Be16(words[i]);
    words[i] = fw::Be16(at(i));
  }
  return Give(smp, words);
}

// Reads or writes a block of a table that is stored as its difference from `first`.
template <class First>
u16 AccessBytes(mad::Mad& smp, std::span<u8> table, First first) {
  mad::Data data = IsSet(smp) ? smp.data() : mad::Data{};
  for (u32 i = 0; i < table.size(); ++i) {
    if (IsSet(smp)) table[i] = data[i] ^ first(i);
    data[i] = table[i] ^ first(i);
  }
  return Give(smp, data);
}

// Zero leaves a mask as it is, and all ones enables all that is supported.
std::optional<u8> EnabledMask(u8 wanted, u8 all, u8 now, u8 supported) {
  if (wanted == 0 || wanted == all) return wanted == 0 ? now : supported;
  return (wanted & ~supported) == 0 ? std::optional(wanted) : std::nullopt;
}

}  // namespace

mad::NodeInfo DescribeNode(const Subnet& subnet, u32 port) {
  constexpr u32 kVendor = 0x0002c9;
  const SubnetNode& node = subnet.NodeAt(port);
  return mad::NodeInfo()
      .set_base_version(1)
      .set_class_version(1)
      .set_node_type(static_cast<u8>(node.kind))
      .set_ports(node.port_count)
      .set_system_guid(node.guid)
      .set_node_guid(node.guid)
      .set_port_guid(subnet.ports[port].guid)
      .set_partitions(subnet.Pkeys(port).size())
      .set_device_id(node.device_id)
      .set_local_port(subnet.ports[port].number)
      .set_vendor_id(kVendor);
}

bool Management::AnswerSmp(u32 port, mad::Mad& smp, u16 slid, bool checks_key) {
  constexpr u8 kHidesKey = 1, kRefusesReads = 2, kSecurityNotice = 2;
  constexpr u16 kBadKeyTrap = 256;
  if (smp.method() == mad::kTrapRepress) return false;
  SubnetPort& end = subnet_.ports[subnet_.EndPort(port)];
  const bool lacks_key = checks_key && end.info.key() != 0 && smp.key() != end.info.key();
  if (lacks_key && (IsSet(smp) || end.info.key_protection() >= kRefusesReads)) {
    ++end[Tally::kKeyViolations];
    traps_.push_back({subnet_.EndPort(port), mad::Notice()
                                                 .set_type(kSecurityNotice)
                                                 .set_trap(kBadKeyTrap)
                                                 .set_lid(slid)
                                                 .set_method(smp.method())
                                                 .set_attribute(smp.attribute())
                                                 .set_modifier(smp.modifier())
                                                 .set_key(smp.key())});
    return false;
  }
  const u16 status =
      smp.method() == mad::kGet || IsSet(smp) ? Access(port, smp) : u16{mad::kBadMethod};
  if (IsSet(smp)) NoteChange(port);
  if (lacks_key && end.info.key_protection() == kHidesKey && smp.attribute() == mad::kPortInfo) {
    Give(smp, std::bit_cast<mad::PortInfo>(smp.data()).set_key(0));
  }
  smp.set_status(status).set_method(mad::kGet | mad::kResponse);
  return true;
}

u16 Management::Access(u32 port, mad::Mad& smp) {
  SubnetNode& node = subnet_.NodeAt(port);
  const bool is_switch = subnet_.IsSwitch(port);
  const u32 modifier = smp.modifier();
  // Only a switch's tables are chosen by a port's number.
  const auto chosen = [&](u32 number) {
    return !is_switch ? port : number <= node.port_count ? node.first_port + number : kNoPort;
  };
  constexpr u16 kVendorPortInfo = 0xff90;
  switch (smp.attribute()) {
    case mad::kPortInfo: return AccessPort(port, smp);
    // The vendor's PortInfo only tells of FDR10, which no port here has.
    case kVendorPortInfo: return Give(smp, mad::Data{});
    case mad::kPkeyTable: {
      const u32 owner = chosen(modifier >> 16), first = (modifier & 0xffff) * kBlockPkeys;
      if (owner == kNoPort || first >= subnet_.Pkeys(owner).size()) return mad::kBadValue;
      return AccessWords(smp, [&](u32 i) -> u16& { return subnet_.Pkeys(owner)[first + i]; });
    }
    case mad::kLaneMap: {
      const u32 in = chosen(modifier >> 8 & 0xff), out = chosen(modifier & 0xff);
      if (in == kNoPort || out == kNoPort) return mad::kBadValue;
      return AccessBytes(smp, subnet_.LaneMap(in, out), [](u32 i) {
        return 2 * i % kSubnetLanes << 4 | (2 * i + 1) % kSubnetLanes;
      });
    }
    case mad::kArbitrationTable: {
      constexpr u32 kLowBlock = 1, kHighBlock = 3;
      const u32 owner = chosen(modifier & 0xff), block = modifier >> 16;
      if (owner == kNoPort || (block != kLowBlock && block != kHighBlock)) return mad::kBadValue;
      auto& table = block == kLowBlock ? subnet_.ports[owner].low : subnet_.ports[owner].high;
      return AccessBytes(smp, fw::AsMutableBytes(table), [](u32) { return 0; });
    }
    case mad::kSwitchInfo:
    case mad::kLinearTable:
    case mad::kMulticastTable: return is_switch ? AccessSwitch(node, smp) : u16{mad::kBadAttribute};
    case mad::kGuidInfo:
      return modifier != 0 ? u16{mad::kBadValue} : Give(smp, fw::Be64(subnet_.ports[port].guid));
    default: break;
  }
  if (IsSet(smp)) return mad::kBadAttribute;
  if (smp.attribute() == mad::kNodeDescription) return Give(smp, node.description);
  if (smp.attribute() == mad::kNodeInfo) return Give(smp, DescribeNode(subnet_, port));
  if (smp.attribute() == mad::kManagerInfo &&
      subnet_.ports[subnet_.EndPort(port)].has_builtin_manager) {
    constexpr u64 kMasterOfTopPriority = 0xf3;
    const u64 activity = subnet_.generation();
    return Give(smp, std::array{fw::Be64(subnet_.ports[port].guid), u64{0},
                                fw::Be64(activity << 32 | kMasterOfTopPriority << 24)});
  }
  return mad::kBadAttribute;
}

u16 Management::AccessSwitch(SubnetNode& node, mad::Mad& smp) const {
  const u32 modifier = smp.modifier();
  if (smp.attribute() == mad::kLinearTable) {
    if (modifier >= kFirstMulticastLid / kBlockLids) return mad::kBadValue;
    return AccessBytes(smp,
                       subnet_.LinearTable(node).subspan(size_t{modifier} * kBlockLids, kBlockLids),
                       [](u32) { return kNoRoute; });
  }
  if (smp.attribute() == mad::kMulticastTable) {
    const u32 first = (modifier & 0x1ff) * kBlockGroups, word = modifier >> 28;
    if (first >= kMulticastGroups || word > node.port_count / 16) return mad::kBadValue;
    return AccessWords(smp,
                       [&](u32 i) -> u16& { return subnet_.MulticastMask(node, first + i)[word]; });
  }
  if (IsSet(smp)) {
    const auto wanted = mad::Recast<mad::SwitchInfo>(smp.data());
    if (wanted.linear_top() >= kFirstMulticastLid) return mad::kBadValue;
    node.info.set_linear_top(wanted.linear_top()).set_lifetime(wanted.lifetime());
    if (wanted.has_port_changed()) node.info.set_has_port_changed(false);
  }
  return Give(smp, node.info);
}

u16 Management::AccessPort(u32 port, mad::Mad& smp) {
  const SubnetNode& node = subnet_.NodeAt(port);
  const u32 number = smp.modifier() & 0xff;
  if (number > node.port_count) return mad::kBadValue;
  const u32 index = number == 0 && !subnet_.IsSwitch(port) ? port : node.first_port + number;
  const auto wanted = std::bit_cast<mad::PortInfo>(smp.data());
  const u16 status = IsSet(smp) ? SetPort(index, wanted) : u16{mad::kFine};
  SubnetPort& asked = subnet_.ports[index];
  const auto count = [&](Tally tally) { return std::min<u64>(asked[tally], 0xffff); };
  Give(smp, mad::PortInfo(asked.info)
                .set_local_port(subnet_.ports[port].number)
                .set_reregister(IsSet(smp) && wanted.reregister())
                .set_key_violations(count(Tally::kKeyViolations))
                .set_pkey_violations(count(Tally::kPkeyViolations))
                .set_qkey_violations(count(Tally::kQkeyViolations)));
  return status;
}

u16 Management::SetPort(u32 index, const mad::PortInfo& wanted) {
  using enum fw::PortState;
  constexpr u8 kNoExtendedSpeeds = 30, kNoExtended2Speeds = 6;
  SubnetPort& port = subnet_.ports[index];
  mad::PortInfo info = port.info;
  const fw::PortState state = port.number == 0 ? fw::PortState{} : wanted.state();
  const u8 physical = port.number == 0 ? 0 : wanted.physical_state();
  const auto width =
      EnabledMask(wanted.width_enabled(), 0xff, info.width_enabled(), info.width_supported());
  const auto speed =
      EnabledMask(wanted.speed_enabled(), 0xf, info.speed_enabled(), info.speed_supported());
  const auto extended = wanted.extended_enabled() == kNoExtendedSpeeds
                            ? u8{0}
                            : EnabledMask(wanted.extended_enabled(), 0x1f, info.extended_enabled(),
                                          info.extended_supported());
  const auto extended2 = wanted.extended2_enabled() == kNoExtended2Speeds
                             ? u8{0}
                             : EnabledMask(wanted.extended2_enabled(), 7, info.extended2_enabled(),
                                           info.extended2_supported());
  if (!width || !speed || !extended || !extended2 || state > kActive || state == kInit ||
      (state == kArmed && info.state() != kInit) || (state == kActive && info.state() < kArmed) ||
      physical > mad::kDisabled || wanted.lanes_in_use() > info.lanes() ||
      wanted.neighbor_mtu() > info.mtu_capability()) {
    return mad::kBadValue;
  }
  if (subnet_.EndPort(index) == index) {
    if (wanted.lid() >= kFirstMulticastLid) return mad::kBadValue;
    info.set_key(wanted.key())
        .set_key_lease(wanted.key_lease())
        .set_key_protection(wanted.key_protection())
        .set_gid_prefix(wanted.gid_prefix())
        .set_lid(wanted.lid())
        .set_lmc(wanted.lmc())
        .set_manager_lid(wanted.manager_lid())
        .set_manager_sl(wanted.manager_sl())
        .set_subnet_timeout(wanted.subnet_timeout());
    if (wanted.reregister()) ++port.reregistrations;
    if (wanted.key_violations() == 0) port[Tally::kKeyViolations] = 0;
    if (wanted.pkey_violations() == 0) port[Tally::kPkeyViolations] = 0;
    if (wanted.qkey_violations() == 0) port[Tally::kQkeyViolations] = 0;
  } else {
    info.set_enforces_inbound(wanted.enforces_inbound())
        .set_enforces_outbound(wanted.enforces_outbound());
  }
  info.set_width_enabled(*width)
      .set_speed_enabled(*speed)
      .set_extended_enabled(*extended)
      .set_extended2_enabled(*extended2)
      .set_high_limit(wanted.high_limit())
      .set_stall_limits(wanted.stall_limits())
      .set_error_limits(wanted.error_limits());
  if (wanted.neighbor_mtu() != 0) info.set_neighbor_mtu(wanted.neighbor_mtu());
  if (wanted.lanes_in_use() != 0) info.set_lanes_in_use(wanted.lanes_in_use());
  if (state >= kArmed) info.set_state(state);
  if (physical != 0)
    info.set_physical_state(physical == mad::kDisabled ? mad::kDisabled : mad::kPolling);
  if (state == kDown || physical != 0) to_retrain_.push_back(index);
  // Software may be changing the mask meanwhile.
  port.info = info.set_capability_mask(port.info.capability_mask());
  NoteChange(index);
  return mad::kFine;
}

}  // namespace wick::emu::internal
