#include "differential/observer.h"

#include <netinet/ip.h>
#include <poll.h>

#include <string_view>
#include <thread>
#include <utility>

#include "differential/world.h"

namespace differential {
namespace {

using namespace std::chrono_literals;
using verbs::Must;
using verbs::Own;

constexpr auto kPatience = 10s;

bool IsReadable(int fd, std::chrono::milliseconds patience) {
  pollfd ready = {fd, POLLIN, 0};
  return poll(&ready, 1, static_cast<int>(patience.count())) == 1;
}

ibv_cq* TakeCqEvent(ibv_comp_channel* channel) {
  ibv_cq* cq = nullptr;
  void* context = nullptr;
  Must(ibv_get_cq_event(channel, &cq, &context), "ibv_get_cq_event");
  ibv_ack_cq_events(cq, 1);
  return cq;
}

// A datagram's receive holds its IP header, whose id counts all that the port has ever sent.
void ClearIpIds(std::span<uint8_t> memory) {
  constexpr uint8_t kAddresses[] = {198, 18, 0, 1, 198, 18, 0, 1};
  for (uint8_t* at = memory.data() + sizeof(iphdr);; ++at) {
    at = static_cast<uint8_t*>(
        memmem(at, memory.data() + memory.size() - at, kAddresses, sizeof(kAddresses)));
    if (at == nullptr) return;
    for (const size_t field : {offsetof(iphdr, id), offsetof(iphdr, check)}) {
      std::fill_n(at - offsetof(iphdr, saddr) + field, sizeof(uint16_t), 0);
    }
  }
}

}  // namespace

Observer::Observer(World& world) : world_(world) {
  world.memory.Fill(0, World::kReadable, 1);
  bytes_before_.assign(world.memory.at(), world.memory.at(World::kWritable));

  ibv_pd* pd = world.adapter.pd.get();
  channel_ = Own(ibv_create_comp_channel(pd->context), ibv_destroy_comp_channel, "a channel");
  cq_ = world.adapter.MakeCq(channel_.get());
  ibv_srq_init_attr shared = {nullptr, {4, 1, 0}};
  srq_ = Own(ibv_create_srq(pd, &shared), ibv_destroy_srq, "ibv_create_srq");
  ibv_qp_init_attr wanted = {nullptr,         cq_.get(),  cq_.get(), srq_.get(),
                             {4, 0, 1, 0, 0}, IBV_QPT_RC, 1};
  qp_ = Own(ibv_create_qp(pd, &wanted), ibv_destroy_qp, "ibv_create_qp");
  verbs::Connect(qp_.get(), verbs::Address(qp_.get()));
  failing_qp_ = Own(ibv_create_qp(pd, &wanted), ibv_destroy_qp, "ibv_create_qp");
}

void Observer::AwaitSend(Call& call, ibv_qp* qp, uint64_t id) {
  const auto deadline = std::chrono::steady_clock::now() + kPatience;
  int polls = 0;
  while (std::ranges::count(completions_, id, &ibv_wc::wr_id) == 0) {
    if (std::chrono::steady_clock::now() > deadline) return call.Note("never-completed");
    Poll(qp->send_cq);
    // Spares the processor during a time-out.
    if (++polls > 100) std::this_thread::sleep_for(2ms);
  }
}

void Observer::Observe(Call& call) {
  SendMarker();
  AwaitFlushes(call);
  for (const std::string& each : std::exchange(events_, {})) call.Note(each);
  for (ibv_cq* cq : world_.cqs.all()) {
    if (cq != nullptr) Poll(cq);
  }
  // Only the order within one queue is promised. The ids of receives are odd.
  std::ranges::stable_sort(completions_, {}, [this](const ibv_wc& each) {
    return std::pair(NameOfQp(each.qp_num), each.wr_id % 2);
  });
  for (const ibv_wc& each : completions_) call.Note(Describe(each));
  // How much of a message with a bad buffer has been moved is not defined.
  if (std::ranges::count(completions_, IBV_WC_LOC_PROT_ERR, &ibv_wc::status) != 0) {
    std::ranges::copy(bytes_before_, world_.memory.at());
  }
  completions_.clear();
  std::erase_if(to_query_, [this](uint32_t number) { return receives_[number] <= 0; });
  NoteBytes(call);
}

void Observer::SendMarker() {
  ibv_recv_wr receive{}, *refused_receive = nullptr;
  Must(ibv_post_srq_recv(srq_.get(), &receive, &refused_receive), "ibv_post_srq_recv");
  Must(ibv_req_notify_cq(cq_.get(), 0), "ibv_req_notify_cq");
  ibv_send_wr send{}, *refused_send = nullptr;
  send.opcode = IBV_WR_SEND;
  Must(ibv_post_send(qp_.get(), &send, &refused_send), "ibv_post_send");
  TakeCqEvents();
  // Since 6.3, Linux hands a QP's events to an ordered work queue, and those of other objects
  // overtake them. So the marker must be a QP's: "last WQE reached".
  ibv_qp_attr to{};
  to.port_num = 1;
  const auto modify = [&](ibv_qp_state state, int mask) {
    to.qp_state = state;
    Must(ibv_modify_qp(failing_qp_.get(), &to, IBV_QP_STATE | mask), "ibv_modify_qp");
  };
  modify(IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
  modify(IBV_QPS_ERR, 0);
  TakeAsyncEvents();
  modify(IBV_QPS_RESET, 0);
}

void Observer::AwaitFlushes(Call& call) {
  const auto deadline = std::chrono::steady_clock::now() + kPatience;
  bool has_flushed = false;
  for (ibv_qp* qp : world_.qps.all()) {
    if (qp == nullptr || !to_query_.contains(qp->qp_num)) continue;
    ibv_qp_attr found{};
    ibv_qp_init_attr made{};
    Must(ibv_query_qp(qp, &found, IBV_QP_STATE, &made), "ibv_query_qp");
    if (found.qp_state != IBV_QPS_ERR) continue;
    has_flushed = true;
    while (receives_[qp->qp_num] > 0) {
      if (std::chrono::steady_clock::now() > deadline) return call.Note("never-completed");
      Poll(qp->recv_cq);
    }
  }
  if (has_flushed) SendMarker();
}

void Observer::TakeAsyncEvents() {
  while (true) {
    Must(IsReadable(world_.context()->async_fd, kPatience) ? 0 : ETIMEDOUT, "the marker's event");
    ibv_async_event event{};
    Must(ibv_get_async_event(world_.context(), &event), "ibv_get_async_event");
    ibv_ack_async_event(&event);
    if (event.element.qp == failing_qp_.get()) break;
    std::string about = "device";
    for (const std::string& name :
         {world_.qps.NameOf(event.element.qp), world_.srqs.NameOf(event.element.srq),
          world_.cqs.NameOf(event.element.cq), world_.wqs.NameOf(event.element.wq)}) {
      if (!name.ends_with('?')) about = name;
    }
    events_.insert("[" + about + " " + ibv_event_type_str(event.event_type) + "]");
  }
}

void Observer::TakeCqEvents() {
  Must(IsReadable(channel_->fd, kPatience) ? 0 : ETIMEDOUT, "the marker's completion event");
  TakeCqEvent(channel_.get());
  for (int end = 0; end < 2; ++end) Must(verbs::Wait(cq_.get()).status, "the marker");
  for (ibv_comp_channel* channel : world_.channels.all()) {
    while (channel != nullptr && IsReadable(channel->fd, 0s)) {
      events_.insert("[" + world_.cqs.NameOf(TakeCqEvent(channel)) + " event]");
    }
  }
}

void Observer::Poll(ibv_cq* cq) {
  for (ibv_wc each{}; ibv_poll_cq(cq, 1, &each) == 1; each = {}) {
    completions_.push_back(each);
    if (each.wr_id % 2 != 0) --receives_[each.qp_num];
  }
}

std::string Observer::Describe(const ibv_wc& completion) {
  std::string text = "{" + NameOfQp(completion.qp_num);
  const auto add = [&](const char* name, uint64_t value) {
    text.append(" ").append(name).append("=").append(std::to_string(value));
  };
  add("id", completion.wr_id);
  if (completion.status != IBV_WC_SUCCESS) {
    add(ibv_wc_status_str(completion.status), completion.vendor_err);
    return text + "}";
  }
  add("opcode", completion.opcode);
  add("bytes", completion.byte_len);
  add("flags", completion.wc_flags);
  if (completion.wc_flags & IBV_WC_WITH_IMM) add("immediate", completion.imm_data);
  if (completion.opcode & IBV_WC_RECV) {
    add("slid", completion.slid);
    add("sl", completion.sl);
    text += " from=" + NameOfQp(completion.src_qp);
  }
  return text + "}";
}

std::string Observer::NameOfQp(uint32_t number) {
  for (ibv_qp* qp : world_.qps.all()) {
    if (qp != nullptr && qp->qp_num == number) return world_.qps.NameOf(qp);
  }
  return "qp?";
}

void Observer::NoteBytes(Call& call) {
  ClearIpIds({world_.memory.at(), World::kWritable});
  const uint8_t* now = world_.memory.at();
  if (std::memcmp(now, bytes_before_.data(), bytes_before_.size()) == 0) return;
  const size_t first = std::mismatch(now, now + World::kWritable, bytes_before_.data()).first - now;
  bytes_before_.assign(now, now + World::kWritable);
  const std::string_view all(reinterpret_cast<const char*>(now), World::kWritable);
  call.Note("changed-from", static_cast<int64_t>(first));
  call.Note("hash", static_cast<int64_t>(std::hash<std::string_view>()(all) % 1'000'000));
}

}  // namespace differential
