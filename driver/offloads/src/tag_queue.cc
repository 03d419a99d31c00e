#include "wick/fw/decode.h"
#include "wick/fw/tags.h"
#include "wick/internal/objects/qp_state.h"
#include "wick/tags.h"

namespace wick {

// The adapter counts unexpected messages, and lets a new buffer match only once our count equals
// its own. So a message that we have yet to poll cannot be overtaken by a later one.
struct internal::TagQueueState : Child {
  using Kind = TagCompletion::Kind;
  enum class Stage : uint8_t { kWaiting, kCanceling, kWithdrawn, kTaken };
  struct Entry {
    uint64_t id = 0, mask = 0, order = 0;
    Tag tag{};  // What it waits for, and then what has come.
    Stage stage = Stage::kTaken;
    uint8_t owed_cqes = 0;  // It is free once this is zero.
  };
  struct Operation {
    fw::TagListOperation kind;
    uint16_t index;
  };

  // The buffers for unmatched messages. The SRQ keeps them, since its QPs may outlast the queue.
  struct OwnBuffers {
    std::vector<uint8_t> bytes;
    std::unique_ptr<Region> region;
  };

  PostResult Post(fw::TagSegment segment, uint16_t index, const Sge* buffer = nullptr);
  void Release(uint16_t index);
  void Remove(uint16_t index, Stage stage);
  std::optional<uint64_t> WithdrawLate(uint64_t tag);
  absl::Status AllocateBuffers(uint32_t count);
  void PostBuffer(uint64_t index) const;

  std::optional<TagCompletion> Take(const fw::Cqe& cqe);
  std::optional<TagCompletion> TakeOperation(const fw::TagCqe& cqe);
  std::optional<TagCompletion> TakeMatch(const fw::Cqe& cqe);
  TagCompletion TakeUnmatched(const fw::Cqe& cqe);

  std::shared_ptr<SrqState> srq;
  std::shared_ptr<QpState> list_qp;  // It is connected to itself, and carries only list operations.
  std::shared_ptr<OwnBuffers> buffers;
  uint32_t buffer_bytes = 0;
  std::optional<uint64_t> lent_buffer;

