#include "wick/driver/address.h"

#include "absl/strings/str_format.h"
#include "wick/gid.h"
#include "wick/internal/channel/port_rules.h"
#include "wick/internal/objects/qp_state.h"
#include "wick/internet.h"

namespace wick {
namespace {

constexpr uint32_t kMagic = 0x57514131;  // "WQA1"
constexpr uint16_t kFirstMulticastLid = 0xc000;

// clang-format off
WICK_LAYOUT(AddressBytes, sizeof(QpAddress::Wire),
  (uint32_t, magic,        0x00)
  (uint8_t,  read_depth,   0x04, 31, 24)
  (uint32_t, qpn,          0x04, 23, 0)
  (bool,     ethernet,     0x08, 31)
  (bool,     grh_required, 0x08, 30)
  (uint32_t, psn,          0x08, 23, 0)
  (uint32_t, qkey,         0x0c)
  (uint16_t, mtu,          0x10, 31, 16)
  (uint16_t, lid,          0x10, 15, 0)
  (Mac,      mac,          0x14)
  (uint16_t, pkey,         0x1c, 15, 0)
  (Gid,      gid,          0x20));
// clang-format on

absl::Status CheckPartitions(uint16_t own, uint16_t peers) {
  using internal::PartitionOf;
  if (own == 0 || peers == 0) return absl::OkStatus();
  if (PartitionOf(own) != PartitionOf(peers)) {
    return absl::FailedPreconditionError(absl::StrFormat(
        "this end uses P_Key %#06x and the peer %#06x; give both one partition, with --pkey or "
        "DeviceOptions::pkey",
        own, peers));
  }
  if ((own | peers) & internal::kFullMember) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrFormat(
      "both ends are limited members of partition %#06x, and so may not talk to each other", own));
}

absl::StatusOr<Mac> NextHop(internal::DeviceState& device, const PortInfo& port,
                            const QpAddress& peer) {
  if (peer.gid == port.gid || internal::IsGroup(peer.gid)) return peer.mac;
  if (device.gateway) return device.gateway->Resolve();
  return device.channel->FindNextHop(port, peer.gid).value_or(peer.mac);
}

}  // namespace

QpAddress::Wire QpAddress::ToBytes() const {
  return std::bit_cast<Wire>(AddressBytes()
                                 .set_magic(kMagic)
                                 .set_read_depth(read_depth)
                                 .set_qpn(qpn)
                                 .set_ethernet(ethernet)
                                 .set_grh_required(grh_required)
                                 .set_psn(psn)
                                 .set_qkey(qkey)
                                 .set_mtu(mtu)
                                 .set_lid(lid)
                                 .set_mac(mac)
                                 .set_pkey(pkey)
                                 .set_gid(gid));
}

absl::StatusOr<QpAddress> QpAddress::FromBytes(Bytes bytes) {
  if (bytes.size() != sizeof(Wire)) {
    return absl::InvalidArgumentError(
        absl::StrFormat("a QP address has %d bytes, not %d", sizeof(Wire), bytes.size()));
  }
  const auto wire = fw::Load<AddressBytes>(bytes.data());
  if (wire.magic() != kMagic) return absl::InvalidArgumentError("these bytes are not a QP address");
  return QpAddress{wire.qpn(),        wire.psn(),      wire.qkey(),         wire.mtu(),
                   wire.read_depth(), wire.ethernet(), wire.grh_required(), wire.lid(),
                   wire.gid(),        wire.mac(),      wire.pkey()};
}

absl::Status internal::CheckServiceLevel(const PortInfo& port, uint8_t level) {
  return CheckRange("service_level", level, 0, port.ethernet ? 7 : 15);
}

