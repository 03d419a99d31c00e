#include "wick/driver/cq.h"

#include "absl/strings/str_format.h"
#include "qp_state.h"
#include "wick/fw/bar.h"

namespace wick {
namespace internal {

CompletionRing::CompletionRing(uint8_t* ring, uint32_t entries, uint32_t* record,
                               QpRings* const* qps, DataPathObserver* observer)
    : ring_(reinterpret_cast<fw::Cqe*>(ring)),
      entries_(entries),
      mask_(entries - 1),
      owner_scale_(Word(fw::Cqe().set_owner(true)) / entries),
      record_(record),
      qps_(qps),
      observer_(observer) {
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

void CompletionRing::Forget(uint32_t user_index) {
  uint32_t end = consumed_;
  for (; end - consumed_ < entries_ && IsReady(end); ++end) {
    DmaReadBarrier();
    if (Entry(end).format() == fw::CqeFormat::kCompressed) Expand(end);
  }
  // The entries that stay slide towards the newest, over those that go.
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
  StoreOnce(record_, fw::Be32(consumed_ & 0xffffff));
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
  cq->completions = CompletionRing(cq->ring->bytes(), entries, cq->record->words(), device->qps(),
                                   device->channel->observer());
  const auto command = fw::CreateCq()
                           .set_cqc(fw::CqContext()
                                        .set_log_cq_size(Log2(entries))
                                        .set_cqe_comp_en(compressed)
                                        .set_uar_page(device->shared_doorbell.page->index)
                                        .set_c_eqn(device->channel->completion_eqn())
                                        .set_dbr_umem_valid(cq->record->in_umem())
                                        .set_dbr_umem_id(cq->record->umem())
                                        .set_dbr_addr(cq->record->address()))
                           .set_cq_umem_valid(cq->ring->in_umem())
                           .set_cq_umem_id(cq->ring->umem())
                           .set_cq_umem_offset(cq->ring->umem_offset());
  WICK_ASSIGN_OR_RETURN(const auto reply,
                        cq->Create(command, {fw::EventType::kCompletion, fw::EventType::kCqError}));
  cq->number = reply.cqn();
  device->cqs[cq->number] = cq.get();
  return cq;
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

void Cq::Arm(bool solicited_only) {
  internal::DeviceState& device = *state_->device;
  const internal::Lock lock(device.mutex);
  // An event that has fired but not been seen would make this sequence number a stale one.
  device.Progress().IgnoreError();
  const auto doorbell = fw::CqDoorbell()
                            .set_sequence(state_->events_seen & 3)
                            .set_solicited_only(solicited_only)
                            .set_consumer_index(ring_->consumed())
                            .set_cqn(state_->number);
  const internal::DoorbellPage& page = *device.shared_doorbell.page;
  internal::StoreOnce(state_->record->words() + 1, doorbell.w[0]);
  internal::MmioWriteBarrier();  // The adapter may read the arm record as soon as it is rung.
  internal::StoreOnce(page.page + fw::uar::kArmCq, fw::Load<uint64_t>(&doorbell));
  internal::MmioFlush();
  if (DataPathObserver* observer = device.channel->observer()) {
    observer->OnDoorbell(page.index, fw::uar::kArmCq, fw::AsBytes(doorbell));
  }
}

absl::StatusOr<int> Cq::event_fd() {
  internal::DeviceState& device = *state_->device;
  const internal::Lock lock(device.mutex);
  if (!state_->waker) {
    WICK_ASSIGN_OR_RETURN(state_->waker, internal::Waker::Create(device.channel->event_fd()));
    if (state_->has_event || device.failed) state_->waker->Signal();
  }
  return state_->waker->fd();
}

absl::StatusOr<bool> Cq::TakeEvent() {
  const internal::Lock lock(state_->device->mutex);
  WICK_RETURN_IF_ERROR(state_->device->Progress());
  WICK_RETURN_IF_ERROR(state_->failure);
  if (state_->waker) state_->waker->Clear();
  return std::exchange(state_->has_event, false);
}

absl::StatusOr<Completion> Cq::Wait(absl::Duration timeout) {
  // Long enough to sleep in, and short enough to keep an eye on the device's health.
  constexpr absl::Duration kSlice = absl::Milliseconds(100);
  if (const auto completion = Poll()) return *completion;
  internal::ControlChannel& channel = *state_->device->channel;
  const absl::Time deadline = channel.Now() + timeout;
  WICK_ASSIGN_OR_RETURN(const int fd, event_fd());
  for (bool armed = false;;) {
    const absl::StatusOr<bool> fired = TakeEvent();
    if (const auto completion = Poll()) return *completion;
    WICK_RETURN_IF_ERROR(fired.status());
    if (channel.Now() >= deadline) {
      return absl::DeadlineExceededError(absl::StrFormat("CQ %#x had no completion within %s",
                                                         number(), absl::FormatDuration(timeout)));
    }
    if (!armed || *fired) Arm();
    armed = true;
    if (ring_->IsReady(ring_->consumed())) continue;
    channel.WaitUntil(std::min(deadline, channel.Now() + kSlice), fd);
  }
}

}  // namespace wick
