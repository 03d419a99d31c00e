#include "differential/world.h"

#include <sys/mman.h>

namespace differential {

World::World() {
  verbs::Must(ibv_query_port(context(), 1, &port), "ibv_query_port");
  verbs::Must(mprotect(memory.at(kWritable), verbs::kPage, PROT_READ), "mprotect");
  verbs::Must(mprotect(memory.at(kReadable), verbs::kPage, PROT_NONE), "mprotect");
}

ibv_ah_attr World::DrawAddress(Call& call) const {
  const bool is_roce = port.link_layer == IBV_LINK_LAYER_ETHERNET;
  ibv_ah_attr address{};
  call.Set(address.port_num, "port", {1}, {0, 2});
  call.Set(address.sl, "sl", {0, 3}, {15, 16, 255});
  call.Set(address.static_rate, "rate", {0}, {1, 2, 16, 24, 200});
  if (is_roce) {
    call.Set(address.is_global, "global", {1}, {0});
    call.Set(address.grh.sgid_index, "gid", {0, 1, 2, 3}, {7, 255});
  } else {
    call.Set(address.dlid, "dlid", {port.lid}, {0, 77});
    call.Set(address.is_global, "global", {0, 0, 1});
    call.Set(address.grh.sgid_index, "gid", {0}, {1, 255});
  }
  call.Set(address.grh.hop_limit, "hops", {1, 64}, {0});
  call.Set(address.grh.traffic_class, "class", {0, 104});
  // Without a flow label, each side would make one out of its own QP numbers.
  address.grh.flow_label = 5;
  const int own = is_roce && address.grh.sgid_index < 4 ? address.grh.sgid_index : 0;
  verbs::Must(ibv_query_gid(context(), 1, own, &address.grh.dgid), "ibv_query_gid");
  return address;
}

}  // namespace differential