  std::vector<Entry> entries;
  // The first is the one that the adapter will use next, so one is always left.
  std::deque<uint16_t> free_entries;
  std::deque<Operation> operations;
  uint64_t appended = 0;
  uint16_t completed_operations = 0;
  uint16_t unexpected = 0, told_unexpected = 0;
  bool is_synchronizing = false;
};

namespace internal {

absl::Status TagQueueState::AllocateBuffers(uint32_t count) {
  srq->buffers = buffers = std::make_shared<OwnBuffers>();
  std::vector<uint8_t>& bytes = buffers->bytes;
  bytes.resize(size_t{count} * buffer_bytes);
  WICK_ASSIGN_OR_RETURN(
      buffers->region,
      device->channel->Register(*srq->pd->domain, bytes.data(), bytes.size(), Access::kLocalWrite));
  for (uint32_t index = 0; index < count; ++index) PostBuffer(index);
  return absl::OkStatus();
}

void TagQueueState::PostBuffer(uint64_t index) const {
  const Sge buffer = {reinterpret_cast<uintptr_t>(&buffers->bytes[index * buffer_bytes]),
                      buffer_bytes, buffers->region->lkey};
  std::ignore = srq->receives.Post({&buffer, 1}, index);  // It has a place for each.
}

PostResult TagQueueState::Post(fw::TagSegment segment, uint16_t index, const Sge* buffer) {
  struct {
    fw::TagSegment operation;
    fw::DataSegment data = fw::DataSegment().set_lkey(fw::kEndOfListKey);
  } body = {segment.set_signaled(true).set_has_sw_cnt(true).set_sw_cnt(unexpected)};
  if (buffer != nullptr && buffer->length != 0)
    body.data.set_byte_count(buffer->length).set_lkey(buffer->lkey).set_addr(buffer->address);
  const PostResult result = list_qp->rings.send.Post(
      fw::WqeOpcode::kTagList, kHasSendQueue,
      RawSegments{fw::AsBytes(body).first(buffer != nullptr ? sizeof(body) : sizeof(segment))},
      {.signaled = false});
  if (result != PostResult::kOk) return result;
  operations.push_back({segment.operation(), index});
  told_unexpected = unexpected;
  return result;
}

void TagQueueState::Release(uint16_t index) {
  if (--entries[index].owed_cqes == 0) free_entries.push_back(index);
}

// The QP has room for two operations on each entry, so this cannot be refused.
void TagQueueState::Remove(uint16_t index, Stage stage) {
  entries[index].stage = stage;
  ++entries[index].owed_cqes;
  std::ignore =
      Post(fw::TagSegment().set_operation(fw::TagListOperation::kRemove).set_index(index), index);
}

std::optional<uint64_t> TagQueueState::WithdrawLate(uint64_t tag) {
  const Entry* oldest = nullptr;
  for (const Entry& entry : entries) {
    if (entry.stage != Stage::kWaiting || ((entry.tag.value ^ tag) & entry.mask) != 0) continue;
    if (oldest == nullptr || entry.order < oldest->order) oldest = &entry;
  }
  if (oldest == nullptr) return std::nullopt;
  Remove(oldest - entries.data(), Stage::kWithdrawn);
  return oldest->id;
}

std::optional<TagCompletion> TagQueueState::TakeOperation(const fw::TagCqe& cqe) {
  const auto [kind, index] = operations.front();
  operations.pop_front();
  list_qp->rings.send.Complete(completed_operations++);
  if (kind == fw::TagListOperation::kSynchronize) {
    is_synchronizing = false;
    return std::nullopt;
  }
  Release(index);
  if (kind == fw::TagListOperation::kAppend || !cqe.success()) return std::nullopt;
  Release(index);  // No message will take it.
  const Entry& entry = entries[index];
  if (entry.stage != Stage::kCanceling) return std::nullopt;
  return TagCompletion{.kind = Kind::kCanceled, .id = entry.id, .tag = entry.tag};
}

std::optional<TagCompletion> TagQueueState::TakeMatch(const fw::Cqe& cqe) {
  using enum fw::TagEvent;
  const auto tagged = std::bit_cast<fw::TagCqe>(cqe);
  const fw::TagEvent event = tagged.app_op();
  Entry& entry = entries[tagged.app_info()];
  entry.stage = Stage::kTaken;
  if (event != kArrived && event != kCanceled) {
    const auto header = fw::Load<fw::TagHeader>(&cqe);
    entry.tag = {header.tag(), header.app_ctx()};
  }
  if (event == kMatched) return std::nullopt;
  Release(tagged.app_info());
  return TagCompletion{event == kCanceled         ? Kind::kCanceled
                       : event == kLeftToSoftware ? Kind::kLeftToRead
                                                  : Kind::kMatched,
                       entry.id, entry.tag, cqe.qpn(), cqe.byte_cnt()};
}

TagCompletion TagQueueState::TakeUnmatched(const fw::Cqe& cqe) {
  lent_buffer = srq->receives.Complete(cqe.wqe_counter());
  if (cqe.opcode() == fw::CqeOpcode::kReceiveError)
    return {.kind = Kind::kFailed, .qpn = cqe.qpn(), .syndrome = cqe.syndrome()};
  const bool has_bytes = cqe.opcode() != fw::CqeOpcode::kWriteImmediate;
  const Bytes message =
      Bytes(buffers->bytes).subspan(*lent_buffer * buffer_bytes, has_bytes ? cqe.byte_cnt() : 0);
  const auto header = fw::Peek<fw::TagHeader>(message);
  const bool is_unexpected = std::bit_cast<fw::TagCqe>(cqe).app_op() == fw::TagEvent::kUnexpected;
  TagCompletion completion = {
      .kind = Kind::kUntagged, .qpn = cqe.qpn(), .length = cqe.byte_cnt(), .payload = message};
  if (message.size() < sizeof(header) ||
      (!is_unexpected && header.protocol() != fw::TagProtocol::kFinished))
    return completion;
  completion.kind = is_unexpected ? Kind::kUnexpected : Kind::kFinished;
  completion.tag = {header.tag(), header.app_ctx()};
  completion.payload = message.subspan(sizeof(header));
  completion.length = completion.payload.size();
  if (!is_unexpected) return completion;
  if (header.protocol() == fw::TagProtocol::kRendezvous) {
    const auto source = fw::Peek<fw::RendezvousHeader>(std::exchange(completion.payload, {}));
    completion.source = {source.va(), source.rkey()};
    completion.length = source.len();
  }
  ++unexpected;
  completion.id = WithdrawLate(header.tag());
  return completion;
}

std::optional<TagCompletion> TagQueueState::Take(const fw::Cqe& cqe) {
  using enum fw::TagEvent;
  if (cqe.opcode() == fw::CqeOpcode::kSignatureError) {
    srq->cq->completions.NoteSignatureError(cqe);
    return std::nullopt;
  }
  if (cqe.opcode() == fw::CqeOpcode::kRequestError)
    return TagCompletion{.kind = Kind::kFailed, .qpn = cqe.qpn(), .syndrome = cqe.syndrome()};
  const auto tagged = std::bit_cast<fw::TagCqe>(cqe);
  if (cqe.opcode() == fw::CqeOpcode::kReceiveError || tagged.app() != fw::kTagApplication)
    return TakeUnmatched(cqe);
  switch (tagged.app_op()) {
    case kUnexpected:
    case kNoTag: return TakeUnmatched(cqe);
    case kAppended:
    case kRemoved:
    case kSynchronized: return TakeOperation(tagged);
    default: return TakeMatch(cqe);
  }
}

}  // namespace internal

absl::StatusOr<TagQueue> TagQueue::Create(const Pd& pd, const TagQueueOptions& options) {
  using internal::CheckRange;
  const auto& device = StateOf(pd)->device;
  WICK_RETURN_IF_ERROR(internal::CheckOffered(device->info.max_tags != 0, "tag matching"));
  WICK_RETURN_IF_ERROR(CheckRange("tags", options.tags, 1, device->info.max_tags));
  WICK_RETURN_IF_ERROR(CheckRange("depth", options.depth, 1, device->info.max_srq_depth));
  WICK_RETURN_IF_ERROR(CheckRange("max_message_bytes", options.max_message_bytes,
                                  fw::kLongestRendezvousRequest, 1 << 20));
  const internal::Lock lock(device->mutex);
  TagQueue queue(internal::MakeState<internal::TagQueueState>(device));
  internal::TagQueueState& state = *queue.state_;
  state.entries.resize(options.tags + 1);
  for (size_t index = 0; index < state.entries.size(); ++index) state.free_entries.push_back(index);

  // Each entry may have two operations and two CQEs of its message outstanding.
  const uint32_t most_operations = 2 * options.tags + 1;
  WICK_ASSIGN_OR_RETURN(auto cq, internal::CreateCq(device, options.depth + 2 * most_operations));
  WICK_ASSIGN_OR_RETURN(state.srq,
                        internal::CreateTaggedSrq(StateOf(pd), cq, options.depth, options.tags));
  state.buffer_bytes = options.max_message_bytes + sizeof(fw::TagHeader);
  WICK_RETURN_IF_ERROR(state.AllocateBuffers(options.depth));
  WICK_ASSIGN_OR_RETURN(state.list_qp,
                        internal::CreateQp({StateOf(pd), cq, cq, state.srq},
                                           {.send_depth = most_operations, .max_inline = 0}));
  WICK_ASSIGN_OR_RETURN(QpAddress itself, AddressOf(*device, state.list_qp->number));
  itself.psn = state.list_qp->psn;
  WICK_RETURN_IF_ERROR(state.list_qp->Connect(itself, {.loopback = true}));
  return queue;
}

absl::StatusOr<Qp> TagQueue::CreateQp(const Cq& send_cq, QpOptions options) const {
  const auto& srq = state_->srq;
  if (options.srq != nullptr)
    return absl::InvalidArgumentError("a QP on a TagQueue takes no other SRQ");
  WICK_ASSIGN_OR_RETURN(
      auto qp, internal::CreateQp({srq->pd, StateOf(send_cq), srq->cq, srq,
                                   options.uar != nullptr ? StateOf(*options.uar) : nullptr},
                                  options));
  return Qp(std::move(qp));
}

PostResult TagQueue::Expect(uint64_t tag, uint64_t mask, const Sge& buffer, uint64_t id) {
  internal::TagQueueState& state = *state_;
  if (state.free_entries.size() < 2) return PostResult::kQueueFull;
  const uint16_t index = state.free_entries[0];
  const auto append = fw::TagSegment()
                          .set_operation(fw::TagListOperation::kAppend)
                          .set_index(state.free_entries[1])
                          .set_append_tag(tag & mask)
                          .set_append_mask(mask);
  if (const PostResult result = state.Post(append, index, &buffer); result != PostResult::kOk)
    return result;
  state.free_entries.pop_front();
  state.entries[index] = {
      id, mask, state.appended++, {tag}, internal::TagQueueState::Stage::kWaiting, 2};
  return PostResult::kOk;
}

bool TagQueue::Cancel(uint64_t id) {
  const auto found = std::ranges::find_if(state_->entries, [&](const auto& each) {
    return each.stage == internal::TagQueueState::Stage::kWaiting && each.id == id;
  });
  if (found == state_->entries.end()) return false;
  state_->Remove(found - state_->entries.begin(), internal::TagQueueState::Stage::kCanceling);
  return true;
}

std::optional<TagCompletion> TagQueue::Poll() {
  internal::TagQueueState& state = *state_;
  if (const auto index = std::exchange(state.lent_buffer, std::nullopt)) state.PostBuffer(*index);
  for (fw::Cqe cqe;;) {
    if (state.told_unexpected != state.unexpected && !state.is_synchronizing) {
      state.is_synchronizing = state.Post(fw::TagSegment(), 0) == PostResult::kOk;
    }
    if (!state.srq->cq->completions.PollEntry(cqe)) return std::nullopt;
    if (auto completion = state.Take(cqe)) return completion;
  }
}

absl::StatusOr<TagCompletion> TagQueue::Wait(absl::Duration timeout) {
  internal::CqState& cq = *state_->srq->cq;
  std::optional<TagCompletion> completion;
  WICK_RETURN_IF_ERROR(cq.Await(timeout, cq.completions.consumed(), [&] {
    completion = Poll();
    return completion.has_value();
  }));
  return completion.value_or(TagCompletion());
}

}  // namespace wick
