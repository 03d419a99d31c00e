#include "firmware/management_agent.h"

namespace wick::emu::internal {
namespace {

// clang-format off
WICK_LAYOUT(Smp, 256,
  (u8,                management_class, 0x00, 23, 16)
  (u8,                method,           0x00, 7, 0)
  (u16,               status,           0x04, 30, 16)
  (u16,               attribute,        0x10, 31, 16)
  (u32,               modifier,         0x14)
  (fw::ByteArray<64>, data,             0x40));

WICK_LAYOUT(NodeInfo, 64,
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
  (u64,           gid_prefix,      0x08)
  (u16,           lid,             0x10, 31, 16)
  (u16,           manager_lid,     0x10, 15, 0)
  (u32,           capability_mask, 0x14)
  (u8,            local_port,      0x1c, 31, 24)
  (u8,            width_enabled,   0x1c, 23, 16)
  (u8,            width_supported, 0x1c, 15, 8)
  (u8,            width_active,    0x1c, 7, 0)
  (fw::PortState, state,           0x20, 27, 24)
  (u8,            physical_state,  0x20, 23, 20)
  (u8,            speed_active,    0x20, 7, 4)
  (u8,            neighbor_mtu,    0x24, 31, 28)
  (u8,            lanes,           0x24, 23, 20)
  (u8,            mtu_capability,  0x28, 19, 16)
  (u8,            lanes_in_use,    0x28, 7, 4)
  (u16,           pkey_violations, 0x2c, 15, 0)
  (u16,           qkey_violations, 0x30, 31, 16)
  (u8,            guids,           0x30, 15, 8)
  (u8,            subnet_timeout,  0x30, 4, 0)
  (u8,            extended_speed,  0x3c, 15, 12));
// clang-format on

constexpr u8 kLidRouted = 0x01, kDirectRouted = 0x81;
constexpr u8 kGet = 0x01, kSet = 0x02, kResponse = 0x81;
constexpr u16 kNodeDescription = 0x10, kNodeInfo = 0x11, kGuidInfo = 0x14, kPortInfo = 0x15;
constexpr u16 kPkeyTable = 0x16;
constexpr u16 kBadAttribute = 0x0c, kBadValue = 0x1c;

NodeInfo DescribeNode(const Port& port, const Profile& profile) {
  constexpr u8 kChannelAdapter = 1;
  return NodeInfo()
      .set_base_version(1)
      .set_class_version(1)
      .set_node_type(kChannelAdapter)
      .set_ports(1)
      .set_system_guid(port.guid())
      .set_node_guid(port.guid())
      .set_port_guid(port.guid())
      .set_partitions(kPkeyTableSize)
      .set_device_id(profile.device_id)
      .set_local_port(1)
      .set_vendor_id(port.guid() >> 40);
}

PortInfo DescribePort(const Port& port) {
  constexpr u8 kWidth2x = 0x10, kQdr = 4, kExtendedHdr = 4, kMtu4096 = 5;
  return PortInfo()
      .set_gid_prefix(fw::Be64(Load<u64>(port.GidAt(0).data())))
      .set_lid(port.lid())
      .set_manager_lid(port.manager_lid())
      .set_capability_mask(port.capability_mask)
      .set_local_port(1)
      .set_width_enabled(kWidth2x)
      .set_width_supported(kWidth2x)
      .set_width_active(kWidth2x)
      .set_state(port.state())
      .set_physical_state(port.state() == fw::PortState::kDown ? kPhysicalDisabled
                                                               : kPhysicalLinkUp)
      .set_speed_active(kQdr)
      .set_extended_speed(kExtendedHdr)
      .set_neighbor_mtu(kMtu4096)
      .set_mtu_capability(kMtu4096)
      .set_lanes(kFourDataLanes)
      .set_lanes_in_use(kFourDataLanes)
      .set_pkey_violations(port.counters.pkey_violations)
      .set_qkey_violations(port.counters.qkey_violations)
      .set_guids(kGidTableSize)
      .set_subnet_timeout(kSubnetTimeout);
}

// Gives the management status.
u16 Answer(Smp& smp, Port& port, const Profile& profile) {
  const auto reply = [&](const auto& attribute) {
    fw::ByteArray<64> data{};
    Store(data.data(), attribute);
    smp.set_data(data);
    return u16{0};
  };
  if (smp.management_class() != kLidRouted && smp.management_class() != kDirectRouted) {
    return kBadAttribute;
  }
  if (smp.method() == kSet && smp.attribute() == kPortInfo) {
    const auto wanted = Load<PortInfo>(smp.data().data());
    const bool keeps_state = wanted.state() == fw::PortState{};
    if (!keeps_state &&
        (wanted.state() < fw::PortState::kArmed || wanted.state() > fw::PortState::kActive)) {
      return kBadValue;
    }
    port.Configure(wanted.lid(), wanted.manager_lid(), keeps_state ? port.state() : wanted.state());
  } else if (smp.method() != kGet) {
    return kBadAttribute;
  }
  switch (smp.attribute()) {
    case kNodeDescription: return reply(port.description);
    case kNodeInfo: return reply(DescribeNode(port, profile));
    case kPortInfo: return smp.modifier() % 256 > 1 ? kBadValue : reply(DescribePort(port));
    case kGuidInfo: return smp.modifier() != 0 ? kBadValue : reply(fw::Be64(port.guid()));
    case kPkeyTable:
      if (smp.modifier() >= kPkeyTableSize / 32) return kBadValue;
      return reply(fw::Be16(Port::PkeyAt(smp.modifier() * 32)));
    default: return kBadAttribute;
  }
}

}  // namespace

Mad AnswerManagement(const Mad& request, Port& port, const Profile& profile) {
  auto smp = Load<Smp>(request.data());
  const u16 status = Answer(smp, port, profile);
  return Load<Mad>(&smp.set_status(status).set_method(kResponse));
}

}  // namespace wick::emu::internal
