// rdma_cm, between ids on the one port. Each call waits for as many events as its step of the
// protocol raises, and notes whichever come.
#include <arpa/inet.h>
#include <poll.h>

#include <set>
#include <utility>

#include "differential/world.h"

namespace differential {
namespace {

// A client's id is in place N, and the server's id for its request in place N + kClients.
constexpr size_t kClients = 3;
constexpr int64_t kOwn = 0xc6120001, kForeign = 0xc0000201, kPort = 7001;
constexpr size_t kMessageBytes = 100;

enum class Phase { kNone, kRequested, kEstablished, kHalfClosed };

struct Connection {
  Phase phase = Phase::kNone;
  rdma_cm_id* closer = nullptr;
};

// The program's rdma_cm objects. A process runs one program, so one static instance serves.
struct Ids {
  std::shared_ptr<rdma_event_channel> channel =
      verbs::Own(rdma_create_event_channel(), rdma_destroy_event_channel, "a channel");
  Places<rdma_cm_id> places{"id", 2 * kClients};
  Connection connections[kClients];

  Connection& ConnectionOf(rdma_cm_id* id) { return connections[places.IndexOf(id) % kClients]; }
  rdma_cm_id*& PeerOf(rdma_cm_id* id) {
    return places.all()[(places.IndexOf(id) + kClients) % (2 * kClients)];
  }
};

Ids& TheIds() {
  static Ids ids;
  return ids;
}

std::string Describe(const rdma_cm_event& event) {
  const rdma_conn_param& said = event.param.conn;
  std::string text = "[" + TheIds().places.NameOf(event.id) + " " + rdma_event_str(event.event);
  for (const int value : std::initializer_list<int>{
           event.status, said.private_data_len, said.responder_resources, said.initiator_depth,
           said.flow_control, said.retry_count, said.rnr_retry_count, said.srq}) {
    text += " " + std::to_string(value);
  }
  const std::string_view data(static_cast<const char*>(said.private_data), said.private_data_len);
  return text + " " + std::to_string(std::hash<std::string_view>()(data) % 1000) + "]";
}

// `client` gets the id of a request, if one comes.
void AwaitEvents(Call& call, size_t count, rdma_cm_id* client = nullptr) {
  Ids& ids = TheIds();
  std::multiset<std::string> events;
  for (pollfd ready = {ids.channel->fd, POLLIN, 0};
       poll(&ready, 1, events.size() < count ? 10'000 : 0) == 1;) {
    rdma_cm_event* event = nullptr;
    verbs::Must(rdma_get_cm_event(ids.channel.get(), &event), "rdma_get_cm_event");
    if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST && client != nullptr) {
      ids.PeerOf(client) = event->id;
      ids.ConnectionOf(client).phase = Phase::kRequested;
    }
    // When TIMEWAIT_EXIT comes depends on timing, so it is not compared.
    if (event->event != RDMA_CM_EVENT_TIMEWAIT_EXIT) events.insert(Describe(*event));
    rdma_ack_cm_event(event);
  }
  for (const std::string& each : events) call.Note(each);
  if (events.size() < count) call.Note("an-event-never-came");
}

sockaddr_in DrawSocketAddress(Call& call, std::initializer_list<int64_t> usual,
                              std::initializer_list<int64_t> odd) {
  sockaddr_in address{};
  address.sin_family = AF_INET;
  address.sin_addr.s_addr = htonl(call.OneOf("address", usual, odd));
  address.sin_port = htons(call.OneOf("port", {kPort}, {0, kPort + 1}));
  return address;
}

rdma_conn_param DrawParameters(World& world, Call& call, int64_t most_data) {
  rdma_conn_param parameters{};
  parameters.private_data = world.memory.at(World::kWritable);
  call.Set(parameters.private_data_len, "data", {0, 9, most_data}, {most_data + 1});
  call.Set(parameters.responder_resources, "responses", {0, 3, 16}, {17, RDMA_MAX_RESP_RES});
  call.Set(parameters.initiator_depth, "reads", {0, 3, 16}, {17, RDMA_MAX_INIT_DEPTH});
  call.Set(parameters.flow_control, "flow-control", {0, 1});
  call.Set(parameters.retry_count, "retries", {3, 7}, {9});
  call.Set(parameters.rnr_retry_count, "rnr-retries", {3, 7}, {9});
  return parameters;
}

bool GiveQp(Call& call, rdma_cm_id* id) {
  ibv_qp_init_attr wanted = {nullptr, nullptr, nullptr, nullptr, {4, 4, 1, 1, 0}, IBV_QPT_RC, 1};
  return id->qp != nullptr ||
         (id->verbs != nullptr && call.Check(rdma_create_qp(id, nullptr, &wanted)));
}

rdma_cm_id* NewId(Call& call) {
  Ids& ids = TheIds();
  for (size_t place = 0; place < kClients; ++place) {
    rdma_cm_id*& id = ids.places.all()[place];
    if (id != nullptr || ids.places.all()[place + kClients] != nullptr) continue;
    call.Show("id" + std::to_string(place));
    const auto space = static_cast<rdma_port_space>(call.OneOf("space", {RDMA_PS_TCP}, {0x77}));
    call.Check(rdma_create_id(ids.channel.get(), &id, nullptr, space));
    return id;
  }
  throw Skipped{};
}

// A new id, unless the call is odd.
rdma_cm_id* DrawId(Call& call) { return call.IsOdd() ? TheIds().places.Any(call) : NewId(call); }

void SetOption(World&, Call& call) {
  rdma_cm_id* id = call.Below(3) == 0 ? NewId(call) : TheIds().places.Any(call);
  if (id == nullptr) return;
  const int option =
      static_cast<int>(call.OneOf("option",
                                  {RDMA_OPTION_ID_TOS, RDMA_OPTION_ID_REUSEADDR,
                                   RDMA_OPTION_ID_AFONLY, RDMA_OPTION_ID_ACK_TIMEOUT},
                                  {9}));
  const bool is_byte = option == RDMA_OPTION_ID_TOS || option == RDMA_OPTION_ID_ACK_TIMEOUT;
  int value = static_cast<int>(call.OneOf("value", {0, 16, 24}));
  call.Check(rdma_set_option(id, RDMA_OPTION_ID, option, &value,
                             call.OneOf("size", {is_byte ? 1 : 4}, {2})));
}

void Listen(World&, Call& call) {
  rdma_cm_id* id = DrawId(call);
  if (id == nullptr) return;
  sockaddr_in local = DrawSocketAddress(call, {kOwn, INADDR_ANY}, {INADDR_LOOPBACK, kForeign});
  call.Check(rdma_bind_addr(id, reinterpret_cast<sockaddr*>(&local)));
  call.Note("has-device", id->verbs != nullptr);
  if (call.OneOf("listens", {1}, {0}) != 0) call.Check(rdma_listen(id, 4));
}

void AskToConnect(World& world, Call& call) {
  Ids& ids = TheIds();
  rdma_cm_id* id = DrawId(call);
  if (id == nullptr) return;
  if (ids.places.IndexOf(id) >= kClients || ids.PeerOf(id) != nullptr) throw Skipped{};
  sockaddr_in remote = DrawSocketAddress(call, {kOwn}, {});
  const int64_t steps = call.OneOf("steps", {7}, {1, 3, 5, 6});
  if (steps & 1 &&
      call.Check(rdma_resolve_addr(id, nullptr, reinterpret_cast<sockaddr*>(&remote), 5000))) {
    AwaitEvents(call, 1);
  }
  if (steps & 2 && id->verbs != nullptr && call.Check(rdma_resolve_route(id, 5000)))
    AwaitEvents(call, 1);
  rdma_conn_param parameters = DrawParameters(world, call, 56);
  if (steps & 4 && GiveQp(call, id) && call.Check(rdma_connect(id, &parameters))) {
    AwaitEvents(call, 1, id);
  }
}

rdma_cm_id* DrawRequest(Call& call) {
  Ids& ids = TheIds();
  const bool is_odd = call.IsOdd();
  return ids.places.AnyThat(call, [&](rdma_cm_id* each) {
    const bool is_asking = ids.ConnectionOf(each).phase == Phase::kRequested;
    return is_odd ? !is_asking : is_asking && ids.places.IndexOf(each) >= kClients;
  });
}

void Accept(World& world, Call& call) {
  rdma_cm_id* id = DrawRequest(call);
  rdma_conn_param parameters = DrawParameters(world, call, 196);
  if (!GiveQp(call, id)) return;
  Connection& connection = TheIds().ConnectionOf(id);
  if (call.Check(rdma_accept(id, &parameters))) {
    AwaitEvents(call, 2);
    connection.phase = Phase::kEstablished;
  } else if (connection.phase == Phase::kRequested && parameters.private_data_len > 196 &&
             parameters.responder_resources != 17 && parameters.initiator_depth != 17) {
    // The library refuses the other arguments itself. The kernel's refusal rejects the request.
    AwaitEvents(call, 1);
    connection.phase = Phase::kNone;
  }
}

void Reject(World& world, Call& call) {
  rdma_cm_id* id = DrawRequest(call);
  if (!call.Check(
          rdma_reject(id, world.memory.at(World::kWritable), call.OneOf("data", {0, 148}, {149}))))
    return;
  AwaitEvents(call, 1);
  TheIds().ConnectionOf(id).phase = Phase::kNone;
}

void Talk(World& world, Call& call) {
  Ids& ids = TheIds();
  rdma_cm_id* id = ids.places.AnyThat(
      call, [&](rdma_cm_id* each) { return ids.ConnectionOf(each).phase == Phase::kEstablished; });
  ibv_qp_attr found{};
  ibv_qp_init_attr made{};
  if (call.Check(ibv_query_qp(id->qp, &found, IBV_QP_STATE | IBV_QP_AV, &made)))
    NoteAttributes(call, found);
  if (found.qp_state != IBV_QPS_RTS) return;
  rdma_cm_id* peer = ids.PeerOf(id);
  const auto mr = verbs::Own(ibv_reg_mr(id->pd, world.memory.at(), verbs::kPage, verbs::kAllAccess),
                             ibv_dereg_mr, "ibv_reg_mr");
  verbs::PostReceive(peer->qp, verbs::Piece(*mr, world.memory.at(), kMessageBytes));
  verbs::Post(id->qp, IBV_WR_SEND,
              verbs::Piece(*mr, world.memory.at(kMessageBytes + call.Below(99)), kMessageBytes));
  call.Note("sent", verbs::Wait(id->send_cq).status);
  call.Note("received", verbs::Wait(peer->recv_cq).byte_len);
  world.observer.Observe(call);
}

void Disconnect(World&, Call& call) {
  Ids& ids = TheIds();
  rdma_cm_id* id = ids.places.AnyThat(call, [&](rdma_cm_id* each) {
    return each->verbs != nullptr && ids.ConnectionOf(each).phase != Phase::kRequested;
  });
  Connection& connection = ids.ConnectionOf(id);
  if (!call.Check(rdma_disconnect(id))) return;
  if (connection.phase == Phase::kEstablished) {
    connection = {Phase::kHalfClosed, id};
    AwaitEvents(call, 1);
  } else if (connection.phase == Phase::kHalfClosed && connection.closer != id) {
    connection = {};
    AwaitEvents(call, 1);
  }
}

void Destroy(World&, Call& call) {
  Ids& ids = TheIds();
  rdma_cm_id*& id = ids.places.Any(call);
  const Connection connection = std::exchange(ids.ConnectionOf(id), {});
  // Linux tells a program nothing about a request that it has not accepted.
  const bool withdraws = connection.phase == Phase::kRequested && ids.places.IndexOf(id) < kClients;
  const bool tells_peer = connection.phase != Phase::kNone && connection.closer != id && !withdraws;
  rdma_cm_id*& peer = ids.PeerOf(id);
  if (id->qp != nullptr) rdma_destroy_qp(id);
  call.Check(rdma_destroy_id(std::exchange(id, nullptr)));
  if (withdraws) {
    if (peer->qp != nullptr) rdma_destroy_qp(peer);
    call.Check(rdma_destroy_id(std::exchange(peer, nullptr)));
  }
  AwaitEvents(call, tells_peer ? 1 : 0);
}

}  // namespace

std::vector<Kind> CmCalls() {
  return {{"cm_set_option", 2, SetOption},  {"cm_listen", 2, Listen},
          {"cm_connect", 5, AskToConnect},  {"cm_accept", 6, Accept},
          {"cm_reject", 1, Reject},         {"cm_talk", 3, Talk},
          {"cm_disconnect", 3, Disconnect}, {"cm_destroy", 3, Destroy}};
}

}  // namespace differential
