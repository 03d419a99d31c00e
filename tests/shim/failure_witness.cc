// A client of link_peer that a test steps through a failure. Each line of input names a step, and
// gets one line in answer: what the step saw, or its error.
#include <arpa/inet.h>
#include <poll.h>

#include <iostream>
#include <optional>

#include "shim/link_peer.h"
#include "shim/verbs.h"

namespace verbs {
namespace {

constexpr char kPeerAddress[] = "198.18.0.2";
constexpr int kPatienceMillis = 30'000, kBriefMillis = 50;
// The adapter waits half a second at least for each ACK, so a dead link shows within about one.
constexpr uint8_t kAckTimeout = 14, kRetries = 1;

// It has one receive posted, which only a flush completes.
class Connection {
 public:
  explicit Connection(rdma_event_channel* channel)
      : id_(Resolve(channel, kPeerAddress, kPeerPort)) {
    uint8_t timeout = kAckTimeout;
    Must(rdma_set_option(id_.get(), RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &timeout, 1),
         "rdma_set_option");
    with_qp_ = AddQp(id_.get());
    region_ = Own(ibv_reg_mr(id_->pd, page_.at(), kPage, kAllAccess), ibv_dereg_mr, "ibv_reg_mr");
    PostReceive(id_->qp, Piece(*region_, page_.at(), kPage));
    rdma_conn_param parameters = Parameters();
    parameters.retry_count = kRetries;
    Must(rdma_connect(id_.get(), &parameters), "rdma_connect");
    Expect(channel, RDMA_CM_EVENT_ESTABLISHED)
        .private_data.copy(reinterpret_cast<char*>(&target_), sizeof(target_));
  }

  std::string Write() const {
    Post(id_->qp, IBV_WR_RDMA_WRITE, Piece(*region_, page_.at(), kPage), target_.address,
         target_.rkey);
    return ibv_wc_status_str(Wait(id_->send_cq).status);
  }
  std::string AwaitReceive() const { return ibv_wc_status_str(Wait(id_->recv_cq).status); }

  std::string AwaitAsyncEvent() const {
    pollfd ready = {id_->verbs->async_fd, POLLIN, 0};
    Must(poll(&ready, 1, kPatienceMillis) == 1 ? 0 : ETIMEDOUT, "waiting for an event");
    ibv_async_event event{};
    Must(ibv_get_async_event(id_->verbs, &event), "ibv_get_async_event");
    ibv_ack_async_event(&event);
    return ibv_event_type_str(event.event_type);
  }

  std::string AllocatePd() const {
    Own(ibv_alloc_pd(id_->verbs), ibv_dealloc_pd, "ibv_alloc_pd");
    return "ok";
  }

 private:
  Memory page_{kPage};
  std::shared_ptr<rdma_cm_id> id_, with_qp_;
  std::shared_ptr<ibv_mr> region_;
  PeerBuffer target_;
};

std::shared_ptr<rdma_cm_id> AskForAddress(rdma_event_channel* channel, int millis) {
  rdma_cm_id* id = nullptr;
  Must(rdma_create_id(channel, &id, nullptr, RDMA_PS_TCP), "rdma_create_id");
  std::shared_ptr<rdma_cm_id> owned(id, rdma_destroy_id);
  sockaddr_in peer = {AF_INET, htons(kPeerPort), {inet_addr(kPeerAddress)}, {}};
  Must(rdma_resolve_addr(id, nullptr, reinterpret_cast<sockaddr*>(&peer), millis),
       "rdma_resolve_addr");
  return owned;
}

std::string ListDevices() {
  int count = 0;
  ibv_device** list = ibv_get_device_list(&count);
  std::string names = "devices:";
  for (ibv_device* each : std::span(list, count)) names.append(" ").append(each->name);
  if (list != nullptr) ibv_free_device_list(list);
  return names;
}

void TakeSteps() {
  const auto channel = Own(rdma_create_event_channel(), rdma_destroy_event_channel, "a channel");
  std::optional<Connection> connection;
  std::shared_ptr<rdma_cm_id> resolving;
  const auto resolve = [&](int millis) {
    resolving = AskForAddress(channel.get(), millis);
    return "ok";
  };
  const std::map<std::string, std::function<std::string()>> steps = {
      {"connect", [&] { return connection.emplace(channel.get()), "ok"; }},
      {"close", [&] { return connection.reset(), "ok"; }},
      {"resolve-briefly", [&] { return resolve(kBriefMillis); }},
      {"resolve-patiently", [&] { return resolve(kPatienceMillis); }},
      {"write", [&] { return connection.value().Write(); }},
      {"receive", [&] { return connection.value().AwaitReceive(); }},
      {"allocate", [&] { return connection.value().AllocatePd(); }},
      {"async-event", [&] { return connection.value().AwaitAsyncEvent(); }},
      {"cm-event", [&] { return rdma_event_str(NextEvent(channel.get()).type); }},
      {"devices", ListDevices}};
  for (std::string step; std::getline(std::cin, step);) {
    try {
      std::cout << steps.at(step)() << std::endl;
    } catch (const std::system_error& error) {
      std::cout << error.what() << std::endl;
    }
  }
}

}  // namespace
}  // namespace verbs

int main() {
  // libmlx5 would dump each error completion among the answers.
  setenv("MLX5_DEBUG_FILE", "/dev/null", 1);
  try {
    verbs::TakeSteps();
  } catch (const std::exception& error) {
    std::cerr << error.what() << "\n";
    return 1;
  }
}
