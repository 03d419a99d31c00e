#include "ethernet/raw_send_queue.h"

#include <linux/if_ether.h>

#include "ethernet/nic.h"
#include "memory/umr.h"
#include "wick/internet.h"

namespace wick::emu::internal {
namespace {

Failure MalformedFrame(std::string rule) {
  return {fw::Syndrome::kLocalQpOperation, fw::VendorSyndrome::kMalformedSend, std::move(rule)};
}

Failure BadFrameLength(std::string rule) {
  return {fw::Syndrome::kLocalLength, fw::VendorSyndrome::kMalformedSend, std::move(rule)};
}

fw::EthernetSegment OptionsOf(const WqeBytes& wqe) {
  return Load<fw::EthernetSegment>(wqe.bytes + fw::kSegmentBytes);
}

u32 HeaderBytesFor(u8 inline_mode, Bytes frame) {
  const FrameHeaders headers = Dissect(frame);
  const bool is_tagged = headers.fields.cvlan_tag() || headers.fields.svlan_tag();
  const u32 ethernet = ETH_HLEN + (is_tagged ? wick::internal::kVlanTagBytes : 0);
  if (inline_mode == fw::kInlineL2 || headers.transport == 0) return ethernet;
  return inline_mode == fw::kInlineIp ? headers.transport : headers.payload;
}

// How many bytes the segments describe. Nothing if inline data runs past the list.
std::optional<u64> ListLength(SegmentList list) {
  u64 length = 0;
  u32 next = 0;
  while (next < list.count) {
    const u8* segment = list.bytes + size_t{next} * fw::kSegmentBytes;
    const auto header = Load<fw::InlineHeader>(segment);
    length += header.is_inline() ? header.byte_count()
                                 : SegmentLength(Load<fw::DataSegment>(segment).byte_count());
    next += header.is_inline() ? fw::InlineSegments(header.byte_count()) : 1;
  }
  return next == list.count ? std::optional(length) : std::nullopt;
}

}  // namespace

RawSendQueue::RawSendQueue(Engine& engine, Nic& nic, const fw::SqContext& created,
                           RawSendResources resources)
    : context(created),
      engine_(engine),
      nic_(nic),
      uses_(std::move(resources)),
      queue_(engine.core.dma, uses_.placement, 0, 1U << created.wq().log_wq_sz()) {
  LimitRate(created.packet_pacing_rate_limit_index());
}

void RawSendQueue::LimitRate(u16 index) {
  context.set_packet_pacing_rate_limit_index(index);
  if (pacer_) nic_.MarkReady(*this);  // It may have been waiting for the old rate.
  pacer_.reset();
  if (index == 0) return;
  pacer_.emplace(engine_.core.timers, [this] { nic_.MarkReady(*this); });
  pacer_->set_rate(u64{nic_.rate_limits.at(index)} * 1000);
}

void RawSendQueue::Join(std::shared_ptr<RateGroup> leaf) {
  if (seat_) nic_.MarkReady(*this);  // It may have been waiting in the old one.
  seat_ =
      leaf ? std::make_unique<RateGroup::Seat>(std::move(leaf), [this] { nic_.MarkReady(*this); })
           : nullptr;
}

void RawSendQueue::Enter(fw::QueueState state) {
  context.set_state(state);
  nop_copy_.reset();
  if (state == fw::QueueState::kReset) next_ = 0;
  if (state == fw::QueueState::kError) nic_.MarkReady(*this);
}

void RawSendQueue::OnDoorbell(const Uar& uar, Bytes bytes) {
  const Core& core = engine_.core;
  if (&uar != uses_.uar.get()) {
    return core.Violation({"UAR", uar.number},
                          "a send doorbell names SQ %#x, which has another UAR", number);
  }
  nic_.MarkReady(*this);
  if (!core.strict()) return;
  fw::ControlSegment doorbell;
  std::memcpy(doorbell.w, bytes.data(), sizeof(u64));
  // Linux tests write combining with NOPs whose copies differ from the ring's after the doorbell.
  const size_t size = doorbell.opcode() == fw::WqeOpcode::kNop
                          ? sizeof(u64)
                          : std::min(bytes.size(), size_t{doorbell.ds()} * fw::kSegmentBytes);
  const Dma::Peeking peeking(engine_.core.dma);
  WqeBytes wqe;
  if (queue_.Fetch(doorbell.index(), wqe) &&
      (wqe.control().ds() != doorbell.ds() || std::memcmp(wqe.bytes, bytes.data(), size) != 0)) {
    core.Violation({"SQ", number}, "its doorbell is unlike WQE %d of the ring", doorbell.index());
  }
}

void RawSendQueue::OnNopCopy(const Uar& uar, fw::ControlSegment copy) {
  if (&uar == uses_.uar.get() && copy.index() == next_) nop_copy_ = copy;
}

bool RawSendQueue::Transmit() {
  const auto is_live = [this] {
    return context.state() == fw::QueueState::kReady ||
           (context.state() == fw::QueueState::kError && context.flush_in_error_en());
  };
  u16 posted = next_;
  if (is_live() && !queue_.ReadRecord(posted)) FailWithEvent("its record is not mapped for DMA");
  for (int count = 0; next_ != posted && is_live(); ++count) {
    if (count == kBurstPackets) return true;
    if (pacer_ && context.state() == fw::QueueState::kReady && !pacer_->MaySend(engine_.core.now)) {
      return false;
    }
    const bool needs_ticket = seat_ && context.state() == fw::QueueState::kReady;
    if (needs_ticket && !seat_->TakeTicket()) return false;
    WqeBytes wqe;
    const u16 waiting = posted - next_;
    if (waiting > queue_.blocks() || !queue_.Fetch(next_, wqe)) {
      FailWithEvent("its record counts more than its ring holds, or the ring is not mapped");
      return false;
    }
    if (nop_copy_) [[unlikely]] {
      fw::Store(wqe.bytes, *nop_copy_);
      nop_copy_.reset();
    }
    const u32 blocks = fw::BlocksFor(wqe.control().ds());
    Complete(wqe.control(),
             context.state() == fw::QueueState::kError
                 ? Failure{fw::Syndrome::kFlushed, fw::VendorSyndrome::kLaterFlush, {}}
             : blocks > waiting ? MalformedFrame("it runs past what the doorbell record counts")
                                : Execute(wqe));
    next_ += std::clamp<u32>(blocks, 1, waiting);
    const u64 sent = std::exchange(unpaced_bytes_, 0);
    if (pacer_) pacer_->Charge(engine_.core.now, sent, next_ != posted);
    if (needs_ticket) seat_->Charge(sent, next_ != posted);
  }
  return false;
}

RawSendQueue::Outcome RawSendQueue::Execute(const WqeBytes& wqe) {
  const fw::ControlSegment control = wqe.control();
  if (control.ds() == 0 || control.ds() > fw::kMaxWqeBytes / fw::kSegmentBytes) {
    return MalformedFrame("ds is not 1 to 64");
  }
  if (control.index() != next_) return MalformedFrame("its index is not its place in the ring");
  if (control.qpn() != number) return MalformedFrame("it names another queue");
  const fw::WqeOpcode opcode = control.opcode();
  if (opcode == fw::WqeOpcode::kNop) return {};
  if (opcode == fw::WqeOpcode::kUmr && context.reg_umr()) {
    const Bytes body(wqe.bytes + fw::kSegmentBytes, size_t{control.ds() - 1U} * fw::kSegmentBytes);
    std::string rule =
        ExecuteUmr({control.imm(), body, uses_.pd.get(), number, true}, engine_.objects.keys,
                   engine_.objects.pds, engine_.objects.protections, engine_.caps.general,
                   engine_.core.strict());
    if (rule.empty()) return {};
    return Failure{fw::Syndrome::kWindowBind, fw::VendorSyndrome::kUmrRefused, std::move(rule)};
  }
  if ((opcode != fw::WqeOpcode::kSend && opcode != fw::WqeOpcode::kLargeSend) || !uses_.tis) {
    return MalformedFrame("this send queue has no such opcode");
  }
  if (Outcome failure = Gather(wqe)) return failure;
  if (opcode == fw::WqeOpcode::kLargeSend) return SendInSegments(wqe);
  const fw::EthernetSegment options = OptionsOf(wqe);
  if (options.l3_checksum() || options.l4_checksum()) {
    const FrameHeaders headers = Dissect(gathered_);
    if (options.l3_checksum()) FillNetworkChecksum(gathered_, headers);
    if (options.l4_checksum()) FillTransportChecksum(gathered_, headers);
  }
  SendOne(gathered_, wqe);
  return {};
}

RawSendQueue::Outcome RawSendQueue::Gather(const WqeBytes& wqe) {
  const u8* start = wqe.bytes + fw::kSegmentBytes;
  const auto options = Load<fw::EthernetSegment>(start);
  const u32 head = options.insert_vlan() ? 0 : options.inline_size();
  const u32 used = 1 + fw::EthernetSegments(head), size = wqe.control().ds();
  if (used > size) return MalformedFrame("ds leaves no room for its Ethernet segment");
  const SegmentList list = {wqe.bytes + size_t{used} * fw::kSegmentBytes, size - used, false};
  const std::optional<u64> length = ListLength(list);
  if (!length) return MalformedFrame("its inline data runs past ds");
  if (head + *length < ETH_HLEN || *length > 1U << kLogLargestSend) {
    return BadFrameLength(absl::StrFormat("no frame has %d bytes", head + *length));
  }

  SpanList& pieces = engine_.outgoing;
  pieces.Clear();
  pieces.Append(start + fw::kInlineFrameOffset, head);
  const KeyFault fault = engine_.objects.keys.Resolve(
      list, 0, *length, {uses_.pd.get(), number, right::kLocalRead}, pieces);
  if (fault != KeyFault::kNone) return RequesterKeyFailure(engine_.objects.keys, fault);
  gathered_.resize(head + *length);
  Flatten(pieces.view(), gathered_.data());
  if (const u8 mode = nic_.inline_mode();
      mode != fw::kInlineNothing && head < HeaderBytesFor(mode, gathered_)) [[unlikely]] {
    return MalformedFrame("it holds fewer of the frame's headers than the inline mode demands");
  }
  if (options.insert_vlan()) {
    const u32 type = options.service_vlan() ? ETH_P_8021AD : ETH_P_8021Q;
    const u32 tag = fw::Be32(type << 16 | options.vlan_tci());
    const Bytes bytes = fw::AsBytes(tag);
    gathered_.insert(gathered_.begin() + 2 * sizeof(Mac), bytes.begin(), bytes.end());
  }
  return {};
}

RawSendQueue::Outcome RawSendQueue::SendInSegments(const WqeBytes& wqe) {
  const fw::EthernetSegment options = OptionsOf(wqe);
  FrameHeaders headers = Dissect(gathered_);
  const u32 head = options.insert_vlan() ? 0 : options.inline_size();
  if (headers.transport == 0 || head != headers.payload || options.mss() == 0) {
    return MalformedFrame("a large send needs an mss, and its TCP or UDP headers alone inline");
  }
  const Bytes data = Bytes(gathered_).subspan(head);
  u32 index = 0, offset = 0;
  do {
    const Bytes piece = data.subspan(offset, std::min<size_t>(options.mss(), data.size() - offset));
    segment_.assign(gathered_.begin(), gathered_.begin() + head);
    segment_.insert(segment_.end(), piece.begin(), piece.end());
    FitHeadersToSegment(segment_, headers, index++, offset, offset + piece.size() == data.size());
    FillNetworkChecksum(segment_, headers);
    FillTransportChecksum(segment_, headers);
    SendOne(segment_, wqe);
    offset += piece.size();
  } while (offset < data.size());
  return {};
}

WICK_INLINE void RawSendQueue::SendOne(std::vector<u8>& frame, const WqeBytes& wqe) {
  if (frame.size() < wick::internal::kShortestFrame) frame.resize(wick::internal::kShortestFrame);
  unpaced_bytes_ += frame.size() + wick::internal::kFcsBytes;
  if (nic_.transmit_root != nullptr) [[unlikely]] {
    nic_.SendThroughTables(frame, *uses_.tis, OptionsOf(wqe).flow_table_metadata());
  } else {
    nic_.Send(frame, *uses_.tis);
  }
  ++engine_.queue_counters[0].sent;
}

void RawSendQueue::Complete(fw::ControlSegment control, const Outcome& outcome) {
  if (!outcome && !control.signaled()) return;
  auto cqe = fw::Cqe()
                 .set_user_index(context.user_index())
                 .set_wqe_opcode(control.opcode())
                 .set_qpn(number)
                 .set_wqe_counter(next_);
  if (outcome) {
    cqe.set_opcode(fw::CqeOpcode::kRequestError)
        .set_syndrome(outcome->syndrome)
        .set_vendor_syndrome(outcome->vendor);
    ++engine_.core.counters.error_completions;
    if (context.state() == fw::QueueState::kReady) {
      ++engine_.queue_counters[0].request_errors;
      engine_.core.Emit(Report::Kind::kFailedWork, {"SQ", number},
                        absl::StrFormat("WQE %d: %s", next_, outcome->rule));
    }
    context.set_state(fw::QueueState::kError);
  }
  if (!uses_.cq->Push(cqe)) FailWithEvent("its CQ has failed");
}

void RawSendQueue::FailWithEvent(const char* rule) {
  if (context.state() == fw::QueueState::kError) return;
  context.set_state(fw::QueueState::kError);
  engine_.core.Emit(Report::Kind::kFailedWork, {"SQ", number}, rule);
  nic_.RaiseFatal(fw::QueueType::kSend, number);
}

fw::SqContext RawSendQueue::Query() const {
  return fw::SqContext(context).set_wq(context.wq().set_hw_counter(next_));
}

}  // namespace wick::emu::internal