absl::StatusOr<fw::AddressPath> internal::MakePath(DeviceState& device, const PortInfo& port,
                                                   const QpAddress& peer,
                                                   const PathOptions& options, uint32_t flow) {
  WICK_RETURN_IF_ERROR(CheckRange("the peer's QP number", peer.qpn, 0, fw::kQueueNumberMask));
  WICK_RETURN_IF_ERROR(CheckServiceLevel(port, options.service_level));
  if (peer.ethernet != port.ethernet) {
    return absl::InvalidArgumentError("one port is InfiniBand and the other is Ethernet");
  }
  const GlobalRoute global = {peer.gid, port.gid_index, options.hop_limit, options.traffic_class};
  if (!port.ethernet) {
    if (peer.lid == 0 || peer.lid >= kFirstMulticastLid) {
      return absl::InvalidArgumentError(absl::StrFormat(
          "the peer's LID is %#x; take its address after Device::WaitForPort", peer.lid));
    }
    WICK_RETURN_IF_ERROR(CheckPartitions(port.pkey, peer.pkey));
    const bool is_global = port.grh_required || peer.grh_required || options.global;
    return InfiniBandPath(peer.lid, options.service_level,
                          is_global ? std::optional(global) : std::nullopt);
  }
  if (IsIpv4(peer.gid) != IsIpv4(port.gid)) {
    return absl::InvalidArgumentError(absl::StrFormat("%s cannot reach %s: the IP versions differ",
                                                      FormatGid(port.gid), FormatGid(peer.gid)));
  }
  const uint32_t lowest = std::max<uint32_t>(device.roce_caps.r_roce_min_src_udp_port(), 0xc000);
  WICK_ASSIGN_OR_RETURN(const Mac next_hop, NextHop(device, port, peer));
  return RocePath(next_hop, options.service_level, global, lowest + flow % (0x10000 - lowest));
}

absl::StatusOr<AddressHandle> AddressHandle::Create(const Device& device, const QpAddress& peer,
                                                    const PathOptions& options) {
  const internal::Lock lock(StateOf(device)->mutex);
  WICK_ASSIGN_OR_RETURN(const PortInfo port, internal::RdmaPortOf(*StateOf(device)));
  WICK_ASSIGN_OR_RETURN(const fw::AddressPath path,
                        internal::MakePath(*StateOf(device), port, peer, options, peer.qpn));
  return AddressHandle(
      internal::VectorOf(path, port.ethernet).set_qkey(peer.qkey).set_dqp(peer.qpn));
}

absl::StatusOr<DcHandle> DcHandle::Create(const Device& device, const QpAddress& target,
                                          uint64_t access_key, const PathOptions& options) {
  WICK_ASSIGN_OR_RETURN(const AddressHandle path, AddressHandle::Create(device, target, options));
  return DcHandle(fw::AddressVector(path.vector()).set_dc_key(access_key));
}

absl::StatusOr<PortInfo> internal::RdmaPortOf(DeviceState& device) {
  WICK_ASSIGN_OR_RETURN(const PortInfo port, device.KnownPort());
  if (port.roce_is_off) {
    return absl::UnimplementedError(
        "RoCE is turned off on this function, which leaves only raw Ethernet; turn it on with "
        "'mstconfig set ROCE_CONTROL=2', or with devlink's enable_roce");
  }
  if (device.options.pkey && port.pkey == 0) {
    return absl::FailedPreconditionError(absl::StrFormat(
        "the port is not in partition %#06x; the subnet manager puts it there, before it is active",
        *device.options.pkey));
  }
  return port;
}

absl::StatusOr<QpAddress> internal::AddressOf(DeviceState& device, uint32_t qpn) {
  const Lock lock(device.mutex);
  WICK_ASSIGN_OR_RETURN(const PortInfo port, RdmaPortOf(device));
  return QpAddress{.qpn = qpn,
                   .mtu = port.mtu,
                   .read_depth = static_cast<uint8_t>(std::min(device.info.max_read_depth, 128U)),
                   .ethernet = port.ethernet,
                   .grh_required = port.grh_required,
                   .lid = port.lid,
                   .gid = port.gid,
                   .mac = port.mac,
                   .pkey = port.pkey};
}

}  // namespace wick
