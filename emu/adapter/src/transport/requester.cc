#include "transport/requester.h"

#include "transport/engine.h"

namespace wick::emu::internal {
namespace {

using fw::Syndrome;
using fw::VendorSyndrome;
using fw::WqeOpcode;

constexpr u32 kUseOwnQkey = 1U << 31;

WICK_INLINE Operation OperationFor(WqeOpcode opcode, bool first, bool last) {
  using enum Operation;
  const auto pick = [&](Operation when_first, Operation when_last, Operation when_only) {
    if (last) return first ? when_only : when_last;
    return first ? when_first : static_cast<Operation>(static_cast<u8>(when_first) + 1);
  };
  switch (opcode) {
    case WqeOpcode::kWrite: return pick(kWriteFirst, kWriteLast, kWriteOnly);
    case WqeOpcode::kWriteImmediate:
      return pick(kWriteFirst, kWriteLastImmediate, kWriteOnlyImmediate);
    case WqeOpcode::kSendImmediate: return pick(kSendFirst, kSendLastImmediate, kSendOnlyImmediate);
    case WqeOpcode::kSendInvalidate:
      return pick(kSendFirst, kSendLastInvalidate, kSendOnlyInvalidate);
    case WqeOpcode::kRead: return kReadRequest;
    case WqeOpcode::kCompareSwap: return kCompareSwap;
    case WqeOpcode::kFetchAdd: return kFetchAdd;
    case WqeOpcode::kMaskedCompareSwap: return kMaskedCompareSwap;
    case WqeOpcode::kMaskedFetchAdd: return kMaskedFetchAdd;
    default: return pick(kSendFirst, kSendLast, kSendOnly);
  }
}

}  // namespace

Requester::Requester(Engine& engine, Qp& qp, SendQueue queue)
    : engine_(engine),
      qp_(qp),
      queue_(queue),
      page_fault_(engine, qp),
      timer_(engine.core.timers, [this] { OnTimer(); }) {}

void Requester::Start(u32 psn) {
  oldest_psn_ = unacked_psn_ = next_psn_ = unsent_psn_ = next_wqe_psn_ = psn;
}

void Requester::Open(u32 psn) {
  Start(psn);
  const bool is_watched = qp_.streams || qp_.context.drain_sigerr();
  is_plain_rc_ = qp_.service == fw::ServiceType::kRc && !is_watched;
  advance_other_ = is_watched                             ? AdvanceWatched
                   : qp_.service == fw::ServiceType::kDci ? AdvanceDc
                                                          : AdvanceAny;
  const bool has_short_wqes = is_plain_rc_ && !qp_.early_requests && qp_.max_message >= qp_.mtu() &&
                              !engine_.core.dma.is_observed();
  short_word_ = has_short_wqes ? u64{fw::ControlSegment().set_qpn(qp_.number).w[1]} << 32 : 0;
}

void Requester::Reset() {
  Stop();
  oldest_ = next_ = posted_ = 0;
  Start(0);
}

void Requester::Stop() {
  Disconnect();
  timer_.Cancel();
  if (drain_timer_) drain_timer_->Cancel();
  page_fault_.Clear();
  Start(unsent_psn_);
  next_ = oldest_;
  oldest_summary_ = {};
  awaiting_data_ = retries_ = rnr_retries_ = 0;
  in_rnr_wait_ = rewound_ = response_faulted_ = false;
  if (engine_.blueflame.qp == &qp_) engine_.blueflame.qp = nullptr;
}

void Requester::FillQuery(fw::QpContext& context) const {
  context.set_next_send_psn(unsent_psn_)
      .set_last_acked_psn(unacked_psn_ - 1)
      .set_hw_sq_wqebb_counter(oldest_)
      .set_sw_sq_wqebb_counter(posted_);
}

void Requester::OnDoorbell(u16 end) {
  Core& core = engine_.core;
  if (qp_.state < fw::QpState::kRts) [[unlikely]] {
    core.Violation({"QP", qp_.number}, "its doorbell was rung before it was ready to send");
    return;
  }
  u16 record = 0;
  if (!queue_.ReadRecord(record)) [[unlikely]] {
    qp_.FailWithEvent(fw::EventType::kQpFatal, "its doorbell record is not mapped for DMA");
    return;
  }

  if (static_cast<int16_t>(record - end) < 0) [[unlikely]] {
    core.Violation({"QP", qp_.number},
                   "its doorbell announces blocks up to %d, but its record counts only %d", end,
                   record);
  } else if (core.config.options.fetch == WqeFetch::kLate) {
    record = end;
  }
  if (static_cast<u16>(record - oldest_) > queue_.blocks()) [[unlikely]] {
    qp_.FailWithEvent(fw::EventType::kQpFatal, "its send ring was overrun, by its doorbell record",
                      core.Overrun());
    return;
  }
  if (static_cast<u16>(record - oldest_) > static_cast<u16>(posted_ - oldest_)) posted_ = record;
  if (qp_.state == fw::QpState::kRts) [[likely]] {
    engine_.scheduler.MarkReady(qp_);
  } else {
    qp_.FlushSoon();
  }
}

WICK_INLINE bool Requester::HasPostedWork() {
  if (next_ != posted_) return true;
  return engine_.core.config.options.fetch == WqeFetch::kEager && HasWorkToFlush() &&
         next_ != posted_;
}

bool Requester::HasWorkToFlush() {
  u16 record = 0;
  if (queue_.blocks() != 0 && queue_.ReadRecord(record)) {
    const u16 counted = record - oldest_;
    if (counted <= queue_.blocks() && counted > static_cast<u16>(posted_ - oldest_))
      posted_ = record;
  }
  return oldest_ != posted_;
}

void Requester::FailMalformed(u16 index, const char* rule) {
  Fail(index, {Syndrome::kLocalQpOperation, VendorSyndrome::kMalformedSend, rule});
}

void Requester::FailTooLong(u16 index, u64 length, u64 limit) {
  Fail(index, {Syndrome::kLocalLength, VendorSyndrome::kMalformedSend,
               absl::StrFormat("%d bytes exceed the QP's limit of %d", length, limit)});
}

void Requester::FailOnKey(u16 index, KeyFault fault) {
  Fail(index, RequesterKeyFailure(engine_.objects.keys, fault));
}

// Null if it has failed.
const u8* Requester::Fetch(u16 index, WqeBytes& buffer) {
  auto& copy = engine_.blueflame;
  if (copy.qp == &qp_ && copy.index == index) {
    copy.qp = nullptr;
    ++engine_.core.counters.blueflame_wqes;
    return copy.bytes;
  }
  if (queue_.Fetch(index, buffer)) [[likely]]
    return buffer.bytes;
  FailOnKey(index, KeyFault::kRingNotMapped);
  return nullptr;
}

bool Requester::Check(u16 index, SendWqe& wqe) {
  const char* rule = Decode(wqe, qp_.number, index);
  if (rule == nullptr && wqe.blocks > static_cast<u16>(posted_ - index)) [[unlikely]] {
    rule = "it is longer than the doorbell record announces";
  }
  if (rule == nullptr && wqe.control.ds() > qp_.max_wqe_segments) [[unlikely]] {
    rule = "it is longer than max_wqe_sz_sq allows, or on DC max_wqe_sz_sq_dc";
  }
  if (wqe.service == fw::ServiceType::kDci && rule == nullptr && wqe.is_masked() &&
      qp_.context.atomic_mode() < fw::kAtomicMode8Bytes) [[unlikely]] {
    rule = "the DC initiator's atomic_mode does not allow masked atomics";
  }
  if (rule != nullptr) [[unlikely]] {
    FailMalformed(index, rule);
    return false;
  }
  if (wqe.length > qp_.max_message) [[unlikely]] {
    FailTooLong(index, wqe.length, qp_.max_message);
    return false;
  }
  return true;
}

bool Requester::Load(u16 index, WqeBytes& buffer, SendWqe& wqe) {
  const u8* bytes = Fetch(index, buffer);
  if (bytes == nullptr) return false;
  wqe = {bytes, fw::Load<fw::ControlSegment>(bytes), qp_.service};
  return Check(index, wqe);
}

Requester::Summary Requester::Summarize(const SendWqe& wqe) const {
  return {.packets = qp_.PacketsFor(wqe.length),
          .length = static_cast<u32>(wqe.length),
          .opcode = wqe.control.opcode(),
          .blocks = wqe.blocks,
          .signaled = wqe.control.signaled(),
          .awaits_data = (wqe.kind & (trait::kRead | trait::kAtomic)) != 0};
}

WICK_INLINE bool Requester::MayStart(const SendWqe& wqe, const Summary& summary) const {
  if (next_ == oldest_) return true;
  // Local work waits for all that precedes it, so that no retransmission can repeat it.
  if (wqe.kind == 0 || wqe.control.fence() == fw::Fence::kStrong) return false;
  if (awaiting_data_ != 0) {
    if (response_faulted_ || wqe.control.fence() >= fw::Fence::kFence) return false;
    if (summary.awaits_data && awaiting_data_ >> qp_.context.log_sra_max() != 0) return false;
  }
  return ((next_wqe_psn_ - oldest_psn_) & kPsnMask) + summary.packets < kPsnWindow;
}

bool Requester::Advance(SendWqe wqe, int& budget) {
  if (!Check(next_, wqe)) return false;
  const Summary summary = Summarize(wqe);
  if (!MayStart(wqe, summary)) return false;
  if (wqe.service == fw::ServiceType::kDci && wqe.kind != 0) {
    if (const auto vector = wqe.address_vector(); !IsConnectedTo(vector)) return Connect(vector);
  }
  if (next_ == oldest_) oldest_summary_ = Summarize(wqe);
  if (wqe.kind == 0 || WireServiceOf(wqe.service) == Service::kUd) {
    --budget;
    return wqe.kind == 0 ? RunLocal(wqe, summary) : SendDatagram(wqe, summary);
  }
  // A message of one packet is the usual case, and gets a path that the compiler can specialise.
  if (summary.packets == 1) {
    --budget;
    Summary single = summary;
    single.packets = 1;
    return SendConnected(wqe, single, 0, false);
  }
  for (const u16 index = next_; next_ == index && budget > 0; --budget) {
    const u32 done = (next_psn_ - next_wqe_psn_) & kPsnMask;
    // A middle packet has no extended header, so it gets a specialised path too.
    const bool is_middle = done != 0 && done + 1 != summary.packets && !summary.awaits_data;
    if (!(is_middle ? SendConnected(wqe, summary, done, true)
                    : SendConnected(wqe, summary, done, false)))
      return false;
  }
  return true;
}

WICK_FLAT bool Requester::AdvanceAny(Requester& self, const u8* bytes, int& budget) {
  return self.Advance({bytes, fw::Load<fw::ControlSegment>(bytes), self.qp_.service}, budget);
}

template <fw::ServiceType kService, WqeOpcode kOpcode>
bool Requester::AdvanceAs(const u8* bytes, int& budget) {
  return Advance({bytes, fw::Load<fw::ControlSegment>(bytes).set_opcode(kOpcode), kService},
                 budget);
}

WICK_FLAT bool Requester::AdvanceDc(Requester& self, const u8* bytes, int& budget) {
  return fw::Load<fw::ControlSegment>(bytes).opcode() == WqeOpcode::kWrite
             ? self.AdvanceAs<fw::ServiceType::kDci, WqeOpcode::kWrite>(bytes, budget)
             : AdvanceAny(self, bytes, budget);
}

bool Requester::IsFreeToSend() const {
  return qp_.state == fw::QpState::kRts && !in_rnr_wait_ && !page_fault_.is_open();
}

bool Requester::HasWorkToSend() { return HasPostedWork() && IsFreeToSend(); }

WICK_FLAT bool Requester::SendBurst() {
  int& budget = engine_.scheduler.budget;
  WqeBytes buffer;
  do {
    if (budget <= 0) return true;
    const u8* bytes = Fetch(next_, buffer);
    if (bytes == nullptr) return false;
    const WqeOpcode opcode = fw::Load<fw::ControlSegment>(bytes).opcode();
    constexpr auto kRc = fw::ServiceType::kRc;
    const bool is_rc = is_plain_rc_;
    const bool advanced =
        is_rc && opcode == WqeOpcode::kWrite  ? AdvanceAs<kRc, WqeOpcode::kWrite>(bytes, budget)
        : is_rc && opcode == WqeOpcode::kSend ? AdvanceAs<kRc, WqeOpcode::kSend>(bytes, budget)
                                              : advance_other_(*this, bytes, budget);
    if (!advanced) return false;
  } while (HasWorkToSend());
  return false;
}

bool Requester::Transmit() {
  if (!HasWorkToSend()) return false;
  engine_.scheduler.budget = qp_.burst;
  if (MaySendShort()) SendShortRun();
  return HasWorkToSend() && SendBurst();
}

// `piece` is room for the usual payload, which is one piece of memory.
WICK_INLINE bool Requester::Gather(const SendWqe& wqe, u32 offset, u32 size, Bytes& piece,
                                   Packet& packet) {
  packet.payload_size = size;
  if (size == 0) return true;
  if (wqe.pieces == 1) [[likely]] {
    const auto segment = fw::Load<fw::DataSegment>(wqe.data.bytes);
    const u8* bytes = fw::Load<fw::InlineHeader>(wqe.data.bytes).is_inline()
                          ? wqe.data.bytes + sizeof(fw::InlineHeader) + offset
                          : engine_.objects.keys.ResolveInPage(
                                segment.lkey(), segment.addr() + offset, size,
                                {qp_.uses.pd.get(), qp_.number, right::kLocalRead});
    if (bytes != nullptr) [[likely]] {
      piece = {bytes, size};
      packet.payload = {&piece, 1};
      return true;
    }
  }
  return GatherPieces(wqe.data, offset, packet);
}

WICK_APART bool Requester::GatherPieces(SegmentList data, u32 offset, Packet& packet) {
  SpanList& payload = engine_.outgoing;
  payload.Clear();
  const KeyFault fault =
      engine_.objects.keys.Resolve(data, offset, packet.payload_size,
                                   {qp_.uses.pd.get(), qp_.number, right::kLocalRead}, payload);
  if (fault != KeyFault::kNone) [[unlikely]] {
    const bool waits = fault == KeyFault::kNoTranslation && qp_.wire_service != Service::kUc &&
                       page_fault_.Raise(PageFault::InWqe(fw::fault_type::kSendOrWrite, qp_.number,
                                                          next_, offset, packet.payload_size),
                                         next_psn_);
    if (!waits) FailOnKey(next_, fault);
    return false;
  }
  packet.payload = payload.view();
  return true;
}

bool Requester::SendDatagram(const SendWqe& wqe, const Summary& summary) {
  Packet packet;
  Bytes piece;
  if (!Gather(wqe, 0, summary.length, piece, packet)) return false;
  const fw::AddressVector vector = wqe.address_vector();
  TransportHeaders headers;
  headers.bth = qp_.StartBth(Service::kUd, OperationFor(summary.opcode, true, true), next_psn_)
                    .set_dest_qpn(vector.dqp())
                    .set_solicited(wqe.control.solicited());
  headers.qkey = vector.qkey() & kUseOwnQkey ? qp_.context.q_key() : vector.qkey();
  headers.source_qpn = qp_.number;
  if (qp_.service == fw::ServiceType::kQp0) headers.source_qpn = 0;
  if (qp_.service == fw::ServiceType::kQp1) headers.source_qpn = 1;
  headers.immediate = wqe.control.imm();
  Start(PsnAdd(next_psn_, 1));

  if (std::optional<Route> route =
          engine_.vport.RouteFor(PathOf(vector, engine_.port.is_ethernet()))) {
    if (qp_.service == fw::ServiceType::kQp0) route->lane = kManagementLane;
    RouteHeader(*route).CopyTo(packet);
    WriteTransport(headers, packet);
    vector.fl() ? engine_.demultiplexer.Deliver(packet)
                : qp_.WayOut().Send(packet, IsMulticast(packet));
  } else {
    ++engine_.core.counters.discarded;
    engine_.core.Violation({"QP", qp_.number}, "a datagram names the empty RoCE address %d",
                           vector.gid_index());
  }
  // A looped-back packet may have failed this very QP.
  if (qp_.state != fw::QpState::kRts) return false;
  next_ += summary.blocks;
  Complete(summary);
  return true;
}

WICK_INLINE bool Requester::SendConnected(const SendWqe& wqe, const Summary& summary, u32 done,
                                          bool is_middle) {
  const Service service = WireServiceOf(wqe.service);
  const bool reliable = IsReliable(service);
  const u32 offset = done << qp_.mtu_shift;
  // One request stands for all the packets of a read's response.
  const u32 psns = summary.awaits_data ? summary.packets - done : 1;
  const bool first = !is_middle && done == 0, last = !is_middle && done + psns == summary.packets;

  Packet packet;
  const u32 size = summary.awaits_data ? 0 : last ? summary.length - offset : qp_.mtu();
  Bytes piece;
  if (!Gather(wqe, offset, size, piece, packet)) return false;

  const fw::ControlSegment control = wqe.control;
  const bool wants_ack = first || last || done % (1U << qp_.context.log_ack_req_freq()) == 0;
  TransportHeaders headers;
  headers.bth = qp_.StartBth(service, OperationFor(summary.opcode, first, last), next_psn_)
                    .set_solicited(last && control.solicited())
                    .set_ack_request(wants_ack && reliable);
  headers.immediate = control.imm();
  if (service == Service::kXrc) headers.xrc_srqn = wqe.xrc_srqn() & fw::kQueueNumberMask;
  if (wqe.kind != trait::kSend) {
    headers.address = wqe.remote().raddr() + offset;
    headers.rkey = wqe.remote().rkey();
    headers.length = summary.length - offset;
  }
  if (wqe.is_masked()) {
    piece = wqe.masked_operands();
    packet.payload = {&piece, 1};
    packet.payload_size = piece.size();
  } else if (wqe.kind == trait::kAtomic) {
    headers.swap_add = wqe.atomic().swap_add();
    headers.compare = wqe.atomic().compare();
  }

  const bool is_repeated = next_psn_ != unsent_psn_;
  if (is_repeated) [[unlikely]]
    ++engine_.core.counters.retransmits;
  next_psn_ = PsnAdd(next_psn_, psns);
  if (!is_repeated || PsnDistance(next_psn_, unsent_psn_) > 0) unsent_psn_ = next_psn_;
  qp_.SendToPeer(headers, packet);
  // A looped-back packet may have failed this very QP.
  if (qp_.state != fw::QpState::kRts) [[unlikely]]
    return false;

  if (last) {
    next_ += summary.blocks;
    next_wqe_psn_ = next_psn_;
    if (summary.awaits_data) ++awaiting_data_;
  }
  if (!reliable) {
    if (last) Start(next_psn_), Complete(summary);
  } else {
    AwaitAnswer();
  }
  return true;
}

void Requester::AwaitAnswer() {
  if (!timer_.armed() && qp_.ack_timeout != Time::zero()) {
    timer_.Arm(engine_.core.now + qp_.ack_timeout);
  }
}

fw::Cqe Requester::CqeOf(const Summary& summary) const {
  return fw::Cqe()
      .set_user_index(qp_.context.user_index())
      .set_byte_cnt(summary.length)
      .set_wqe_opcode(summary.opcode)
      .set_qpn(qp_.number);
}

void Requester::Complete(const Summary& summary, Bytes scattered) {
  const bool signaled = summary.signaled;
  fw::Cqe cqe = CqeOf(summary).set_wqe_counter(oldest_);
  oldest_ += summary.blocks;
  ++qp_.counters->sent;
  oldest_summary_.packets = 0;  // This may change `summary`, which can refer to the same object.
  if (signaled) qp_.PushCqe(*qp_.uses.send_cq, cqe, scattered);
}

void Requester::Fail(u16 index, const Failure& failure) {
  // Completions keep their order, so the WQE is tried again once it is the oldest.
  if (index != oldest_) return;
  engine_.core.Emit(
      Report::Kind::kFailedWork, {"QP", qp_.number},
      absl::StrFormat("send WQE %d: %s: %s", index, Explain(failure.syndrome).name, failure.rule));
  CompleteInError(failure.syndrome, failure.vendor);
  if (!FailOnlyStream(failure.syndrome)) qp_.FailSendQueue();
}

void Requester::CompleteInError(Syndrome syndrome, VendorSyndrome vendor) {
  WqeBytes wqe;
  const fw::ControlSegment control =
      queue_.Fetch(oldest_, wqe) ? wqe.control() : fw::ControlSegment();
  fw::Cqe cqe;
  cqe.set_opcode(fw::CqeOpcode::kRequestError)
      .set_syndrome(syndrome)
      .set_vendor_syndrome(vendor)
      .set_user_index(qp_.context.user_index())
      .set_wqe_opcode(control.opcode())
      .set_qpn(qp_.number)
      .set_wqe_counter(oldest_);
  oldest_ += std::clamp<u16>(fw::BlocksFor(control.ds()), 1, posted_ - oldest_);
  next_ = oldest_;
  if (qp_.uses.rendezvous) return;  // Software posted no such WQE.
  ++engine_.core.counters.error_completions;
  ++qp_.counters->request_errors;
  if (syndrome == Syndrome::kFlushed) ++qp_.counters->request_flushes;
  qp_.PushCqe(*qp_.uses.send_cq, cqe, {});
}

bool Requester::FlushOne(VendorSyndrome vendor) {
  if (!HasWorkToFlush()) return false;
  CompleteInError(Syndrome::kFlushed, vendor);
  return true;
}

}  // namespace wick::emu::internal
