// InfiniBand's management datagrams: the headers, attributes and records that Wick uses.
#pragma once

#include <algorithm>

#include "wick/fw/layout.h"
#include "wick/port_state.h"

namespace wick::internal::mad {

using fw::ByteArray;
using fw::u16;
using fw::u32;
using fw::u64;
using fw::u8;

inline constexpr u32 kBytes = 256, kHeaderBytes = 24, kRmppHeaderEnd = 36, kRecordsStart = 56;
inline constexpr u32 kGeneralQkey = 0x80010000;
inline constexpr u16 kPermissiveLid = 0xffff;
inline constexpr u8 kMtu256 = 1, kMtu2048 = 4, kMtu4096 = 5;  // The codes of MTUs.
inline constexpr u32 kIsManager = 1 << 1;                     // In a port's capability mask.
// Services that software announces: subnet manager, CM, SNMP, device management, vendor classes.
inline constexpr u32 kSoftwareCapabilities = kIsManager | 1 << 16 | 1 << 17 | 1 << 19 | 1 << 20;

enum Class : u8 { kLidRouted = 1, kAdministration = 3, kPerformance = 4, kDirectRouted = 0x81 };
enum Method : u8 {
  kGet = 1,
  kSet = 2,
  kTrap = 5,
  kTrapRepress = 7,
  kGetTable = 0x12,
  kDelete = 0x15,
  kResponse = 0x80,  // A bit that is added to a request's method.
};
enum Status : u16 {
  kFine = 0,
  kBadMethod = 0x08,
  kBadAttribute = 0x0c,
  kBadValue = 0x1c,
  kNoResources = 0x100,
  kBadRequest = 0x200,
  kNoRecords = 0x300,
  kTooManyRecords = 0x400,
};
enum Attribute : u16 {
  kClassPortInfo = 0x01,
  kNotice = 0x02,
  kNodeDescription = 0x10,
  kNodeInfo = 0x11,
  kSwitchInfo = 0x12,
  kGuidInfo = 0x14,
  kPortInfo = 0x15,
  kPkeyTable = 0x16,
  kLaneMap = 0x17,
  kArbitrationTable = 0x18,
  kLinearTable = 0x19,
  kMulticastTable = 0x1b,
  kManagerInfo = 0x20,
  kPortCounters = 0x12,
  kWidePortCounters = 0x1d,
  kNodeRecord = 0x11,
  kPortRecord = 0x12,
  kPathRecord = 0x35,
  kMemberRecord = 0x38,
};
enum PhysicalState : u8 { kPolling = 2, kDisabled = 3, kLinkUp = 5 };
enum RmppType : u8 { kData = 1, kAck = 2 };

using Data = ByteArray<64>;

// clang-format off
WICK_LAYOUT(Mad, kBytes,
  (u8,   base_version,     0x00, 31, 24)
  (u8,   management_class, 0x00, 23, 16)
  (u8,   class_version,    0x00, 15, 8)
  (u8,   method,           0x00, 7, 0)
  (u16,  status,           0x04, 30, 16)
  (u64,  transaction,      0x08)
  (u32,  agent,            0x08)  // The sender's half of the transaction.
  (u16,  attribute,        0x10, 31, 16)
  (u32,  modifier,         0x14)
  // Subnet management.
  (bool, is_returning,     0x04, 31)
  (u8,   hop_pointer,      0x04, 15, 8)
  (u8,   hop_count,        0x04, 7, 0)
  (u64,  key,              0x18)
  (u16,  directed_slid,    0x20, 31, 16)
  (u16,  directed_dlid,    0x20, 15, 0)
  (Data, data,             0x40)
  (Data, path,             0x80)
  (Data, return_path,      0xc0)
  // Messages of many packets.
  (u8,   rmpp_version,     0x18, 31, 24)
  (u8,   rmpp_type,        0x18, 23, 16)
  (u8,   rmpp_time,        0x18, 15, 11)
  (bool, is_last,          0x18, 10)
  (bool, is_first,         0x18, 9)
  (bool, is_rmpp,          0x18, 8)
  (u32,  segment,          0x1c)
  (u32,  length_or_window, 0x20)
  (u32,  oui,              0x24, 23, 0)
  // Administration.
  (u16,  record_words,     0x2c, 31, 16)  // In units of eight bytes.
  (u64,  components,       0x30)
  (ByteArray<200>, record, kRecordsStart));

WICK_LAYOUT(NodeInfo, 40,
  (u8,  base_version,  0x00, 31, 24)
  (u8,  class_version, 0x00, 23, 16)
  (u8,  node_type,     0x00, 15, 8)
  (u8,  ports,         0x00, 7, 0)
  (u64, system_guid,   0x04)
  (u64, node_guid,     0x0c)
  (u64, port_guid,     0x14)
  (u16, partitions,    0x1c, 31, 16)
  (u16, device_id,     0x1c, 15, 0)
  (u8,  local_port,    0x24, 31, 24)
  (u32, vendor_id,     0x24, 23, 0));

WICK_LAYOUT(PortInfo, 64,
  (u64,           key,                0x00)
  (u64,           gid_prefix,         0x08)
  (u16,           lid,                0x10, 31, 16)
  (u16,           manager_lid,        0x10, 15, 0)
  (u32,           capability_mask,    0x14)
  (u16,           key_lease,          0x18, 15, 0)
  (u8,            local_port,         0x1c, 31, 24)
  (u8,            width_enabled,      0x1c, 23, 16)
  (u8,            width_supported,    0x1c, 15, 8)
  (u8,            width_active,       0x1c, 7, 0)
  (u8,            speed_supported,    0x20, 31, 28)
  (fw::PortState, state,              0x20, 27, 24)
  (u8,            physical_state,     0x20, 23, 20)
  (u8,            state_when_down,    0x20, 19, 16)
  (u8,            key_protection,     0x20, 15, 14)
  (u8,            lmc,                0x20, 10, 8)
  (u8,            speed_active,       0x20, 7, 4)
  (u8,            speed_enabled,      0x20, 3, 0)
  (u8,            neighbor_mtu,       0x24, 31, 28)
  (u8,            manager_sl,         0x24, 27, 24)
  (u8,            lanes,              0x24, 23, 20)
  (u8,            high_limit,         0x24, 15, 8)
  (u8,            high_entries,       0x24, 7, 0)
  (u8,            low_entries,        0x28, 31, 24)
  (u8,            mtu_capability,     0x28, 19, 16)
  (u8,            stall_limits,       0x28, 15, 8)
  (u8,            lanes_in_use,       0x28, 7, 4)
  (bool,          enforces_inbound,   0x28, 3)
  (bool,          enforces_outbound,  0x28, 2)
  (u16,           key_violations,     0x2c, 31, 16)
  (u16,           pkey_violations,    0x2c, 15, 0)
  (u16,           qkey_violations,    0x30, 31, 16)
  (u8,            guids,              0x30, 15, 8)
  (bool,          reregister,         0x30, 7)
  (u8,            subnet_timeout,     0x30, 4, 0)
  (u8,            response_time,      0x34, 28, 24)
  (u8,            error_limits,       0x34, 23, 16)
  (u16,           capability_mask2,   0x3c, 31, 16)
  (u8,            extended_speed,     0x3c, 15, 12)
  (u8,            extended_supported, 0x3c, 11, 8)
  (u8,            extended_enabled,   0x3c, 4, 0)
  // XDR has fields of its own. Where it runs, those above say NDR.
  (u8,            extended2_speed,     0x38, 30, 29)
  (u8,            extended2_supported, 0x38, 28, 27)
  (u8,            extended2_enabled,   0x38, 26, 24));

WICK_LAYOUT(SwitchInfo, 20,
  (u16,  linear_capacity,    0x00, 31, 16)
  (u16,  multicast_capacity, 0x04, 31, 16)
  (u16,  linear_top,         0x04, 15, 0)
  (u8,   lifetime,           0x08, 7, 3)
  (bool, has_port_changed,   0x08, 2)
  (u16,  partitions,         0x0c, 15, 0)
  (bool, can_enforce_inbound,  0x10, 31)
  (bool, can_enforce_outbound, 0x10, 30));

WICK_LAYOUT(Notice, 64,
  (bool, is_generic,      0x00, 31)
  (u8,   type,            0x00, 30, 24)
  (u32,  producer,        0x00, 23, 0)
  (u16,  trap,            0x04, 31, 16)
  (u16,  issuer_lid,      0x04, 15, 0)
  (u16,  switch_lid,      0x08, 15, 0)
  (u16,  lid,             0x0c, 31, 16)
  (u32,  capability_mask, 0x10)
  (u8,   method,          0x10, 31, 24)
  (u16,  attribute,       0x10, 15, 0)
  (u32,  modifier,        0x14)
  (u64,  key,             0x18));

WICK_LAYOUT(NodeRecord, 112,
  (u16,      lid,         0x00, 31, 16)
  (NodeInfo, info,        0x04)
  (Data,     description, 0x2c));

WICK_LAYOUT(PortRecord, 72,
  (u16,      lid,  0x00, 31, 16)
  (u8,       port, 0x00, 15, 8)
  (PortInfo, info, 0x04));

// In PathRecord and MemberRecord, the MTU, rate and lifetime have a selector in their top two bits.
WICK_LAYOUT(PathRecord, 64,
  (u64,  service_id, 0x00)
  (Gid,  dgid,       0x08)
  (Gid,  sgid,       0x18)
  (u16,  dlid,       0x28, 31, 16)
  (u16,  slid,       0x28, 15, 0)
  (u8,   hop_limit,  0x2c, 7, 0)
  (bool, reversible, 0x30, 23)
  (u8,   paths,      0x30, 22, 16)
  (u16,  pkey,       0x30, 15, 0)
  (u8,   sl,         0x34, 19, 16)
  (u8,   mtu,        0x34, 15, 8)
  (u8,   rate,       0x34, 7, 0)
  (u8,   lifetime,   0x38, 31, 24));

WICK_LAYOUT(MemberRecord, 56,
  (Gid, mgid,       0x00)
  (Gid, port_gid,   0x10)
  (u32, qkey,       0x20)
  (u16, mlid,       0x24, 31, 16)
  (u8,  mtu,        0x24, 15, 8)
  (u16, pkey,       0x28, 31, 16)
  (u8,  rate,       0x28, 15, 8)
  (u8,  lifetime,   0x28, 7, 0)
  (u8,  sl,         0x2c, 31, 28)
  (u8,  scope,      0x30, 31, 28)
  (u8,  join_state, 0x30, 27, 24));
// clang-format on

inline constexpr u8 kExactly = 2 << 6, kSelectedValue = 0x3f;

// Which fields of a record a query gives.
namespace component {
inline constexpr u64 kNodeLid = 1 << 0, kNodeType = 1 << 4, kNodeGuid = 1 << 7, kPortGuid = 1 << 8;
inline constexpr u64 kEndPortLid = 1 << 0, kPortNumber = 1 << 1, kCapabilityMask = 1 << 7;
inline constexpr u64 kDgid = 1 << 2, kSgid = 1 << 3, kDlid = 1 << 4, kSlid = 1 << 5;
inline constexpr u64 kReversible = 1 << 11, kPaths = 1 << 12, kPathPkey = 1 << 13;
inline constexpr u64 kMgid = 1 << 0, kPortGid = 1 << 1, kQkey = 1 << 2, kGroupMtu = 1 << 5;
inline constexpr u64 kTrafficClass = 1 << 6, kGroupPkey = 1 << 7, kGroupSl = 1 << 12;
inline constexpr u64 kFlowLabel = 1 << 13, kJoinState = 1 << 16;
}  // namespace component

// An attribute or record as the bytes of the field that holds it, and back.
template <class To, class From>
To Recast(const From& from) {
  To to{};
  std::memcpy(static_cast<void*>(&to), &from, std::min(sizeof(To), sizeof(From)));
  return to;
}

inline bool IsSubnetClass(u8 kind) { return kind == kLidRouted || kind == kDirectRouted; }
inline bool HasOui(u8 kind) { return kind >= 0x30 && kind <= 0x4f; }
inline bool MayUseRmpp(u8 kind) { return kind == kAdministration || HasOui(kind); }
inline bool IsResponse(const Mad& mad) {
  return (mad.method() & kResponse) != 0 || mad.method() == kTrapRepress;
}

// Where a class's data starts. A message of many packets (RMPP) repeats all before that in each.
inline u32 DataStart(u8 kind) { return kind == kAdministration ? kRecordsStart : 40; }

inline u32 SegmentsOf(Bytes whole) {
  const u32 start = DataStart(whole[1]), room = kBytes - start;
  return std::max<u32>(1, (whole.size() - start + room - 1) / room);
}

// Segments count from 1.
inline Mad SegmentOf(Bytes whole, u32 number) {
  constexpr u8 kNoTime = 0x1f;
  const u32 start = DataStart(whole[1]), room = kBytes - start, count = SegmentsOf(whole);
  const Bytes rest = whole.subspan(start + size_t{number - 1} * room);
  Mad mad;
  std::copy_n(rest.begin(), std::min<size_t>(room, rest.size()),
              std::copy_n(whole.begin(), start, fw::AsMutableBytes(mad).begin()));
  const bool has_length = number == 1 || number == count;
  return mad.set_rmpp_version(1)
      .set_rmpp_type(kData)
      .set_rmpp_time(kNoTime)
      .set_is_rmpp(true)
      .set_is_first(number == 1)
      .set_is_last(number == count)
      .set_segment(number)
      .set_length_or_window(
          has_length ? rest.size() + size_t{count - number + 1} * (start - kRmppHeaderEnd) : 0);
}

// How a link runs.
struct LinkRate {
  static constexpr const char* kSpeedNames[] = {"SDR", "DDR", "QDR", "FDR",
                                                "EDR", "HDR", "NDR", "XDR"};
  // The widths are in the order of their bits in PortInfo.
  static constexpr u8 kPlainSpeeds = 3, kWidths[] = {1, 4, 8, 12, 2};
  static constexpr u8 kExtendedSpeeds = 4;

  static LinkRate Of(const PortInfo& port) {
    const auto top = [](u8 mask) { return static_cast<u8>(std::bit_width(mask | 1U) - 1); };
    constexpr u8 kKnownWidths = (1 << std::size(kWidths)) - 1;
    const u8 speed = port.extended2_speed() != 0  ? kPlainSpeeds + kExtendedSpeeds
                     : port.extended_speed() != 0 ? kPlainSpeeds + top(port.extended_speed())
                                                  : top(port.speed_active());
    return {kWidths[top(port.width_active() & kKnownWidths)], speed};
  }
  // The signal's rate is the one that is advertised. The data's is what line coding leaves of it.
  double signal_gbps() const {
    return width * std::array{2.5, 5., 10., 14., 25., 50., 100., 200.}[speed];
  }
  double data_gbps() const {
    return width * std::array{2., 4., 8., 13.64, 25., 50., 100., 200.}[speed];
  }
  bool operator==(const LinkRate&) const = default;

  u8 width = 4;
  u8 speed = 5;  // An index of kSpeedNames.
};

}  // namespace wick::internal::mad
