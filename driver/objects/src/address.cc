#include "wick/driver/address.h"

#include "absl/strings/str_format.h"
#include "wick/gid.h"
#include "wick/internal/objects/qp_state.h"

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
  (Gid,      gid,          0x20));
// clang-format on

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
                                 .set_gid(gid));
}

absl::StatusOr<QpAddress> QpAddress::FromBytes(Bytes bytes) {
  if (bytes.size() != sizeof(Wire)) {
    return absl::InvalidArgumentError(
        absl::StrFormat("a QP address has %d bytes, not %d", sizeof(Wire), bytes.size()));
  }
  const auto wire = fw::Load<AddressBytes>(bytes.data());
  if (wire.magic() != kMagic) return absl::InvalidArgumentError("these bytes are not a QP address");
  return QpAddress{wire.qpn(),      wire.psn(),          wire.qkey(), wire.mtu(), wire.read_depth(),
                   wire.ethernet(), wire.grh_required(), wire.lid(),  wire.gid(), wire.mac()};
}

absl::StatusOr<fw::AddressPath> internal::MakePath(const DeviceState& device, const PortInfo& port,
                                                   const QpAddress& peer,
                                                   const PathOptions& options, uint32_t flow) {
  WICK_RETURN_IF_ERROR(CheckRange("the peer's QP number", peer.qpn, 0, fw::kQueueNumberMask));
  WICK_RETURN_IF_ERROR(
      CheckRange("service_level", options.service_level, 0, port.ethernet ? 7 : 15));
  if (peer.ethernet != port.ethernet) {
    return absl::InvalidArgumentError("one port is InfiniBand and the other is Ethernet");
  }
  const GlobalRoute global = {peer.gid, port.gid_index, options.hop_limit, options.traffic_class};
  if (!port.ethernet) {
    if (peer.lid == 0 || peer.lid >= kFirstMulticastLid) {
      return absl::InvalidArgumentError(absl::StrFormat(
          "the peer's LID is %#x; take its address after Device::WaitForPort", peer.lid));
    }
    const bool is_global = port.grh_required || peer.grh_required || options.global;
    return InfiniBandPath(peer.lid, options.service_level,
                          is_global ? std::optional(global) : std::nullopt);
  }
  if (IsIpv4(peer.gid) != IsIpv4(port.gid)) {
    return absl::InvalidArgumentError(absl::StrFormat("%s cannot reach %s: the IP versions differ",
                                                      FormatGid(port.gid), FormatGid(peer.gid)));
  }
  const uint32_t lowest = std::max<uint32_t>(device.roce_caps.r_roce_min_src_udp_port(), 0xc000);
  return RocePath(peer.mac, options.service_level, global, lowest + flow % (0x10000 - lowest));
}

absl::StatusOr<AddressHandle> AddressHandle::Create(const Device& device, const QpAddress& peer,
                                                    const PathOptions& options) {
  WICK_ASSIGN_OR_RETURN(const PortInfo port, device.QueryPort());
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

absl::StatusOr<QpAddress> internal::AddressOf(DeviceState& device, uint32_t qpn) {
  const Lock lock(device.mutex);
  WICK_ASSIGN_OR_RETURN(const PortInfo port, device.channel->QueryPort());
  return QpAddress{.qpn = qpn,
                   .mtu = port.mtu,
                   .read_depth = static_cast<uint8_t>(std::min(device.info.max_read_depth, 128U)),
                   .ethernet = port.ethernet,
                   .grh_required = port.grh_required,
                   .lid = port.lid,
                   .gid = port.gid,
                   .mac = port.mac};
}

}  // namespace wick
