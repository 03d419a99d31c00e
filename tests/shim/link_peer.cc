// The far end of a link that a test cuts. It accepts every connection, and offers a page to write.
#include "shim/link_peer.h"

#include <iostream>

#include "shim/verbs.h"

namespace verbs {
namespace {

struct Accepted {
  std::shared_ptr<rdma_cm_id> with_qp;
  std::shared_ptr<ibv_mr> region;
};

Accepted Accept(rdma_cm_id* id, const Memory& page) {
  Accepted accepted = {AddQp(id), nullptr};
  accepted.region =
      Own(ibv_reg_mr(id->pd, page.at(), page.size(), kAllAccess), ibv_dereg_mr, "ibv_reg_mr");
  const PeerBuffer offer = {page.at(), accepted.region->rkey};
  rdma_conn_param parameters = Parameters({reinterpret_cast<const char*>(&offer), sizeof(offer)});
  Must(rdma_accept(id, &parameters), "rdma_accept");
  return accepted;
}

[[noreturn]] void Serve() {
  const auto channel = Own(rdma_create_event_channel(), rdma_destroy_event_channel, "a channel");
  const auto listener = Listen(channel.get(), "0.0.0.0", kPeerPort);
  const Memory page(kPage);
  std::map<rdma_cm_id*, Accepted> connections;
  std::cout << "listening" << std::endl;
  while (true) {
    const CmEvent event = NextEvent(channel.get(), std::chrono::hours(24));
    if (event.type == RDMA_CM_EVENT_CONNECT_REQUEST) {
      connections[event.id] = Accept(event.id, page);
    } else if (event.type != RDMA_CM_EVENT_ESTABLISHED && connections.erase(event.id) != 0) {
      rdma_destroy_id(event.id);
    }
  }
}

}  // namespace
}  // namespace verbs

int main() {
  try {
    verbs::Serve();
  } catch (const std::exception& error) {
    std::cerr << error.what() << "\n";
    return 1;
  }
}
