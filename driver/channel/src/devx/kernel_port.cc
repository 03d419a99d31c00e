#include "devx/kernel_port.h"

#include <ifaddrs.h>
#include <infiniband/mlx5dv.h>
#include <net/if.h>
#include <netinet/in.h>
#include <netpacket/packet.h>

#include <filesystem>

#include "absl/strings/str_format.h"
#include "wick/internal/channel/port_rules.h"
#include "wick/internet.h"

namespace wick::internal {
namespace {

bool IsEthernet(const ibv_port_attr& attributes) {
  return attributes.link_layer == IBV_LINK_LAYER_ETHERNET;
}

}  // namespace

absl::StatusOr<ibv_port_attr> KernelPort::QueryAttributes() const {
  ibv_port_attr attributes{};
  if (const int error = ibv_query_port(&context_, fw::kOwnPort, &attributes)) {
    return absl::ErrnoToStatus(error, "cannot query the port");
  }
  return attributes;
}

absl::StatusOr<uint32_t> KernelPort::QueryLinkMtu(const ibv_port_attr& attributes) const {
  if (!IsEthernet(attributes)) return 128U << attributes.active_mtu;
  // The network device keeps the vport's MTU equal to its own.
  WICK_ASSIGN_OR_RETURN(const auto vport, Call(channel_, fw::QueryNicVportContext()));
  return std::max<uint32_t>(vport.nic_vport_context().mtu(), kFrameOverhead) - kFrameOverhead;
}

absl::Status KernelPort::CheckOptions() const {
  if (options_.gateway) {
    return absl::InvalidArgumentError(
        "on DevX the kernel's routes give the next hop; drop the gateway, and see 'ip route'");
  }
  WICK_ASSIGN_OR_RETURN(const ibv_port_attr attributes, QueryAttributes());
  WICK_ASSIGN_OR_RETURN(const uint32_t mtu, QueryLinkMtu(attributes));
  return CheckPortOptions(options_, IsEthernet(attributes),
                          IsEthernet(attributes) ? mtu : kLargestPathMtu);
}

absl::StatusOr<PortInfo> KernelPort::Query() const {
  WICK_ASSIGN_OR_RETURN(const ibv_port_attr attributes, QueryAttributes());
  PortInfo port{.ethernet = IsEthernet(attributes),
                .state = static_cast<fw::PortState>(attributes.state),
                .lid = attributes.lid,
                .manager_lid = attributes.sm_lid,
                .grh_required = (attributes.flags & IBV_QPF_GRH_REQUIRED) != 0,
                .roce_is_off = IsEthernet(attributes) && attributes.gid_tbl_len == 0};
  WICK_ASSIGN_OR_RETURN(const uint32_t mtu, QueryLinkMtu(attributes));
  SetMtus(options_, mtu, port);
  if (port.roce_is_off) {
    WICK_RETURN_IF_ERROR(DescribeWithoutRoce(port));
    return port;
  }
  port.mtu = std::min(port.mtu, 128U << attributes.active_mtu);
  WICK_RETURN_IF_ERROR(ChooseGid(std::min(attributes.gid_tbl_len, 256), port));
  if (port.ethernet) {
    const auto question = fw::QueryRoceAddress()
                              .set_roce_address_index(port.gid_index)
                              .set_vhca_port_num(fw::kOwnPort);
    WICK_ASSIGN_OR_RETURN(const auto entry, Call(channel_, question));
    port.mac = entry.roce_address().source_mac();
    return port;
  }
  const auto read = [this](uint16_t index) -> absl::StatusOr<uint16_t> {
    __be16 pkey = 0;
    if (ibv_query_pkey(&context_, fw::kOwnPort, index, &pkey) == 0) return fw::Be16(pkey);
    return absl::ErrnoToStatus(errno, "cannot read the port's P_Keys");
  };
  WICK_RETURN_IF_ERROR(ChoosePkey(options_, attributes.pkey_tbl_len, read, port));
  return port;
}

// On RoCE: the address asked for, else the first IPv4 one, else any, all of version 2.
absl::Status KernelPort::ChooseGid(int table_size, PortInfo& port) const {
  bool found = false;
  for (int index = 0; index < table_size; ++index) {
    ibv_gid_entry entry{};
    if (ibv_query_gid_ex(&context_, fw::kOwnPort, index, &entry, 0) != 0) continue;
    const auto gid = fw::Load<Gid>(entry.gid.raw);
    if (port.ethernet &&
        (entry.gid_type != IBV_GID_TYPE_ROCE_V2 || options_.roce_address.value_or(gid) != gid)) {
      continue;
    }
    if (!std::exchange(found, true) || IsIpv4(gid)) {
      port.gid = gid;
      port.gid_index = index;
      port.interface_index = entry.ndev_ifindex;
    }
    if (!port.ethernet || IsIpv4(gid)) break;
  }
  if (found || !port.ethernet) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrFormat(
      "the port has no RoCEv2 address%s; give its network device one with 'sudo ip address add'",
      options_.roce_address ? " " + FormatGid(*options_.roce_address) : ""));
}

