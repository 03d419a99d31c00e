#include "transport/engine.h"

#include <numeric>

#include "ethernet/nic.h"
#include "transport/dc_target.h"

namespace wick::emu::internal {
namespace {

constexpr u32 k24Bits = 1 << 24;
constexpr u32 kMulticastQpn = 0xffffff;

// In strict mode numbers are large and sparse, to catch a driver that uses them as indexes.
Numbering Numbers(Core& core, u32 first, u32 end) {
  if (!core.strict()) return {first, end};
  u32 stride = core.random.Between(3, 40);
  while (std::gcd(stride, end - first) != 1) ++stride;
  return {first, end, core.random.Between(first, std::min(end - 1, first + (1U << 20))), stride};
}

}  // namespace

// The first numbers are near those that real firmware gives.
Engine::Engine(Core& adapter_core, Port& adapter_port)
    : core(adapter_core),
      port(adapter_port),
      user_contexts("user context", Numbers(core, 1, fw::kSharedUid)),
      counter_sets("counter set", Numbers(core, 1, 256)),
      uars("UAR", Numbers(core, Adapter::kFirstUar, Adapter::kDeviceMemoryStart / fw::kPageSize)),
      pds("PD", Numbers(core, 0x11, k24Bits)),
      xrcds("XRC domain", Numbers(core, 0x10, k24Bits)),
      umems("umem", Numbers(core, 1, k24Bits)),
      keys(core.dma, Numbers(core, 0x10, k24Bits)),
      events(Numbers(core, 0x10, 256)),
      cqs("CQ", Numbers(core, 0x10, k24Bits)),
      srqs("SRQ", Numbers(core, 0x10, fw::kNoUserIndex)),
      qps("QP",
          Numbers(core, core.config.first_qp,
                  std::min(core.config.qp_limit, port.is_ethernet() ? kFirstRawQueue : k24Bits))),
      nic(port.is_ethernet() ? std::make_unique<Nic>(*this) : nullptr),
      own_counter_sets(core.config.counter_sets ? nullptr : std::make_unique<CounterSets>()),
      queue_counters(own_counter_sets ? *own_counter_sets : *core.config.counter_sets) {}

// A target's responders take themselves off lists that would by then be gone.
Engine::~Engine() {
  qps.ForEach([](Qp& qp) { qp.dc_target.reset(); });
}

WICK_FLAT bool Engine::Transmit(u32 turns) {
  for (; ready_head_ != nullptr && turns > 0; --turns) {
    Qp& qp = *ready_head_;
    ready_head_ = qp.next_ready;
    if (ready_head_ == nullptr) ready_tail_ = &ready_head_;
    qp.is_ready = false;
    if (core.halted()) continue;
    const bool owes_more = qp.responder.has_output() && qp.responder.Transmit();
    const bool has_more = qp.requester.Transmit() || owes_more;
    if (full_way_) [[unlikely]] {
      Hold(qp);
    } else if (has_more) {
      MarkReady(qp);
    }
  }
  if (has_side_work_) [[unlikely]]
    return DoSideWork();
  announced_ = ready_head_ != nullptr;
  return announced_;
}

bool Engine::DoSideWork() {
  const bool has_more = nic && nic->Transmit();
  EndRuns();
  has_side_work_ = has_more;
  announced_ = has_more || ready_head_ != nullptr;
  return announced_;
}

void Engine::NoteOpenRun(CompletionQueue& cq) {
  open_runs_.push_back(&cq);
  NoteSideWork();
}

void Engine::NoteSideWork() {
  has_side_work_ = true;
  if (!std::exchange(announced_, true)) port.link().OnWork();
}

void Engine::EndRuns() {
  for (CompletionQueue* cq : open_runs_) cq->EndRun();
  open_runs_.clear();
}

u32 Engine::NextDcConnectionId() {
  const auto now = static_cast<u32>(core.now / 1us);
  // Either may have wrapped, and the last runs ahead of the clock only by a little.
  return last_dc_id_ = last_dc_id_ - now < 1U << 24 ? last_dc_id_ + 1 : now;
}

void Engine::HoldSender(u32 way) {
  full_way_ = way;
  budget = 0;
}

void Engine::Hold(Qp& qp) {
  if (!std::exchange(qp.is_ready, true)) held_[*full_way_].push_back(&qp);
  full_way_.reset();
}

void Engine::ReleaseSenders(u32 way) {
  if (full_way_ == way) full_way_.reset();
  for (Qp* qp : held_[way]) {
    qp->is_ready = false;
    MarkReady(*qp);
  }
  held_[way].clear();
}

void Engine::RestartWork() {
  blueflame.qp = nullptr;
  qps.ForEach([this](Qp& qp) {
    qp.requester.Restart();
    MarkReady(qp);
  });
}

WICK_INLINE void Engine::DeliverTo(Qp& qp, const Packet& packet, const TransportHeaders& headers) {
  if (!qp.can_receive() || headers.service() != qp.wire_service) return;
  if (!qp.IsInPartition(headers.bth.pkey()) && qp.service != fw::ServiceType::kQp0) [[unlikely]] {
    ++port.counters.pkey_violations;
  } else if (headers.traits() & trait::kResponse) {
    qp.requester.OnResponse(packet, headers);
  } else if (headers.service() == Service::kUd) {
    qp.responder.OnDatagram(packet, headers);
  } else {
    qp.responder.OnRequest(packet, headers);
  }
}

WICK_INLINE void Engine::DeliverAs(uint8_t opcode, const Packet& packet) {
  TransportHeaders headers;
  headers.bth = ReadBth(packet).set_opcode(opcode);
  ReadExtendedHeaders(packet, headers);
  const u32 qpn = headers.bth.dest_qpn();
  if (core.halted() || headers.traits() == 0) [[unlikely]]
    return;
  if (headers.service() == Service::kDc && !(headers.traits() & trait::kResponse)) {
    const Qp* holder = qps.Find(headers.dc.dctn());
    if (holder == nullptr || !holder->dc_target) return;
    if (Qp* responder = holder->dc_target->Find(packet, headers))
      DeliverTo(*responder, packet, headers);
    return;
  }
  const bool is_datagram = headers.service() == Service::kUd;
  if (Qp* qp = is_datagram && qpn < management_qps.size() ? management_qps[qpn] : qps.Find(qpn))
      [[likely]] {
    DeliverTo(*qp, packet, headers);
  } else if (is_datagram && qpn == kMulticastQpn && packet.framing != Framing::kLocal) {
    DeliverToGroup(packet, headers);
  }
}

template <Service kService, Operation kOperation>
void Engine::DeliverOnly(const Packet& packet) {
  DeliverAs(MakeOpcode(kService, kOperation), packet);
}

WICK_APART void Engine::DeliverAny(const Packet& packet) {
  DeliverAs(ReadBth(packet).opcode(), packet);
}

WICK_APART void Engine::DeliverOther(const Packet& packet) {
  using enum Operation;
  switch (packet.header[packet.transport_offset]) {
    case MakeOpcode(Service::kRc, kWriteFirst):
      return DeliverOnly<Service::kRc, kWriteFirst>(packet);
    case MakeOpcode(Service::kRc, kWriteLast): return DeliverOnly<Service::kRc, kWriteLast>(packet);
    case MakeOpcode(Service::kDc, kAck): return DeliverOnly<Service::kDc, kAck>(packet);
    case MakeOpcode(Service::kDc, kWriteFirst):
      return DeliverOnly<Service::kDc, kWriteFirst>(packet);
    case MakeOpcode(Service::kDc, kWriteLast): return DeliverOnly<Service::kDc, kWriteLast>(packet);
    case MakeOpcode(Service::kDc, kWriteMiddle):
      return DeliverOnly<Service::kDc, kWriteMiddle>(packet);
    default: return DeliverAny(packet);
  }
}

// The commonest opcodes get copies of the same code, compiled for them alone.
void Engine::Deliver(const Packet& packet) {
  using enum Operation;
  static_assert(MakeOpcode(Service::kRc, kAck) == static_cast<u8>(kAck));
  switch (static_cast<Operation>(packet.header[packet.transport_offset])) {
    case kAck: return DeliverOnly<Service::kRc, kAck>(packet);
    case kWriteOnly: return DeliverOnly<Service::kRc, kWriteOnly>(packet);
    case kWriteMiddle: return DeliverOnly<Service::kRc, kWriteMiddle>(packet);
    case kSendOnly: return DeliverOnly<Service::kRc, kSendOnly>(packet);
    default: return DeliverOther(packet);
  }
}

void Engine::ReceiveOther(const Packet& packet) {
  if (IsPlain(packet)) [[unlikely]] {
    if (port.is_ethernet()) nic->Receive(FrameOf(packet));
  } else if (port.Accept(packet)) {
    Deliver(packet);
  }
}

void Engine::DeliverToGroup(const Packet& packet, const TransportHeaders& headers) {
  const Route route = ParseRoute(packet);
  const auto group = multicast_groups.find(route.dgid);
  if (group == multicast_groups.end()) return;
  const bool from_here =
      port.is_ethernet() ? port.FindRoceAddress(route.sgid) != nullptr : route.slid == port.lid();
  for (const Ref<Qp>& member : group->second) {
    const bool is_echo = from_here && member->number == headers.source_qpn;
    if (!is_echo || !member->context.block_lb_mc()) DeliverTo(*member, packet, headers);
  }
}

void Engine::Unlist(Qp& qp) {
  for (auto& [way, qps_held] : held_) {
    if (std::erase(qps_held, &qp) != 0) qp.is_ready = false;
  }
  if (qp.is_ready) {
    Qp** link = &ready_head_;
    while (*link != &qp) link = &(*link)->next_ready;
    *link = qp.next_ready;
    if (*link == nullptr) ready_tail_ = link;
  }
}

void Engine::RemoveQp(Qp& qp) {
  qp.requester.Stop();
  Unlist(qp);
  std::ranges::replace(management_qps, &qp, static_cast<Qp*>(nullptr));
  failed_qps_.erase(qp.number);
  qps.Remove(qp.number);
}

u32 Engine::DestroyAllObjects() {
  multicast_groups.clear();
  u32 count = qps.size() + events.queues.size();
  qps.ForEach([this](Qp& qp) { RemoveQp(qp); });
  const auto clear = [&](auto& table) {
    count += table.size();
    table.ForEach([&](const Object& object) { table.Remove(object.number); });
  };
  if (nic) {
    nic->SetRoot(nullptr);
    count += nic->DestroyObjects();
  }
  clear(srqs);
  clear(cqs);
  events.queues.ForEach([this](EventQueue& queue) { events.Remove(queue); });
  clear(keys.table);
  count += device_memory.Clear();
  clear(umems);
  clear(xrcds);
  clear(pds);
  clear(uars);
  clear(counter_sets);
  clear(user_contexts);
  return count;
}

void Engine::WatchForLateReceives(Qp& qp, bool watch) {
  if (watch) {
    failed_qps_.insert(qp.number);
  } else {
    failed_qps_.erase(qp.number);
  }
}

void Engine::SweepFailedQps() {
  constexpr size_t kPerSweep = 64;
  if (nic) nic->Sweep();
  if (failed_qps_.empty() || core.now < next_sweep_) return;
  next_sweep_ = core.now + 500us;
  auto next = failed_qps_.lower_bound(sweep_from_);
  for (size_t i = 0; i < std::min(kPerSweep, failed_qps_.size()); ++i, ++next) {
    if (next == failed_qps_.end()) next = failed_qps_.begin();
    if (Qp& qp = *qps.Find(*next); qp.HasWorkToFlush()) qp.FlushSoon();
    sweep_from_ = *next + 1;
  }
}

}  // namespace wick::emu::internal
