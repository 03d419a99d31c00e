#include "transport/tag_receiver.h"

#include "transport/engine.h"
#include "transport/rendezvous.h"

namespace wick::emu::internal {
namespace {

using fw::TagEvent;
using fw::TagProtocol;

// Zero for the entry of a tag that takes only empty messages.
u64 RoomIn(const fw::DataSegment& buffer) {
  return buffer.lkey() == fw::kEndOfListKey ? 0 : SegmentLength(buffer.byte_count());
}

// The pieces of the `size` bytes that follow the first `skip`.
void Slice(std::span<const Bytes> pieces, size_t skip, size_t size, SpanList& out) {
  out.Clear();
  for (const Bytes piece : pieces) {
    const size_t start = std::min(skip, piece.size()), taken = std::min(size, piece.size() - start);
    if (taken != 0) out.Append(piece.data() + start, taken);
    skip -= start;
    size -= taken;
  }
}

}  // namespace

void PushTagCqe(Qp& qp, fw::Cqe cqe, TagEvent event, u16 index, Bytes front, Bytes scattered) {
  const SharedReceiveQueue& xrq = *qp.uses.srq;
  std::ranges::copy(front, fw::AsMutableBytes(cqe).begin());
  cqe.set_qpn(qp.number).set_user_index(xrq.user_index != fw::kNoUserIndex ? xrq.user_index
                                                                           : xrq.number);
  cqe = std::bit_cast<fw::Cqe>(std::bit_cast<fw::TagCqe>(cqe)
                                   .set_app(fw::kTagApplication)
                                   .set_app_op(event)
                                   .set_app_info(index));
  // The CQE's own first half is taken.
  if (!scattered.empty()) cqe.set_format(fw::CqeFormat::kInline64);
  qp.PushCqe(*xrq.cq, cqe, scattered);
}

const char* RunTagListOperation(Qp& qp, const SendWqe& wqe) {
  using enum fw::TagListOperation;
  if (!qp.tags) return "only a QP on an XRQ can change a tag list";
  const Bytes body = wqe.body();
  if (body.size() < sizeof(fw::TagSegment)) return "ds leaves no room for its tag segment";
  const auto segment = Load<fw::TagSegment>(body.data());
  const fw::TagListOperation operation = segment.operation();
  if (operation > kRemove) return "a tag list has no such operation";
  TagList& list = *qp.uses.srq->tags;
  const u16 index = operation == kAppend ? list.context().append_next_index() : segment.index();
  // Software removes the entry that an unexpected message was for, and counts that message, in one
  // request. So the entry must go before the count can make it active.
  const bool succeeds = operation != kRemove || list.Remove(index);
  if (segment.has_sw_cnt()) list.Synchronize(segment.sw_cnt());
  if (operation == kAppend) {
    if (body.size() != sizeof(segment) + sizeof(fw::DataSegment))
      return "a tag has exactly one buffer";
    if (const char* rule = list.Append(segment, Load<fw::DataSegment>(&body[sizeof(segment)])))
      return rule;
  }
  if (!segment.signaled()) return nullptr;
  const auto state =
      fw::TagCqe().set_success(succeeds).set_hw_phase_cnt(list.context().hw_phase_cnt());
  PushTagCqe(qp,
             fw::Cqe().set_opcode(fw::CqeOpcode::kNoPacket).set_wqe_counter(wqe.control.index()),
             operation == kAppend   ? TagEvent::kAppended
             : operation == kRemove ? TagEvent::kRemoved
                                    : TagEvent::kSynchronized,
             index, fw::AsBytes(state).first(sizeof(fw::TagHeader)));
  return nullptr;
}

TagList& TagReceiver::list() const { return *qp_.uses.srq->tags; }

bool TagReceiver::is_tagged() const {
  return header_.protocol() == TagProtocol::kEager ||
         header_.protocol() == TagProtocol::kRendezvous;
}

bool TagReceiver::Match(const Packet& packet) {
  header_ = {};
  if (packet.payload_size >= sizeof(header_)) {
    Slice(packet.payload, 0, head_.size(), engine_.incoming);
    Flatten(engine_.incoming.view(), head_.data());
    header_ = Load<fw::TagHeader>(head_.data());
  }
  entry_ = is_tagged() ? list().Find(header_.tag()) : std::nullopt;
  return is_matched();
}

void TagReceiver::Consume(bool tell) {
  list().Remove(entry_->index);
  ++engine_.core.counters.tag_matches;
  if (!tell) return;
  PushTagCqe(qp_, fw::Cqe().set_opcode(fw::CqeOpcode::kNoPacket), TagEvent::kMatched, entry_->index,
             fw::AsBytes(header_));
}

bool TagReceiver::StartRendezvous(const Packet& packet) {
  const auto source = Load<fw::RendezvousHeader>(&head_[sizeof(header_)]);
  if (!qp_.uses.rendezvous || qp_.state != fw::QpState::kRts ||
      packet.payload_size < sizeof(header_) + sizeof(source) ||
      packet.payload_size > head_.size() || source.len() > RoomIn(entry_->buffer)) {
    return false;
  }
  const Rendezvous::Job job = {header_, source, *entry_};
  Consume(/*tell=*/true);
  // A failure of the CQ has failed the QP, and cancelled the entry.
  if (std::exchange(entry_, std::nullopt)) qp_.uses.rendezvous->Add(qp_, job);
  return true;
}

KeyFault TagReceiver::Store(const Packet& packet, u32 offset, const std::optional<fw::Cqe>& last) {
  constexpr u32 kHeaderBytes = sizeof(fw::TagHeader);
  const bool is_first = offset == 0, is_rendezvous = header_.protocol() == TagProtocol::kRendezvous;
  if (is_rendezvous && is_first && last && StartRendezvous(packet)) return KeyFault::kNone;

  const TagList::Entry entry = *entry_;
  const u64 room = RoomIn(entry.buffer), start = is_first ? 0 : offset - kHeaderBytes;
  const u64 wanted = offset + packet.payload_size - kHeaderBytes;
  // Of a rendezvous that is left to software, the buffer gets as much of the request as fits.
  const u64 end = is_rendezvous ? std::min(wanted, room) : wanted;
  KeyFault fault = end > room ? KeyFault::kListTooShort : KeyFault::kNone;
  // UCX relies on this: the buffer that its rendezvous request matches may be in use by a read.
  const bool rides = is_first && last && end <= sizeof(fw::Cqe) &&
                     qp_.context.cs_res() == fw::kScatterReceive64 &&
                     qp_.uses.srq->cq->entry_bytes() == 2 * sizeof(fw::Cqe);
  std::array<u8, sizeof(fw::Cqe)> riding{};
  if (rides) {
    Slice(packet.payload, kHeaderBytes, end, engine_.tagged_payload);
    Flatten(engine_.tagged_payload.view(), riding.data());
  } else if (fault == KeyFault::kNone && end > start) {
    SpanList &target = engine_.incoming, &source = engine_.tagged_payload;
    target.Clear();
    fault = engine_.objects.keys.Resolve(
        entry.buffer.lkey(), entry.buffer.addr() + start, end - start,
        {qp_.uses.srq->pd.get(), qp_.number, right::kLocalWrite, /*serves_peer=*/true}, target);
    Slice(packet.payload, is_first ? kHeaderBytes : 0, end - start, source);
    if (fault == KeyFault::kNone) target.Fill(source.view());
  }
  const bool ends = last && fault == KeyFault::kNone;
  if (is_first) Consume(/*tell=*/!ends);
  if (!ends) return fault;
  entry_.reset();
  const TagEvent event = is_rendezvous ? TagEvent::kLeftToSoftware
                         : is_first    ? TagEvent::kMatchedAndArrived
                                       : TagEvent::kArrived;
  PushTagCqe(qp_, fw::Cqe(*last).set_byte_cnt(end), event, entry.index,
             event == TagEvent::kArrived ? Bytes() : fw::AsBytes(header_),
             Bytes(riding).first(rides ? end : 0));
  return KeyFault::kNone;
}

void TagReceiver::OnUnmatchedStart() {
  if (is_tagged() && !std::exchange(is_counted_, true)) list().CountUnexpected(1);
}

void TagReceiver::OnUnmatchedEnd(const fw::Cqe& cqe) {
  is_counted_ = false;
  PushTagCqe(qp_, cqe, is_tagged() ? TagEvent::kUnexpected : TagEvent::kNoTag, 0);
}

void TagReceiver::Abort() {
  // Software will never count that message.
  if (std::exchange(is_counted_, false)) list().CountUnexpected(-1);
  if (const auto entry = std::exchange(entry_, std::nullopt)) {
    PushTagCqe(qp_, fw::Cqe().set_opcode(fw::CqeOpcode::kSend), TagEvent::kCanceled, entry->index);
  }
}

}  // namespace wick::emu::internal
