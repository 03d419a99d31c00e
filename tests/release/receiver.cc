// Takes raw frames until its input ends, so that `wick play` has someone to play to.
#include <infiniband/verbs.h>

#include <cstdio>

int main() {
  ibv_context* context = ibv_open_device(ibv_get_device_list(nullptr)[0]);
  ibv_qp_init_attr wanted{};
  wanted.send_cq = wanted.recv_cq = ibv_create_cq(context, 16, nullptr, nullptr, 0);
  wanted.cap.max_recv_wr = wanted.cap.max_recv_sge = 1;
  wanted.qp_type = IBV_QPT_RAW_PACKET;
  ibv_qp* qp = ibv_create_qp(ibv_alloc_pd(context), &wanted);
  ibv_flow_attr rule{};
  rule.type = IBV_FLOW_ATTR_ALL_DEFAULT;
  rule.size = sizeof(rule);
  rule.port = 1;
  if (qp == nullptr || ibv_create_flow(qp, &rule) == nullptr) {
    std::perror("cannot take frames");
    return 1;
  }
  std::puts("ready");
  std::fflush(stdout);
  std::getchar();
}