// Without RoCE there is no GID table, so the addresses come from the function's network device.
absl::Status KernelPort::DescribeWithoutRoce(PortInfo& port) const {
  std::error_code error;
  const std::filesystem::directory_iterator devices(
      std::filesystem::path(context_.device->ibdev_path) / "device/net", error);
  const std::string name = devices != end(devices) ? devices->path().filename() : "";
  port.interface_index = if_nametoindex(name.c_str());
  ifaddrs* first = nullptr;
  if (port.interface_index == 0 || getifaddrs(&first) != 0) {
    return absl::FailedPreconditionError("the function has no network device in this namespace");
  }
  const Owned<ifaddrs, freeifaddrs> addresses(first);
  port.gid = options_.roce_address.value_or(Gid{});
  for (const ifaddrs* each = first; each != nullptr; each = each->ifa_next) {
    if (each->ifa_addr == nullptr || each->ifa_name != name) continue;
    if (each->ifa_addr->sa_family == AF_PACKET) {
      port.mac = fw::Load<Mac>(fw::Load<sockaddr_ll>(each->ifa_addr).sll_addr);
    } else if (each->ifa_addr->sa_family == AF_INET && port.gid == Gid{}) {
      port.gid = Ipv4Gid(fw::Be32(fw::Load<sockaddr_in>(each->ifa_addr).sin_addr.s_addr));
    }
  }
  return absl::OkStatus();
}

// The kernel resolves an address handle by its routes and neighbours. A peer under VFIO may answer
// no ARP, and the MAC address in its QpAddress is then used.
std::optional<Mac> KernelPort::FindNextHop(const PortInfo& port, const Gid& peer) {
  if (silent_peers_.contains(peer)) return std::nullopt;
  if (!pd_) pd_.reset(ibv_alloc_pd(&context_));
  ibv_ah_attr wanted{};
  wanted.is_global = 1;
  wanted.port_num = fw::kOwnPort;
  wanted.grh.sgid_index = port.gid_index;
  wanted.grh.hop_limit = 1;
  fw::Store(wanted.grh.dgid.raw, peer);
  const Owned<ibv_ah, ibv_destroy_ah> handle(pd_ ? ibv_create_ah(pd_.get(), &wanted) : nullptr);
  mlx5dv_ah details{};
  mlx5dv_obj question{};
  question.ah = {handle.get(), &details};
  if (handle && mlx5dv_init_obj(&question, MLX5DV_OBJ_AH) == 0) {
    return fw::Load<Mac>(details.av->rmac);
  }
  Warn(options_, absl::StrFormat("the kernel finds no next hop to %s (%s); sending to the MAC "
                                 "address that came with it",
                                 FormatGid(peer), std::generic_category().message(errno)));
  silent_peers_.insert(peer);
  return std::nullopt;
}

}  // namespace wick::internal
