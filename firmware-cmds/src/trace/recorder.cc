#include "wick/trace/recorder.h"

#include "wick/fw/bar.h"
#include "wick/fw/decode.h"
#include "wick/fw/ethernet.h"
#include "wick/internal/firmware_cmds/command_table.h"
#include "wick/internal/firmware_cmds/declarations.h"

namespace wick::internal {
namespace {

using trace::Kind;

// Of a table or a payload. A UMR's table is never longer.
constexpr size_t kLongestBuffer = 1 << 20;

}  // namespace

SendShape::SendShape(Bytes wqe, uint8_t flags) {
  using enum fw::WqeOpcode;
  const auto control = fw::Load<fw::ControlSegment>(wqe.data());
  const auto service = static_cast<fw::ServiceType>(flags);
  uint32_t next = sizeof(control);
  const auto take = [&](uint32_t size) { return std::exchange(next, next + size); };
  const auto rest = [&] { return wqe.subspan(std::min<size_t>(next, wqe.size())); };
  const fw::WqeOpcode opcode = control.opcode();
  if (opcode == kNop || opcode == kSetPsv || opcode == kTagList) return;
  if (opcode == kUmr) {
    const bool is_inline = fw::Peek<fw::UmrSegment>(rest()).is_inline();
    umr = take(sizeof(fw::UmrSegment) + sizeof(fw::MkeyContext));
    if (is_inline) return;
  } else if (opcode == kMemoryMove) {
    take(fw::kSegmentBytes);
  } else if (flags == trace::kOfEthernetQueue) {
    const auto segment = fw::Peek<fw::EthernetSegment>(rest());
    ethernet = take(fw::EthernetSegments(segment.insert_vlan() ? 0 : segment.inline_size()) *
                    fw::kSegmentBytes);
  } else if (service == fw::ServiceType::kXrc) {
    xrc = take(sizeof(fw::XrcSegment));
  } else if (service >= fw::ServiceType::kUd && service <= fw::ServiceType::kQp1) {
    address_vector = take(fw::Peek<fw::AddressVector>(rest()).extended() ? sizeof(fw::AddressVector)
                                                                         : fw::kSegmentBytes);
  }
  const bool is_atomic = opcode >= kCompareSwap && opcode <= kMaskedFetchAdd;
  if (is_atomic || opcode == kWrite || opcode == kWriteImmediate || opcode == kRead) {
    remote = take(sizeof(fw::RemoteSegment));
  }
  if (is_atomic)
    atomic = take(fw::MaskedOperandSegments(opcode, control.opmod()) * fw::kSegmentBytes);
  data = next;
}

MutableBytes Recorder::Add(Kind kind, size_t size, uint32_t queue, uint32_t index, uint8_t flags) {
  return writer_->Add({static_cast<uint32_t>(size), kind, flags, node_, queue,
                       static_cast<uint16_t>(index), process_, Nanos()});
}

void Recorder::OnCommand(Bytes input, Bytes output) {
  if (!std::exchange(has_started_, true)) Add(Kind::kStart, 0);
  if (const std::string_view text = fw::internal::DeclarationOf(input);
      !text.empty() && recorded_declarations_.insert(text).second) {
    std::ranges::copy(text, Add(Kind::kDeclaration, text.size()).begin());
  }
  const MutableBytes body = Add(Kind::kCommand, input.size() + output.size(), input.size());
  std::ranges::copy(output, std::ranges::copy(input, body.begin()).out);
  fw::internal::ConcealSecrets(body.first(input.size()));
  if (fw::Peek<fw::ReplyHeader>(output).status() == fw::CommandStatus::kOk) {
    queues.Learn(input, output);
  }
  Flush();
}

void Recorder::OnEvent(const fw::Eqe& event) {
  fw::Store(Add(Kind::kEvent, sizeof(event)).data(), event);
  if (event.type() != fw::EventType::kCompletion) Flush();
}

void Recorder::OnDoorbell(uint32_t uar, uint32_t offset, Bytes bytes) {
  // The rest of a BlueFlame copy is in the ring too.
  const bool sends = offset >= fw::uar::kBlueFlame;
  if (bytes.size() < 4 || (sends && (offset % fw::uar::kBlueFlameHalf != 0 || bytes.size() < 8)))
    return;
  bytes = bytes.first(bytes.size() < 8 ? 4 : 8);
  std::ranges::copy(bytes, Add(Kind::kDoorbell, bytes.size(), uar, offset).begin());
  const auto ring = queues.sends.find(fw::Peek<fw::ControlSegment>(bytes).qpn());
  if (sends && ring != queues.sends.end()) RecordSends(ring->first, ring->second);
}

void Recorder::LookForSends(uint32_t uar, uint32_t offset) {
  for (const auto& [queue, ring] : queues.sends) {
    const uint32_t blocks = ring.uar == uar ? Unrecorded(ring) : 0;
    fw::ControlSegment last;
    for (uint32_t at = 0; at < blocks; at += std::max(fw::BlocksFor(last.ds()), 1U))
      CopyEntry(ring, ring.done + at, fw::AsMutableBytes(last));
    if (blocks != 0) OnDoorbell(uar, offset, fw::AsBytes(last));
  }
}

void Recorder::OnCompletion(uint32_t cqn, fw::Cqe cqe) {
  const auto ring = queues.completions.find(cqn);
  const bool is_error = cqe.opcode() >= fw::CqeOpcode::kRequestError;
  if (cqe.format() == fw::CqeFormat::kInline32 && !writer_->keeps_payloads()) {
    std::fill_n(cqe.w, std::size(cqe.w) / 2, 0);
  }
  const uint8_t flags = ring != queues.completions.end() ? ring->second.flags : 0;
  fw::Store(Add(Kind::kCompletion, sizeof(cqe), cqn, 0, flags).data(), cqe);
  if (is_error) Flush();  // The program may be about to abort.
}

// How many entries the ring's doorbell record counts beyond those recorded. Zero if that makes no
// sense.
uint32_t Recorder::Unrecorded(const WatchedRing& ring, uint32_t counter_mask) {
  const uint8_t* record = ring.record % 4 == 0 ? MemoryAt(ring.record) : nullptr;
  if (record == nullptr) return 0;
  const uint32_t counter =
      fw::Be32(__atomic_load_n(reinterpret_cast<const uint32_t*>(record), __ATOMIC_ACQUIRE));
  const uint32_t count = (counter - ring.done) & counter_mask;
  return count <= ring.entries ? count : 0;
}

void Recorder::CopyEntry(const WatchedRing& ring, uint32_t index, MutableBytes to) {
  const uint64_t size = uint64_t{ring.entries} * ring.stride, start = uint64_t{index} * ring.stride;
  for (size_t done = 0, piece = 0; done < to.size(); done += piece) {
    const uint64_t at = (start + done) & (size - 1), address = ring.memory.AddressOf(at);
    piece = std::min({to.size() - done, size - at, fw::kPageSize - address % fw::kPageSize});
    const uint8_t* from = MemoryAt(address);
    from != nullptr ? std::memcpy(&to[done], from, piece) : std::memset(&to[done], 0, piece);
  }
}

void Recorder::RecordSends(uint32_t queue, WatchedRing& ring) {
  for (int left = static_cast<int>(Unrecorded(ring)); left > 0;) {
    fw::ControlSegment control;
    CopyEntry(ring, ring.done, fw::AsMutableBytes(control));
    const uint32_t segments =
        std::clamp<uint32_t>(control.ds(), 1, fw::kMaxWqeBytes / fw::kSegmentBytes);
    const MutableBytes wqe =
        Add(Kind::kSend, size_t{segments} * fw::kSegmentBytes, queue, ring.done, ring.flags);
    CopyEntry(ring, ring.done, wqe);
    RecordBuffers(queue, ring.flags, wqe);
    const int blocks = std::min<int>(left, static_cast<int>(fw::BlocksFor(segments)));
    ring.done += blocks;
    left -= blocks;
  }
}

// Blanks inline data, or else adds the other buffers too.
void Recorder::RecordBuffers(uint32_t queue, uint8_t flags, MutableBytes wqe) {
  const SendShape shape(wqe, flags);
  const bool is_read = shape.atomic != 0 ||
                       fw::Load<fw::ControlSegment>(wqe.data()).opcode() == fw::WqeOpcode::kRead;
  const bool keeps = shape.umr != 0 || (writer_->keeps_payloads() && !is_read);
  const auto blank = [&](size_t from, size_t to) {
    if (!keeps && from < wqe.size())
      std::fill(&wqe[from], wqe.data() + std::min(to, wqe.size()), 0);
  };
  // The start of a frame says where it goes.
  constexpr size_t kFrameHeaders = fw::kInlineFrameOffset + 42;
  if (shape.ethernet != 0)
    blank(std::min<size_t>(shape.ethernet + kFrameHeaders, shape.data), shape.data);

  std::vector<fw::DataSegment> buffers;
  for (size_t at = shape.data, size = 0; at != 0 && at < wqe.size(); at += size) {
    const auto header = fw::Load<fw::InlineHeader>(&wqe[at]);
    size = size_t{header.is_inline() ? fw::InlineSegments(header.byte_count()) : 1} *
           fw::kSegmentBytes;
    if (header.is_inline()) {
      blank(at + sizeof(header), at + size);
    } else if (keeps) {
      buffers.push_back(fw::Load<fw::DataSegment>(&wqe[at]));
    }
  }
  for (const fw::DataSegment& buffer : buffers) {
    std::vector<uint8_t> bytes(std::min<size_t>(buffer.byte_count(), kLongestBuffer));
    if (bytes.empty() || !ReadBuffer(queue, buffer, bytes)) continue;
    std::ranges::copy(
        bytes, Add(shape.umr != 0 ? Kind::kTable : Kind::kPayload, bytes.size(), queue).begin());
  }
}

void Recorder::RecordReceives(uint32_t queue, WatchedRing& ring) {
  for (uint32_t left = Unrecorded(ring); left > 0; --left, ++ring.done) {
    const uint32_t index = ring.is_linked ? ring.next : ring.done;
    const MutableBytes wqe = Add(Kind::kReceive, ring.stride, queue, index, ring.flags);
    CopyEntry(ring, index, wqe);
    ring.next = fw::Load<fw::NextSegment>(wqe.data()).next_wqe_index();
  }
}

void Recorder::LookForReceives(uint32_t queue, bool is_shared) {
  WatchedQueues::Rings& rings = is_shared ? queues.shared_receives : queues.receives;
  if (const auto ring = rings.find(queue); ring != rings.end()) RecordReceives(queue, ring->second);
}

void Recorder::RecordCompletions(uint32_t cqn, WatchedRing& ring, uint32_t most) {
  for (uint32_t seen = 0; seen < most; ++seen) {
    const uint8_t* entry = MemoryAt(ring.AddressOf(ring.done) + ring.stride - sizeof(fw::Cqe));
    if (entry == nullptr) return;
    fw::Cqe cqe;
    std::end(cqe.w)[-1] = __atomic_load_n(
        reinterpret_cast<const uint32_t*>(entry + sizeof(cqe)) - 1, __ATOMIC_ACQUIRE);
    if (cqe.opcode() == fw::CqeOpcode::kInvalid ||
        cqe.owner() != ((ring.done & ring.entries) != 0)) {
      return;
    }
    cqe = fw::Load<fw::Cqe>(entry);
    ring.done += cqe.format() == fw::CqeFormat::kCompressed ? cqe.byte_cnt() : 1;
    RecordCauseOf(cqe);
    OnCompletion(cqn, cqe);
  }
}

// Records the send that a completion is for, since another thread may have rung for it and have yet
// to say so. Later sends stay behind the completion, or a replay would reuse a buffer that is still
// being read.
void Recorder::RecordCauseOf(const fw::Cqe& cqe) {
  const auto sends = queues.sends.find(cqe.qpn());
  if (sends == queues.sends.end()) return;
  const WatchedRing& ring = sends->second;
  const bool is_of_send =
      cqe.opcode() == fw::CqeOpcode::kRequest || cqe.opcode() == fw::CqeOpcode::kRequestError;
  const uint32_t ahead = is_of_send ? (cqe.wqe_counter() - ring.done) & 0xffff : 0;
  if (ahead < Unrecorded(ring)) LookForSends(ring.uar, fw::uar::kBlueFlame);
}

void Recorder::LookForAllReceives() {
  for (auto& [queue, ring] : queues.receives) RecordReceives(queue, ring);
  for (auto& [queue, ring] : queues.shared_receives) RecordReceives(queue, ring);
}

void Recorder::LookAtAllRings(bool only_polled) {
  LookForAllReceives();
  for (auto& [cqn, ring] : queues.completions) {
    RecordCompletions(cqn, ring, only_polled ? Unrecorded(ring, fw::kRingIndexMask) : ring.entries);
  }
}

}  // namespace wick::internal
