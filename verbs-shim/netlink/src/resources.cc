#include "wick/internal/netlink/resources.h"

#include <infiniband/verbs.h>

namespace wick::shim::netlink {
namespace {

// Linux's inner numbers for the types of QP 0 and QP 1.
constexpr uint8_t kSubnetQpType = 0, kGeneralServicesQpType = 1;

}  // namespace

void AppendEntry(const Builder& entry, Datagram& list) {
  list.insert(list.end(), entry.bytes().begin(), entry.bytes().end());
}

Datagram ResourcesOfNode(const AdapterView& view) {
  const AdapterView::Census census = Check(view.TakeCensus());
  for (const uint32_t pid : census.silent) {
    Say(absl::StrFormat("process %d is stopped, so its resources are left out", pid));
  }
  Datagram list;
  for (const uint8_t type : {kSubnetQpType, kGeneralServicesQpType}) {
    if (type == kSubnetQpType && view.settings.is_ethernet) continue;
    AppendEntry(Builder(RDMA_NLDEV_ATTR_RES_QP_ENTRY)
                    .Put<uint32_t>(RDMA_NLDEV_ATTR_PORT_INDEX, fw::kOwnPort)
                    .Put<uint32_t>(RDMA_NLDEV_ATTR_RES_LQPN, type == kSubnetQpType ? 0 : 1)
                    .Put<uint32_t>(RDMA_NLDEV_ATTR_RES_SQ_PSN, 0)
                    .Put<uint8_t>(RDMA_NLDEV_ATTR_RES_TYPE, type)
                    .Put<uint8_t>(RDMA_NLDEV_ATTR_RES_STATE, IBV_QPS_RTS)
                    .PutText(RDMA_NLDEV_ATTR_RES_KERN_NAME, "ib_core"),
                list);
  }
  list.insert(list.end(), census.lists.begin(), census.lists.end());
  return list;
}

}  // namespace wick::shim::netlink
