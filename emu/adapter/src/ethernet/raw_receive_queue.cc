#include "ethernet/raw_receive_queue.h"

#include <netinet/tcp.h>

#include "ethernet/nic.h"
#include "wick/internet.h"

namespace wick::emu::internal {
namespace {

using wick::internal::kVlanTagBytes;

ReceiveQueue::Shape RawShapeOf(const fw::WorkQueueContext& wq) {
  const fw::WorkQueueType type = wq.wq_type();
  return {wq.log_wq_sz(), wq.log_wq_stride(), type != fw::WorkQueueType::kCyclic,
          type == fw::WorkQueueType::kLinkedList || type == fw::WorkQueueType::kLinkedStriding};
}

WICK_INLINE fw::TransportKind TransportKindOf(const FrameHeaders& headers) {
  using enum fw::TransportKind;
  if (!headers.is_tcp()) return headers.transport != 0 ? kUdp : kNone;
  if ((headers.fields.tcp_flags() & TH_ACK) == 0) return kTcp;
  return headers.payload < headers.end ? kTcpAckWithData : kTcpAck;
}

WICK_INLINE fw::Cqe CqeFor(const SteeredFrame& frame) {
  const FrameHeaders& headers = frame.headers;
  const u8 version = headers.fields.ip_version();
  const Bytes packet = frame.bytes.subspan(headers.network, headers.end - headers.network);
  return fw::Cqe()
      .set_opcode(fw::CqeOpcode::kSend)
      .set_flow_tag(frame.tag)
      .set_rss_hash(frame.hash.value)
      .set_rss_network_type(frame.hash.network_type)
      .set_rss_transport_type(frame.hash.transport_type)
      .set_checksum(wick::internal::InternetSum(packet))
      .set_l2_ok(true)
      .set_l3_ok(NetworkHeaderHolds(frame.bytes, headers))
      .set_l4_ok(TransportHeaderHolds(frame.bytes, headers))
      .set_ip_fragment(headers.fields.frag())
      .set_transport_kind(TransportKindOf(headers))
      .set_network_kind(version == 4   ? fw::NetworkKind::kIpv4
                        : version == 6 ? fw::NetworkKind::kIpv6
                                       : fw::NetworkKind::kNone);
}

}  // namespace

RawReceiveQueue::RawReceiveQueue(Engine& engine, Nic& nic, const fw::RqContext& created,
                                 Placement placement, Ref<Pd> pd, Ref<CompletionQueue> cq)
    : context(created),
      engine_(engine),
      nic_(nic),
      placement_(std::move(placement)),
      pd_(std::move(pd)),
      cq_(std::move(cq)),
      queue_(engine.core.dma, placement_, RawShapeOf(created.wq())),
      is_striding_(IsStriding(created.wq())) {
  if (!is_striding_) return;
  strides_ = 1U << LogStrides(created.wq());
  log_stride_bytes_ = created.wq().log_wqe_stride_size() + fw::kLogStrideBytesBase;
  shift_ = created.wq().two_byte_shift_en() ? 2 : 0;
}

WICK_APART void RawReceiveQueue::Enter(fw::QueueState state) {
  context.set_state(state);
  if (state == fw::QueueState::kReset) {
    queue_.Reset();
    strides_left_ = 0;
  }
  nic_.WatchForFlushing(*this, state == fw::QueueState::kError);
}

bool RawReceiveQueue::TakeWqe() {
  if (strides_left_ != 0) return true;
  if (queue_.Available() == 0) return false;
  wqe_index_ = queue_.Take();
  strides_left_ = strides_;
  return true;
}

void RawReceiveQueue::Complete(fw::Cqe cqe, u32 bytes, u32 strides) {
  cqe.set_user_index(context.user_index()).set_frame_bytes(bytes).set_wqe_counter(wqe_index_);
  if (is_striding_) {
    cqe.set_wqe_id(wqe_index_).set_wqe_counter(strides_ - strides_left_).set_strides(strides);
  }
  const bool was_taken = cq_->Push(cqe);
  strides_left_ -= strides;
  if (!was_taken && context.state() == fw::QueueState::kReady) {
    Enter(fw::QueueState::kError);
    nic_.RaiseFatal(fw::QueueType::kReceive, number);
  }
}

WICK_APART void RawReceiveQueue::Fail(const Failure& failure) {
  if (failure.syndrome != fw::Syndrome::kFlushed) {
    engine_.core.Emit(Report::Kind::kFailedWork, {"RQ", number}, failure.rule);
    // A frame that is too long costs only its own buffer.
    if (failure.syndrome != fw::Syndrome::kLocalLength) Enter(fw::QueueState::kError);
  }
  ++engine_.core.counters.error_completions;
  Complete(fw::Cqe()
               .set_opcode(fw::CqeOpcode::kReceiveError)
               .set_qpn(number)
               .set_syndrome(failure.syndrome)
               .set_vendor_syndrome(failure.vendor),
           0, strides_left_);
}

KeyFault RawReceiveQueue::Place(std::span<const Bytes> pieces, u32 size) {
  ReceiveWqe wqe;
  if (!queue_.Fetch(wqe_index_, wqe)) return KeyFault::kRingNotMapped;
  Keys& keys = engine_.objects.keys;
  const Access access = {pd_.get(), number, right::kLocalWrite};
  const u64 offset = (u64{strides_ - strides_left_} << log_stride_bytes_) + shift_;
  // Most frames go whole into one page of the first buffer.
  if (pieces.size() == 1 && wqe.segments.count != 0) {
    const auto first = Load<fw::DataSegment>(wqe.segments.bytes);
    const bool fits =
        first.lkey() != fw::kEndOfListKey && offset + size <= SegmentLength(first.byte_count());
    if (u8* to = fits ? keys.ResolveInPage(first.lkey(), first.addr() + offset, size, access)
                      : nullptr) {
      CopyInOrder(to, pieces[0].data(), size);
      return KeyFault::kNone;
    }
  }
  SpanList& buffer = engine_.incoming;
  buffer.Clear();
  const KeyFault fault = keys.Resolve(wqe.segments, offset, size, access, buffer);
  if (fault == KeyFault::kNone) buffer.Fill(pieces);
  return fault;
}

WICK_INLINE void RawReceiveQueue::Accept(const SteeredFrame& frame, fw::Cqe cqe) {
  QueueCounters& counters = engine_.queue_counters[context.counter_set_id()];
  const bool strips = frame.headers.fields.cvlan_tag() && !context.vsd();
  Bytes pieces[] = {frame.bytes, {}};
  if (strips) {
    cqe.set_vlan_stripped(true).set_vlan_tci(frame.headers.fields.vlan_tci());
    pieces[0] = frame.bytes.first(2 * sizeof(Mac));
    pieces[1] = frame.bytes.subspan(2 * sizeof(Mac) + kVlanTagBytes);
  }
  const auto size = static_cast<u32>(pieces[0].size() + pieces[1].size());
  const u32 strides = is_striding_ ? ((shift_ + size - 1) >> log_stride_bytes_) + 1 : 1;

  // A frame never spans two WQEs, so a filler uses up the strides that are too few.
  if (strides_left_ != 0 && strides_left_ < strides) {
    Complete(fw::Cqe().set_opcode(fw::CqeOpcode::kSend).set_filler(true), 0, strides_left_);
  }
  if (!pd_ || !TakeWqe()) {
    ++counters.out_of_buffer;
    return;
  }

  const KeyFault fault =
      strides > strides_ ? KeyFault::kListTooShort : Place({pieces, strips ? 2U : 1U}, size);
  if (fault != KeyFault::kNone) {
    ++counters.receive_errors;
    return Fail(ReceiveKeyFailure(engine_.objects.keys, fault));
  }
  Complete(cqe, size, strides);
  ++counters.received;
}

void RawReceiveQueue::Deliver(const SteeredFrame& frame) {
  if (context.state() == fw::QueueState::kReady) Accept(frame, CqeFor(frame));
}

WICK_APART void RawReceiveQueue::DeliverWith(const SteeredFrame& frame, u32 metadata,
                                             const Tunnel* tunnel) {
  if (context.state() != fw::QueueState::kReady) return;
  fw::Cqe cqe = CqeFor(frame);
  if (tunnel != nullptr) {
    const fw::Cqe outer = cqe;
    cqe = CqeFor({frame.bytes.subspan(tunnel->payload), tunnel->inner, frame.tag, frame.hash});
    cqe.set_tunneled(true)
        .set_outer_ipv6(frame.headers.fields.ip_version() == 6)
        .set_checksum(outer.checksum())
        .set_l3_ok(cqe.l3_ok() && outer.l3_ok());
  }
  Accept(frame, cqe.set_immediate(metadata));
}

bool RawReceiveQueue::HasWorkToFlush() const {
  return context.state() == fw::QueueState::kError && context.flush_in_error_en() &&
         (strides_left_ != 0 || queue_.Available() != 0);
}

void RawReceiveQueue::Flush() {
  for (u32 count = 0; count < queue_.size() && HasWorkToFlush() && TakeWqe(); ++count) {
    Fail({fw::Syndrome::kFlushed, fw::VendorSyndrome::kLaterFlush, {}});
  }
}

fw::RqContext RawReceiveQueue::Query() const {
  return fw::RqContext(context).set_wq(context.wq().set_hw_counter(queue_.consumed()));
}

}  // namespace wick::emu::internal
