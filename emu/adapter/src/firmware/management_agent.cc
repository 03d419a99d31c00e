#include "firmware/management_agent.h"

namespace wick::emu::internal {
namespace {

mad::NodeInfo DescribeLoneNode(const Card& card, const Port& port) {
  constexpr u8 kChannelAdapter = 1;
  return mad::NodeInfo()
      .set_base_version(1)
      .set_class_version(1)
      .set_node_type(kChannelAdapter)
      .set_ports(1)
      .set_system_guid(card.system_image_guid())
      .set_node_guid(port.guid())
      .set_port_guid(port.guid())
      .set_partitions(kPkeyTableSize)
      .set_device_id(card.model().device_id)
      .set_local_port(fw::kOwnPort)
      .set_vendor_id(port.guid() >> 40);
}

mad::PortInfo DescribePort(const Port& port) {
  mad::PortInfo link = port.DescribeLink();
  return link.set_gid_prefix(fw::Be64(Load<u64>(port.GidAt(0).data())))
      .set_lid(port.lid())
      .set_manager_lid(port.manager_lid())
      .set_capability_mask(link.capability_mask() | port.capability_mask)
      .set_local_port(fw::kOwnPort)
      .set_state(port.state())
      .set_physical_state(port.physical_state())
      .set_neighbor_mtu(mad::kMtu4096)
      .set_mtu_capability(mad::kMtu4096)
      .set_lanes(kFourDataLanes)
      .set_lanes_in_use(kFourDataLanes)
      .set_pkey_violations(port.counters.pkey_violations)
      .set_qkey_violations(port.counters.qkey_violations)
      .set_guids(kGidTableSize)
      .set_subnet_timeout(kSubnetTimeout);
}

// Gives the management status.
u16 Answer(mad::Mad& smp, const Card& card, Port& port) {
  const auto reply = [&](const auto& attribute) {
    fw::ByteArray<64> data{};
    Store(data.data(), attribute);
    smp.set_data(data);
    return u16{0};
  };
  if (smp.management_class() != mad::kLidRouted && smp.management_class() != mad::kDirectRouted) {
    return mad::kBadAttribute;
  }
  if (smp.method() == mad::kSet && smp.attribute() == mad::kPortInfo) {
    const auto wanted = Load<mad::PortInfo>(smp.data().data());
    const bool keeps_state = wanted.state() == fw::PortState{};
    if (!keeps_state &&
        (wanted.state() < fw::PortState::kArmed || wanted.state() > fw::PortState::kActive)) {
      return mad::kBadValue;
    }
    port.Configure(wanted.lid(), wanted.manager_lid(), keeps_state ? port.state() : wanted.state());
  } else if (smp.method() != mad::kGet) {
    return mad::kBadAttribute;
  }
  switch (smp.attribute()) {
    case mad::kNodeDescription: return reply(port.description);
    case mad::kNodeInfo: return reply(DescribeLoneNode(card, port));
    case mad::kPortInfo:
      return smp.modifier() % 256 > 1 ? u16{mad::kBadValue} : reply(DescribePort(port));
    case mad::kGuidInfo:
      return smp.modifier() != 0 ? u16{mad::kBadValue} : reply(fw::Be64(port.guid()));
    case mad::kPkeyTable:
      if (smp.modifier() >= kPkeyTableSize / 32) return mad::kBadValue;
      return reply(fw::Be16(port.PkeyAt(smp.modifier() * 32)));
    default: return mad::kBadAttribute;
  }
}

}  // namespace

mad::Mad AnswerManagement(mad::Mad request, const Card& card, Port& port) {
  const u16 status = Answer(request, card, port);
  return request.set_status(status).set_method(mad::kGet | mad::kResponse);
}

}  // namespace wick::emu::internal
