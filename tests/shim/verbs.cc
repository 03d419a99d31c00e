#include "shim/verbs.h"

#include <arpa/inet.h>
#include <poll.h>
#include <sched.h>
#include <sys/mman.h>

namespace verbs {
namespace {

uint8_t PatternAt(size_t index, uint32_t seed) {
  return static_cast<uint8_t>((index + seed) * 2654435761U >> 13);
}

sockaddr_in SocketAddress(const std::string& address, uint16_t port) {
  sockaddr_in result{};
  result.sin_family = AF_INET;
  result.sin_port = htons(port);
  Must(inet_pton(AF_INET, address.c_str(), &result.sin_addr) == 1 ? 0 : EINVAL, "inet_pton");
  return result;
}

ibv_qp_init_attr RcAttributes(uint32_t depth) {
  ibv_qp_init_attr attributes{};
  attributes.cap = {depth, depth, 1, 1, 0};
  attributes.qp_type = IBV_QPT_RC;
  attributes.sq_sig_all = 1;
  return attributes;
}

std::shared_ptr<rdma_cm_id> MakeId(rdma_event_channel* channel) {
  rdma_cm_id* id = nullptr;
  Must(rdma_create_id(channel, &id, nullptr, RDMA_PS_TCP), "rdma_create_id");
  return {id, rdma_destroy_id};
}

}  // namespace

void Must(int result, const char* what) {
  if (result != 0)
    throw std::system_error(result > 0 ? result : errno, std::system_category(), what);
}

Memory::Memory(size_t size) : holes_(std::make_shared<std::map<size_t, size_t>>()), size_(size) {
  // Linux fills the highest gap first, so one left above keeps new mappings out of a test's holes.
  constexpr size_t kGap = 16 << 20;
  const size_t whole_pages = (size + kPage - 1) / kPage * kPage;
  void* mapped = mmap(nullptr, whole_pages + kGap, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  Must(mapped != MAP_FAILED ? 0 : -1, "mmap");
  Must(munmap(static_cast<uint8_t*>(mapped) + whole_pages, kGap), "munmap");
  const auto unmap_around_holes = [size, holes = holes_](uint8_t* bytes) {
    size_t start = 0;
    for (const auto& [offset, hole_size] : *holes) {
      if (offset > start) munmap(bytes + start, offset - start);
      start = offset + hole_size;
    }
    if (size > start) munmap(bytes + start, size - start);
  };
  bytes_ = {static_cast<uint8_t*>(mapped), unmap_around_holes};
}

void Memory::Unmap(size_t offset, size_t size) const {
  Must(munmap(at(offset), size), "munmap");
  holes_->emplace(offset, size);
}

void Memory::MoveOnto(const Memory& target) const {
  const void* moved = mremap(at(), size_, size_, MREMAP_MAYMOVE | MREMAP_FIXED, target.at());
  Must(moved == target.at() ? 0 : -1, "mremap");
  holes_->emplace(0, size_);
}

void Memory::Fill(size_t offset, size_t size, uint32_t seed) const {
  uint8_t* bytes = at(offset);
  for (size_t i = 0; i < size; ++i) bytes[i] = PatternAt(i, seed);
}

bool Memory::Holds(size_t offset, size_t size, uint32_t seed) const {
  const uint8_t* bytes = at(offset);
  for (size_t i = 0; i < size; ++i) {
    if (bytes[i] != PatternAt(i, seed)) return false;
  }
  return true;
}

Adapter::Adapter(Which which) {
  int count = 0;
  const auto list = Own(ibv_get_device_list(&count), ibv_free_device_list, "ibv_get_device_list");
  Must(count != 0 ? 0 : ENODEV, "ibv_get_device_list");
  context = Own(ibv_open_device(list.get()[which == kFirst ? 0 : count - 1]), ibv_close_device,
                "ibv_open_device");
  pd = Own(ibv_alloc_pd(context.get()), ibv_dealloc_pd, "ibv_alloc_pd");
}

std::shared_ptr<ibv_mr> Adapter::Register(const Memory& memory, int access) const {
  return Own(ibv_reg_mr(pd.get(), memory.at(), memory.size(), access), ibv_dereg_mr, "ibv_reg_mr");
}

std::shared_ptr<ibv_cq> Adapter::MakeCq(ibv_comp_channel* channel, int depth) const {
  return Own(ibv_create_cq(context.get(), depth, nullptr, channel, 0), ibv_destroy_cq,
             "ibv_create_cq");
}

std::shared_ptr<ibv_qp> Adapter::MakeQp(ibv_cq* cq, uint32_t depth) const {
  ibv_qp_init_attr attributes = RcAttributes(depth);
  attributes.send_cq = attributes.recv_cq = cq;
  return Own(ibv_create_qp(pd.get(), &attributes), ibv_destroy_qp, "ibv_create_qp");
}

Address::Address(ibv_qp* qp) {
  if (qp == nullptr) return;
  ibv_port_attr port{};
  Must(ibv_query_port(qp->context, 1, &port), "ibv_query_port");
  Must(ibv_query_gid(qp->context, 1, 0, &gid), "ibv_query_gid");
  qpn = qp->qp_num;
  lid = port.lid;
}

void Connect(ibv_qp* qp, const Address& peer, const Adjust& adjust) {
  ibv_qp_attr to{};
  const auto modify = [&](ibv_qp_state state, int mask) {
    to.qp_state = state;
    if (adjust) adjust(to);
    Must(ibv_modify_qp(qp, &to, IBV_QP_STATE | mask), "ibv_modify_qp");
  };
  to.port_num = to.ah_attr.port_num = 1;
  to.qp_access_flags = kAllAccess;
  modify(IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
  to.path_mtu = IBV_MTU_1024;
  to.dest_qp_num = peer.qpn;
  to.max_dest_rd_atomic = to.max_rd_atomic = 4;
  to.min_rnr_timer = 12;
  to.ah_attr.dlid = peer.lid;
  to.ah_attr.is_global = peer.lid == 0;
  to.ah_attr.grh.dgid = peer.gid;
  to.ah_attr.grh.hop_limit = 1;
  modify(IBV_QPS_RTR, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                          IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
  to.timeout = 14;
  to.retry_cnt = to.rnr_retry = 7;
  modify(IBV_QPS_RTS, IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
                          IBV_QP_MAX_QP_RD_ATOMIC);
}

ibv_sge Piece(const ibv_mr& mr, const void* address, size_t size) {
  return {reinterpret_cast<uintptr_t>(address), static_cast<uint32_t>(size), mr.lkey};
}

void Post(ibv_qp* qp, ibv_wr_opcode opcode, ibv_sge local, const void* remote, uint32_t rkey) {
  ibv_send_wr request{}, *refused = nullptr;
  request.sg_list = &local;
  request.num_sge = 1;
  request.opcode = opcode;
  request.wr.rdma = {reinterpret_cast<uintptr_t>(remote), rkey};
  Must(ibv_post_send(qp, &request, &refused), "ibv_post_send");
}

void PostReceive(ibv_qp* qp, ibv_sge local, uint64_t id) {
  ibv_recv_wr request{id, nullptr, &local, 1}, *refused = nullptr;
  Must(ibv_post_recv(qp, &request, &refused), "ibv_post_recv");
}

ibv_wc Wait(ibv_cq* cq, std::chrono::seconds patience) {
  const auto deadline = std::chrono::steady_clock::now() + patience;
  ibv_wc completion{};
  while (ibv_poll_cq(cq, 1, &completion) == 0) {
    Must(std::chrono::steady_clock::now() < deadline ? 0 : ETIMEDOUT, "waiting for a completion");
  }
  return completion;
}

End::End(Adapter::Which which, int access, size_t bytes)
    : adapter(which),
      memory(bytes),
      mr(adapter.Register(memory, access)),
      cq(adapter.MakeCq()),
      qp(adapter.MakeQp(cq.get())) {}

Pair::Pair(int access, size_t bytes)
    : near(Adapter::kFirst, access, bytes), far(Adapter::kLast, access, bytes) {
  Connect(near.qp.get(), Address(far.qp.get()));
  Connect(far.qp.get(), Address(near.qp.get()));
}

ibv_wc_status Pair::Move(ibv_wr_opcode opcode, size_t offset, size_t size) const {
  Post(near.qp.get(), opcode, near.Slice(offset, size), far.memory.at(offset), far.mr->rkey);
  return Wait(near.cq.get()).status;
}

bool Pair::CarriesData(uint32_t seed) const {
  constexpr size_t kOffset = 100, kSize = 20'000;
  near.memory.Fill(kOffset, kSize, seed);
  return Move(IBV_WR_RDMA_WRITE, kOffset, kSize) == IBV_WC_SUCCESS &&
         far.memory.Holds(kOffset, kSize, seed);
}

CmEvent NextEvent(rdma_event_channel* channel, std::chrono::seconds patience) {
  pollfd ready = {channel->fd, POLLIN, 0};
  const auto milliseconds = static_cast<int>(patience / 1ms);
  Must(poll(&ready, 1, milliseconds) == 1 ? 0 : ETIMEDOUT, "waiting for an rdma_cm event");
  rdma_cm_event* event = nullptr;
  Must(rdma_get_cm_event(channel, &event), "rdma_get_cm_event");
  const rdma_conn_param& said = event->param.conn;
  CmEvent result = {event->event, event->status, event->id, {}};
  if (said.private_data != nullptr) {
    result.private_data.assign(static_cast<const char*>(said.private_data), said.private_data_len);
  }
  rdma_ack_cm_event(event);
  return result;
}

CmEvent Expect(rdma_event_channel* channel, rdma_cm_event_type type) {
  CmEvent event = NextEvent(channel);
  Must(event.type == type ? 0 : EPROTO, rdma_event_str(event.type));
  return event;
}

std::shared_ptr<rdma_cm_id> Listen(rdma_event_channel* channel, const std::string& address,
                                   uint16_t port) {
  std::shared_ptr<rdma_cm_id> id = MakeId(channel);
  sockaddr_in local = SocketAddress(address, port);
  Must(rdma_bind_addr(id.get(), reinterpret_cast<sockaddr*>(&local)), "rdma_bind_addr");
  Must(rdma_listen(id.get(), 64), "rdma_listen");
  return id;
}

std::shared_ptr<rdma_cm_id> StartResolving(rdma_event_channel* channel, const std::string& address,
                                           uint16_t port) {
  std::shared_ptr<rdma_cm_id> id = MakeId(channel);
  sockaddr_in remote = SocketAddress(address, port);
  Must(rdma_resolve_addr(id.get(), nullptr, reinterpret_cast<sockaddr*>(&remote), 2000),
       "rdma_resolve_addr");
  return id;
}

std::shared_ptr<rdma_cm_id> Resolve(rdma_event_channel* channel, const std::string& address,
                                    uint16_t port) {
  std::shared_ptr<rdma_cm_id> id = StartResolving(channel, address, port);
  Expect(channel, RDMA_CM_EVENT_ADDR_RESOLVED);
  Must(rdma_resolve_route(id.get(), 2000), "rdma_resolve_route");
  Expect(channel, RDMA_CM_EVENT_ROUTE_RESOLVED);
  return id;
}

std::shared_ptr<rdma_cm_id> AddQp(rdma_cm_id* id, uint32_t depth) {
  ibv_qp_init_attr attributes = RcAttributes(depth);
  Must(rdma_create_qp(id, nullptr, &attributes), "rdma_create_qp");
  return {id, rdma_destroy_qp};
}

rdma_conn_param Parameters(std::string_view private_data) {
  rdma_conn_param parameters{};
  parameters.private_data = private_data.data();
  parameters.private_data_len = private_data.size();
  parameters.retry_count = parameters.rnr_retry_count = 7;
  return parameters;
}

}  // namespace verbs
