// Cuts and mends the port's link, and uses it meanwhile. The far end is link_peer, on node 2.
#include <arpa/inet.h>
#include <poll.h>

#include <iostream>
#include <utility>

#include "differential/port_observer.h"
#include "differential/world.h"
#include "shim/link_peer.h"

namespace differential {
namespace {

using namespace std::chrono_literals;
using verbs::kPeerPort;
using verbs::Must;
using verbs::PeerBuffer;

constexpr int64_t kOwnAddress = 0xc6120001, kPeerAddress = 0xc6120002;
constexpr int kResolvingMillis = 1500;
// By default the two sides would wait for an ACK for different times.
constexpr uint8_t kAckTimeout = 14;
constexpr size_t kWriteBytes = 64;

struct PeerConnection {
  PeerBuffer target;
  std::shared_ptr<ibv_mr> source;
};

// The link, and the connections over it. A process runs one program, so one static instance serves.
struct Link {
  bool is_alive() const { return has_cable && is_interface_up; }
  bool IsEstablished(const rdma_cm_id* id) const {
    const size_t place = ids.IndexOf(id);
    return place < std::size(connections) && connections[place].target.address != nullptr;
  }

  bool has_cable = true, is_interface_up = true;
  std::shared_ptr<rdma_event_channel> channel =
      verbs::Own(rdma_create_event_channel(), rdma_destroy_event_channel, "a channel");
  Places<rdma_cm_id> ids{"id", 2};
  PeerConnection connections[2];
};

Link& TheLink() {
  static Link link;
  return link;
}

void RunCommand(const std::string& command) {
  // NOLINTNEXTLINE(cert-env33-c): the commands are the test's own.
  Must(std::system(command.c_str()) == 0 ? 0 : EIO, command.c_str());
}

// A guest cannot reach the fabric's service, so the tester runs `wick fabric link` for both sides.
void SetCable(const std::string& state) {
  std::cout << "cable " << state << std::endl;
  std::string done;
  Must(std::getline(std::cin, done) ? 0 : EPIPE, "the tester's answer");
  TheLink().has_cable = state == "up";
}

void SetInterface(World& world, bool is_up) {
  RunCommand("ip link set " + InterfaceOf(world.context()) + (is_up ? " up" : " down"));
  TheLink().is_interface_up = is_up;
}

// Gives the type of the next rdma_cm event, if one comes. Linux may call an established peer
// unreachable at any time, which is noted but answers no call.
std::optional<rdma_cm_event_type> NoteCmEvent(Call& call, std::chrono::seconds patience = 30s,
                                              PeerBuffer* offered = nullptr) {
  Link& link = TheLink();
  while (true) {
    pollfd ready = {link.channel->fd, POLLIN, 0};
    if (poll(&ready, 1, static_cast<int>(patience / 1ms)) != 1) break;
    const verbs::CmEvent event = verbs::NextEvent(link.channel.get());
    if (event.type == RDMA_CM_EVENT_TIMEWAIT_EXIT) continue;  // Its coming is a matter of time.
    call.Note("[" + link.ids.NameOf(event.id) + " " + rdma_event_str(event.type) + " " +
              std::to_string(event.status) + "]");
    if (event.type == RDMA_CM_EVENT_UNREACHABLE && link.IsEstablished(event.id)) continue;
    if (offered != nullptr) {
      event.private_data.copy(reinterpret_cast<char*>(offered), sizeof(*offered));
    }
    return event.type;
  }
  if (patience != 0s) call.Note("an-event-never-came");
  return std::nullopt;
}

void Observe(World& world, Call& call) {
  ObservePort(world.context(), call, TheLink().is_alive());
  while (NoteCmEvent(call, 0s)) {
  }
}

void Cut(World& world, Call& call) {
  SetCable(call.OneOf("unplug", {0, 1}) != 0 ? "unplug" : "down");
  Observe(world, call);
}

void Mend(World& world, Call& call) {
  if (TheLink().has_cable) throw Skipped{};
  SetCable("up");
  Observe(world, call);
}

// An InfiniBand port does not depend on its IPoIB device.
template <bool kIsUp>
void ChangeInterface(World& world, Call& call) {
  if (world.port.link_layer != IBV_LINK_LAYER_ETHERNET || TheLink().is_interface_up == kIsUp) {
    throw Skipped{};
  }
  SetInterface(world, kIsUp);
  Observe(world, call);
}

sockaddr_in SocketAddress(int64_t address) {
  return {AF_INET, htons(kPeerPort), {htonl(address)}, {}};
}

bool Resolve(Call& call, rdma_cm_id* id, int64_t address, bool names_source = false) {
  // The shim's IPoIB device answers no ARP, so the tester gives a guest a command that stands in.
  const char* learn_peer = std::getenv("LEARN_PEER");
  if (learn_peer != nullptr && TheLink().is_alive()) RunCommand(learn_peer);
  sockaddr_in local = SocketAddress(kOwnAddress), remote = SocketAddress(address);
  local.sin_port = 0;
  auto* source = names_source ? reinterpret_cast<sockaddr*>(&local) : nullptr;
  return call.Check(rdma_resolve_addr(id, source, reinterpret_cast<sockaddr*>(&remote),
                                      kResolvingMillis)) &&
         NoteCmEvent(call) == RDMA_CM_EVENT_ADDR_RESOLVED &&
         call.Check(rdma_resolve_route(id, kResolvingMillis)) &&
         NoteCmEvent(call) == RDMA_CM_EVENT_ROUTE_RESOLVED;
}

std::shared_ptr<rdma_cm_id> PassingId() {
  rdma_cm_id* id = nullptr;
  Must(rdma_create_id(TheLink().channel.get(), &id, nullptr, RDMA_PS_TCP), "rdma_create_id");
  return {id, rdma_destroy_id};
}

void ResolveOnly(World&, Call& call) {
  const int64_t address = call.OneOf("address", {kPeerAddress, kPeerAddress, kOwnAddress});
  Resolve(call, PassingId().get(), address, call.OneOf("source", {0, 1}) != 0);
}

// On RoCE the kernel looks for the neighbour's MAC address.
void CreateAhToNode(World& world, Call& call) {
  ibv_ah_attr address{};
  address.port_num = 1;
  address.dlid = world.port.lid;
  if (world.port.link_layer == IBV_LINK_LAYER_ETHERNET) {
    address.is_global = 1;
    address.grh.hop_limit = 1;
    call.Set(address.grh.sgid_index, "gid", {2, 3});
    Must(ibv_query_gid(world.context(), 1, address.grh.sgid_index, &address.grh.dgid),
         "ibv_query_gid");
    call.Set(address.grh.dgid.raw[15], "node", {1, 2, 2});
  }
  ibv_ah* ah = call.Check(ibv_create_ah(world.adapter.pd.get(), &address));
  if (ah != nullptr) ibv_destroy_ah(ah);
}

void BindAndListen(World&, Call& call) {
  const auto id = PassingId();
  sockaddr_in local = SocketAddress(call.OneOf("address", {kOwnAddress, INADDR_ANY}));
  if (call.Check(rdma_bind_addr(id.get(), reinterpret_cast<sockaddr*>(&local)))) {
    call.Check(rdma_listen(id.get(), 1));
  }
  call.Note("has-device", id->verbs != nullptr);
}

void ConnectToPeer(World& world, Call& call) {
  Link& link = TheLink();
  if (!link.is_alive()) throw Skipped{};
  rdma_cm_id*& id = link.ids.Vacant(call);
  Must(rdma_create_id(link.channel.get(), &id, nullptr, RDMA_PS_TCP), "rdma_create_id");
  uint8_t timeout = kAckTimeout;
  Must(rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &timeout, sizeof(timeout)),
       "rdma_set_option");
  Must(Resolve(call, id, kPeerAddress) ? 0 : EHOSTUNREACH, "resolving the peer");
  ibv_qp_init_attr wanted = {nullptr, nullptr, nullptr, nullptr, {4, 4, 1, 1, 0}, IBV_QPT_RC, 1};
  Must(rdma_create_qp(id, nullptr, &wanted), "rdma_create_qp");
  PeerConnection& connection = link.connections[link.ids.IndexOf(id)];
  connection.source =
      verbs::Own(ibv_reg_mr(id->pd, world.memory.at(), kWriteBytes, verbs::kAllAccess),
                 ibv_dereg_mr, "ibv_reg_mr");
  verbs::PostReceive(id->qp, verbs::Piece(*connection.source, world.memory.at(), kWriteBytes));
  rdma_conn_param parameters = verbs::Parameters();
  Must(rdma_connect(id, &parameters), "rdma_connect");
  Must(NoteCmEvent(call, 30s, &connection.target) == RDMA_CM_EVENT_ESTABLISHED ? 0 : ECONNREFUSED,
       "connecting to the peer");
}

// A flush's vendor code depends on a race, and so is left out.
bool NoteCompletion(Call& call, ibv_cq* cq) {
  const ibv_wc completion = verbs::Wait(cq);
  const bool is_flush = completion.status == IBV_WC_WR_FLUSH_ERR;
  call.Note(ibv_wc_status_str(completion.status), is_flush ? 0 : completion.vendor_err);
  return completion.status == IBV_WC_SUCCESS;
}

ibv_qp_state StateOf(ibv_qp* qp) {
  ibv_qp_attr found{};
  ibv_qp_init_attr made{};
  Must(ibv_query_qp(qp, &found, IBV_QP_STATE, &made), "ibv_query_qp");
  return found.qp_state;
}

void Write(World& world, Call& call) {
  Link& link = TheLink();
  rdma_cm_id* id = link.ids.AnyThat(call, [](rdma_cm_id* each) { return each->qp != nullptr; });
  const PeerConnection& connection = link.connections[link.ids.IndexOf(id)];
  const bool was_ready = StateOf(id->qp) == IBV_QPS_RTS;
  const int64_t count = call.OneOf("count", {1, 3});
  for (int64_t i = 0; i < count; ++i) {
    verbs::Post(id->qp, IBV_WR_RDMA_WRITE,
                verbs::Piece(*connection.source, world.memory.at(), kWriteBytes),
                connection.target.address, connection.target.rkey);
  }
  bool has_failed = false;
  for (int64_t i = 0; i < count; ++i) has_failed |= !NoteCompletion(call, id->send_cq);
  if (was_ready && has_failed) NoteCompletion(call, id->recv_cq);
  call.Note("state", StateOf(id->qp));
  while (NoteCmEvent(call, 0s)) {
  }
}

// Between two QPs of the port itself.
void WriteToSelf(World&, Call& call) {
  const verbs::Pair pair(verbs::kAllAccess, verbs::kPage);
  call.Note(ibv_wc_status_str(pair.Move(IBV_WR_RDMA_WRITE, 0, kWriteBytes)));
}

// On a dead link the request would be repeated for a minute, so no event is awaited there.
void Close(World&, Call& call) {
  Link& link = TheLink();
  rdma_cm_id*& id = link.ids.AnyThat(call, [](rdma_cm_id* each) { return each->qp != nullptr; });
  if (call.Check(rdma_disconnect(id)) && link.is_alive()) NoteCmEvent(call);
  call.Note("state", StateOf(id->qp));
  link.connections[link.ids.IndexOf(id)] = {};
  rdma_destroy_qp(id);
  call.Check(rdma_destroy_id(std::exchange(id, nullptr)));
}

void Restore(World& world, Call& call) {
  if (!TheLink().has_cable) SetCable("up");
  if (!TheLink().is_interface_up) SetInterface(world, true);
  Observe(world, call);
}

}  // namespace

std::vector<Kind> LinkCalls() {
  return {{"link_cut", 3, Cut},
          {"link_mend", 5, Mend},
          {"interface_down", 2, ChangeInterface<false>},
          {"interface_up", 5, ChangeInterface<true>},
          {"link_resolve", 3, ResolveOnly},
          {"link_create_ah", 2, CreateAhToNode},
          {"link_bind", 1, BindAndListen},
          {"link_connect", 3, ConnectToPeer},
          {"link_write", 4, Write},
          {"link_write_to_self", 1, WriteToSelf},
          {"link_close", 1, Close},
          {"link_restore", 0, Restore}};
}

}  // namespace differential
