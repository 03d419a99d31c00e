#include "wick/internal/mad/path.h"

namespace wick::shim {
namespace {

constexpr uint8_t kDefaultHopLimit = 64;

}  // namespace

ib_uverbs_ah_attr Path::ToAddress() const {
  ib_uverbs_ah_attr address{};
  address.dlid = dlid;
  address.sl = service_level;
  address.port_num = fw::kOwnPort;
  address.is_global = is_global;
  if (!is_global) return address;
  address.grh = {{}, flow_label, gid_index, hop_limit, traffic_class, 0};
  fw::Store(address.grh.dgid, dgid);
  return address;
}

ib_user_path_rec Path::ToRecord() const {
  constexpr uint8_t kExactly = 2;
  ib_user_path_rec record{};
  fw::Store(record.dgid, dgid);
  fw::Store(record.sgid, sgid);
  record.dlid = htons(dlid);
  record.slid = htons(slid);
  record.flow_label = htonl(flow_label);
  record.reversible = record.numb_path = 1;
  record.pkey = kDefaultPkey;
  record.hop_limit = hop_limit;
  record.traffic_class = traffic_class;
  record.sl = service_level;
  record.mtu_selector = record.rate_selector = record.packet_life_time_selector = kExactly;
  record.mtu = mtu;
  record.rate = rate;
  record.packet_life_time = packet_lifetime;
  return record;
}

Gid OwnAddress(const Hca& hca, sa_family_t family) {
  if (family != AF_INET6) return Ipv4Gid(hca.port.address());
  return internal::LinkLocalGid(
      hca.port.is_ethernet() ? hca.port.mac() : internal::NodeMac(hca.port.settings.port_id));
}

Path PathFrom(const Hca& hca, sa_family_t family) {
  const PortInfo port = hca.port.Query();
  Path path = {.sgid = port.gid,
               .slid = port.lid,
               .is_global = port.ethernet || port.grh_required,
               .mtu = internal::MtuCode(port.mtu)};
  if (path.is_global) path.hop_limit = kDefaultHopLimit;
  if (port.ethernet) {
    path.sgid = OwnAddress(hca, family);
    path.gid_index = hca.port.FindGid(path.sgid, IB_UVERBS_GID_TYPE_ROCE_V2).value_or(0);
  }
  return path;
}

}  // namespace wick::shim
