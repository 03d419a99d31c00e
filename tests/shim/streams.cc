#include "shim/streams.h"

#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <iostream>
#include <random>
#include <thread>

#include "shim/mischief.h"
#include "shim/verbs.h"

namespace verbs {
namespace {

constexpr size_t kSlotBytes = 20'000, kDepth = 8;

struct Stream {
  explicit Stream(rdma_cm_id* id)
      : qp(AddQp(id)),
        mr(Own(ibv_reg_mr(id->pd, memory.at(), memory.size(), kAllAccess), ibv_dereg_mr, "MR")) {}

  size_t Offset(uint64_t number) const { return number % kDepth * kSlotBytes; }
  ibv_sge Slot(uint64_t number) const { return Piece(*mr, memory.at(Offset(number)), kSlotBytes); }

  Memory memory{kDepth * kSlotBytes};
  std::shared_ptr<rdma_cm_id> qp;
  std::shared_ptr<ibv_mr> mr;
};

void MakeMischief(const std::stop_token& stop) {
  for (std::minstd_rand random(getpid()); !stop.stop_requested();) {
    CloseForeignDescriptors(static_cast<Closing>(random() % static_cast<int>(Closing::kCount)));
    const pid_t child = fork();
    if (child == 0) _exit(0);
    waitpid(child, nullptr, 0);
    std::this_thread::sleep_for(random() % 50 * 1ms);
    const DescriptorFamine famine;
    std::this_thread::sleep_for(random() % 50 * 1ms);
  }
}

// How one end misbehaves and ends, as streams.h describes.
class Conduct {
 public:
  Conduct(uint16_t port, const std::string& ending)
      : cue_("end-" + std::to_string(port)), ending_(ending) {
    if (!ending.empty()) LimitDescriptors(4 * kFirstForeignDescriptor);
  }

  void OnEstablished() {
    if (!ending_.empty()) mischief_ = std::jthread(MakeMischief);
  }

  void OnMessage(const char* verb, uint64_t count) const {
    if (std::ranges::count(kAbruptEndings, ending_) == 0 || !std::filesystem::exists(cue_)) return;
    std::cout << verb << " " << count << std::endl;
    EndBy(ending_);
  }

 private:
  const std::string cue_, ending_;
  std::jthread mischief_;
};

std::shared_ptr<rdma_event_channel> MakeChannel() {
  return Own(rdma_create_event_channel(), rdma_destroy_event_channel, "a channel");
}

}  // namespace

void Sink(uint16_t port, const std::string& ending) {
  Conduct conduct(port, ending);
  const auto channel = MakeChannel();
  const auto listener = Listen(channel.get(), "0.0.0.0", port);
  std::cout << "listening" << std::endl;
  const auto id =
      Own(Expect(channel.get(), RDMA_CM_EVENT_CONNECT_REQUEST).id, rdma_destroy_id, "id");
  const Stream stream(id.get());
  for (uint64_t i = 0; i < kDepth; ++i) PostReceive(id->qp, stream.Slot(i));
  rdma_conn_param parameters = Parameters();
  Must(rdma_accept(id.get(), &parameters), "rdma_accept");
  Expect(channel.get(), RDMA_CM_EVENT_ESTABLISHED);
  conduct.OnEstablished();
  uint64_t count = 0;
  for (bool has_left = false;;) {
    ibv_wc completion{};
    if (ibv_poll_cq(id->recv_cq, 1, &completion) == 0) {
      if (has_left) break;
      pollfd event = {channel->fd, POLLIN, 0};
      has_left = poll(&event, 1, 1) == 1;
    } else if (completion.status == IBV_WC_SUCCESS) {
      Must(stream.memory.Holds(stream.Offset(count), kSlotBytes, count) ? 0 : EBADMSG, "a message");
      conduct.OnMessage("received", count + 1);
      PostReceive(id->qp, stream.Slot(count++));
    } else {
      break;
    }
  }
  std::cout << "received " << count << std::endl;
  std::cout << rdma_event_str(NextEvent(channel.get()).type) << std::endl;
  rdma_disconnect(id.get());
}

void Source(uint16_t port, const std::string& node, const std::string& ending) {
  Conduct conduct(port, ending);
  const auto channel = MakeChannel();
  const auto id = Resolve(channel.get(), "198.18.0." + node, port);
  const Stream stream(id.get());
  rdma_conn_param parameters = Parameters();
  Must(rdma_connect(id.get(), &parameters), "rdma_connect");
  Expect(channel.get(), RDMA_CM_EVENT_ESTABLISHED);
  conduct.OnEstablished();
  const std::string stop = "stop-" + std::to_string(port);
  uint64_t posted = 0, done = 0;
  do {
    for (; posted < done + kDepth && !std::filesystem::exists(stop); ++posted) {
      stream.memory.Fill(stream.Offset(posted), kSlotBytes, posted);
      Post(id->qp, IBV_WR_SEND, stream.Slot(posted));
    }
    if (done == posted) break;
    if (const ibv_wc_status status = Wait(id->send_cq).status; status != IBV_WC_SUCCESS) {
      std::cout << ibv_wc_status_str(status) << std::endl;
      break;
    }
    if (++done == kDepth) std::cout << "streaming" << std::endl;
    conduct.OnMessage("sent", done);
  } while (true);
  std::cout << "sent " << done << std::endl;
  if (done == posted) rdma_disconnect(id.get());
  std::cout << rdma_event_str(NextEvent(channel.get()).type) << std::endl;
}

}  // namespace verbs
