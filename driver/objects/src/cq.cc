#include "wick/driver/cq.h"

#include "absl/strings/str_format.h"
#include "wick/fw/bar.h"
#include "wick/fw/protection.h"
#include "wick/internal/objects/qp_state.h"

namespace wick {
namespace internal {

CompletionRing::CompletionRing(uint8_t* ring, uint32_t entries, uint32_t* record,
                               QpRings* const* qps, DataPathObserver* observer, DeviceState* device)
    : ring_(reinterpret_cast<fw::Cqe*>(ring)),
      entries_(entries),
      mask_(entries - 1),
      owner_scale_(Word(fw::Cqe().set_owner(true)) / entries),
      record_(record),
      qps_(qps),
      observer_(observer),
      device_(device) {
  std::uninitialized_fill_n(ring_, entries, fw::Cqe().set_opcode(fw::CqeOpcode::kInvalid));
}

void CompletionRing::Expand(uint32_t index) {
  using Minis = std::array<fw::MiniCqe, sizeof(fw::Cqe) / sizeof(fw::MiniCqe)>;
  const fw::Cqe title = fw::Cqe(Entry(index)).set_format(fw::CqeFormat::kPlain);
  Minis minis;
  for (uint32_t i = 0; i < std::min(title.byte_cnt(), entries_); ++i) {
    if (i % minis.size() == 0) minis = std::bit_cast<Minis>(Entry(index + std::max(i, 1U)));
    const fw::MiniCqe& mini = minis[i % minis.size()];
    fw::Cqe& cqe = Entry(index + i) = title;
    cqe.set_byte_cnt(mini.byte_cnt()).set_owner(((index + i) & entries_) != 0);
    if (title.opcode() == fw::CqeOpcode::kRequest) {
      cqe.set_wqe_counter(mini.wqe_counter()).set_wqe_opcode(mini.wqe_opcode());
    } else {
      cqe.set_wqe_counter(title.wqe_counter() + i);
    }
  }
}

bool CompletionRing::PollEntry(fw::Cqe& cqe) {
  if (!IsReady(consumed_) &&
      (observer_ == nullptr || !observer_->OnEmptyPoll() || !IsReady(consumed_)))
    return false;
  DmaReadBarrier();
  cqe = Entry(consumed_);
  return Consume(consumed_);
}

void CompletionRing::NoteSignatureError(const fw::Cqe& cqe) const {
  const Lock lock(device_->mutex);
  const auto key = device_->signature_errors.find(std::bit_cast<fw::SignatureCqe>(cqe).lkey() >> 8);
  if (key != device_->signature_errors.end()) key->second = cqe;
}

void CompletionRing::Forget(uint32_t user_index) {
  uint32_t end = consumed_;
  for (; end - consumed_ < entries_ && IsReady(end); ++end) {
    DmaReadBarrier();
    if (Entry(end).format() == fw::CqeFormat::kCompressed) Expand(end);
  }
  // The entries that stay are moved towards the newest end, to close the gaps of those that go.
  uint32_t dropped = 0;
  for (uint32_t index = end; index-- != consumed_;) {
    fw::Cqe cqe = Entry(index);
    if (cqe.user_index() == user_index) {
      Completion unwanted;
      Take(cqe, unwanted);  // Frees its entry in a shared queue.
      ++dropped;
    } else if (dropped != 0) {
      Entry(index + dropped) = cqe.set_owner(((index + dropped) & entries_) != 0);
    }
  }
  consumed_ += dropped;
  recent_word_ = ~0U;
  DmaWriteBarrier();
  StoreOnce(record_, fw::Be32(consumed_ & fw::kRingIndexMask));
}

CqState::~CqState() {
  if (const auto found = device->cqs.find(number);
      found != device->cqs.end() && found->second == this) {
    device->cqs.erase(found);
  }
}

absl::StatusOr<std::shared_ptr<CqState>> CreateCq(const std::shared_ptr<DeviceState>& device,
                                                  uint32_t depth, bool compressed) {
  WICK_RETURN_IF_ERROR(CheckRange("the CQ's depth", depth, 1, device->info.max_cq_depth));
  if (compressed)
    WICK_RETURN_IF_ERROR(CheckOffered(device->caps.cqe_compression(), "compressed CQs"));
  const Lock lock(device->mutex);
  auto cq = MakeState<CqState>(device);
  const uint32_t entries = std::bit_ceil(depth + 1);
  WICK_RETURN_IF_ERROR(cq->Allocate(size_t{entries} * sizeof(fw::Cqe)));
  WICK_RETURN_IF_ERROR(cq->Start(entries, fw::CqContext().set_cqe_comp_en(compressed)));
  return cq;
}

absl::Status CqState::Start(uint32_t entries, fw::CqContext context) {
  WICK_CHECK_CAPABILITY(device->caps, log_max_cq_sz, Log2(entries), "so long a CQ");
  completions = CompletionRing(ring->bytes(), entries, record->words(), device->qps(),
                               device->channel->observer(), device.get());
  const Ownership owner = {.uar = device->shared_doorbell.page->index};
  WICK_RETURN_IF_ERROR(
      Adopt(CreateCqAt(*device, owner, place(), context.set_log_cq_size(Log2(entries)))));
  device->cqs[number] = this;
  return absl::OkStatus();
}

void CqState::Arm(uint32_t consumed, bool solicited_only) {
  const Lock lock(device->mutex);
  // An event that has fired but not been seen would make this sequence number a stale one.
  device->Progress().IgnoreError();
  const auto doorbell = fw::CqDoorbell()
                            .set_sequence(events_seen & 3)
                            .set_solicited_only(solicited_only)
                            .set_consumer_index(consumed)
                            .set_cqn(number);
  const DoorbellPage& page = *device->shared_doorbell.page;
  StoreOnce(record->words() + 1, doorbell.w[0]);
  MmioWriteBarrier();  // The adapter may read the arm record as soon as it is rung.
  StoreOnce(page.page + fw::uar::kArmCq, fw::Load<uint64_t>(&doorbell));
  MmioFlush();
  if (DataPathObserver* observer = device->channel->observer()) {
    observer->OnDoorbell(page.index, fw::uar::kArmCq, fw::AsBytes(doorbell));
  }
}

absl::StatusOr<int> CqState::EventFd() {
  const Lock lock(device->mutex);
  if (!waker) {
    WICK_ASSIGN_OR_RETURN(waker, Waker::Create(device->channel->event_fd()));
    if (has_event || device->failed) waker->Signal();
  }
  return waker->fd();
}

absl::StatusOr<bool> CqState::TakeEvent() {
  const Lock lock(device->mutex);
  WICK_RETURN_IF_ERROR(device->Progress());
  WICK_RETURN_IF_ERROR(failure);
  if (waker) waker->Clear();
  return std::exchange(has_event, false);
}

absl::StatusOr<int> CqState::LoopFd() {
  const Lock lock(device->mutex);
  WICK_ASSIGN_OR_RETURN(const int own, EventFd());
  DataPathObserver* const observer = device->channel->observer();
  const int pending = observer != nullptr ? observer->PendingWorkFd() : -1;
  if (pending == DataPathObserver::kNoDescriptorLeft) {
    return absl::ResourceExhaustedError("no descriptor is left for the emulator's timer");
  }
  if (pending < 0) return own;
  if (!loop_fd.valid()) {
    WICK_ASSIGN_OR_RETURN(loop_fd, AnyOf({own, pending}));
  }
  return loop_fd.get();
}

absl::StatusOr<bool> CqState::TakeLoopEvent() {
  WICK_ASSIGN_OR_RETURN(const bool fired, TakeEvent());
  if (fired || !loop_fd.valid()) return fired;
  device->channel->observer()->OnEmptyPoll();
  return TakeEvent();
}

absl::Status CqState::Await(absl::Duration timeout, const uint32_t& consumed,
                            absl::FunctionRef<bool()> is_done, int wake_fd) {
  // Long enough to sleep in, and short enough to keep an eye on the device's health.
  constexpr absl::Duration kSlice = absl::Milliseconds(100);
  if (is_done()) return absl::OkStatus();
  ControlChannel& channel = *device->channel;
  const absl::Time deadline = channel.Now() + timeout;
  WICK_ASSIGN_OR_RETURN(const int fd, EventFd());
  for (bool armed = false;;) {
    const absl::StatusOr<bool> fired = TakeEvent();
    if (is_done()) return absl::OkStatus();
    WICK_RETURN_IF_ERROR(fired.status());
    if (channel.Now() >= deadline) {
      return absl::DeadlineExceededError(absl::StrFormat("CQ %#x had no completion within %s",
                                                         number, absl::FormatDuration(timeout)));
    }
    if (!armed || *fired) Arm(consumed, false);
    armed = true;
    if (completions.IsReady(consumed)) continue;
    device->Sleep(std::min(deadline, channel.Now() + kSlice), wake_fd >= 0 ? wake_fd : fd);
  }
}

}  // namespace internal

absl::StatusOr<Cq> Cq::Create(const Device& device, const CqOptions& options) {
  WICK_ASSIGN_OR_RETURN(auto state,
                        internal::CreateCq(StateOf(device), options.depth, options.compressed));
  Cq cq(std::move(state));
  cq.ring_ = &cq.state_->completions;
  return cq;
}

uint32_t Cq::number() const { return state_->number; }

void Cq::Arm(bool solicited_only) { state_->Arm(ring_->consumed(), solicited_only); }

absl::StatusOr<int> Cq::event_fd() { return state_->LoopFd(); }

absl::StatusOr<bool> Cq::TakeEvent() { return state_->TakeLoopEvent(); }

absl::StatusOr<Completion> Cq::Wait(absl::Duration timeout) {
  std::optional<Completion> completion;
  WICK_RETURN_IF_ERROR(state_->Await(timeout, ring_->consumed(), [&] {
    completion = Poll();
    return completion.has_value();
  }));
  return *completion;
}

}  // namespace wick
