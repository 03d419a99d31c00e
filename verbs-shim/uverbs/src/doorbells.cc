#include "wick/internal/uverbs/doorbells.h"

#include "wick/internal/uverbs/verbs_adapter.h"

namespace wick::shim {
namespace {

constexpr auto kRelaxed = std::memory_order_relaxed;
// So that a scan's cost does not grow with the number of idle queues.
constexpr size_t kBellsPerScan = 256;

uint32_t LoadRecord(uint32_t* record) {
  return std::atomic_ref(*record).load(std::memory_order_acquire);
}

}  // namespace

RelayedPage::RelayedPage(Hca& hca, uint16_t uid, uint8_t* shadow)
    : watcher_(VerbsOf(hca).doorbells),
      shadow_(shadow),
      allocation_(Check(hca.channel.AllocateDoorbellFor(uid, /*write_combining=*/false))),
      page_(allocation_->page),
      index_(allocation_->index),
      observer_(hca.channel.observer()) {
  watcher_.Add(*this);
}

RelayedPage::~RelayedPage() { watcher_.Remove(*this); }

void RelayedPage::Watch(Bell& bell) {
  if (bell.is_watched()) return;
  const internal::Holding lock(watcher_.mutex);
  bells_.push_back(&bell);
  bell.place_ = bells_.size() - 1;
  if (bells_to_scan_ != 0) bells_to_scan_ = bells_.size();
}

void RelayedPage::Forget(Bell& bell) {
  if (!bell.place_) return;
  const internal::Holding lock(watcher_.mutex);
  bells_.back()->place_ = bell.place_;
  bells_[*bell.place_] = bells_.back();
  bells_.pop_back();
  bell.place_.reset();
  // The bell that has moved may have skipped its turn.
  if (bells_to_scan_ != 0) bells_to_scan_ = bells_.size();
}

// No doorbell is zero, since each holds its queue's number.
WICK_INLINE bool RelayedPage::TakeWrite(uint32_t offset) {
  std::atomic_ref word(*reinterpret_cast<uint64_t*>(shadow_ + offset));
  return word.load(kRelaxed) != 0 && word.exchange(0) != 0;
}

void RelayedPage::Scan(Finds& finds) {
  if (bells_.empty()) return;
  bool was_written = shadow_ == nullptr;
  if (shadow_ != nullptr) {
    was_written = TakeWrite(fw::uar::kArmCq);
    finds.arming |= was_written;
#pragma GCC unroll 8
    for (uint32_t at = fw::uar::kBlueFlame; at < fw::kPageSize; at += fw::uar::kBlueFlameHalf) {
      was_written |= TakeWrite(at);
    }
  }
  if (was_written) bells_to_scan_ = bells_.size();
  for (size_t i = 0; i < kBellsPerScan && bells_to_scan_ != 0; ++i, --bells_to_scan_) {
    if (++next_ >= bells_.size()) next_ = 0;
    finds.any |= bells_[next_]->Relay() && !bells_[next_]->is_hooked();
  }
}

// A doorbell is the start of the last WQE, which is the one that ends where the record says.
uint64_t SendBell::FindLastWqe(uint16_t end) const {
  const size_t mask = ring_.size() / fw::kBlockBytes - 1;
  for (uint16_t blocks = 1; blocks <= fw::kMaxWqeBytes / fw::kBlockBytes; ++blocks) {
    const uint16_t index = end - blocks;
    const auto control = fw::Load<fw::ControlSegment>(&ring_[(index & mask) * fw::kBlockBytes]);
    if (control.index() == index && control.qpn() == qpn_ &&
        fw::BlocksFor(control.ds()) == blocks) {
      return fw::Load<uint64_t>(control.w);
    }
  }
  // No WQE ends there, so the ring is malformed, which the adapter will report.
  return fw::Load<uint64_t>(fw::ControlSegment().set_index(end - 1).set_qpn(qpn_).set_ds(1).w);
}

bool SendBell::Relay() {
  const auto load_posted = [this] { return static_cast<uint16_t>(fw::Be32(LoadRecord(record_))); };
  if (load_posted() == rung_.load(kRelaxed)) return false;
  const internal::Holding lock(ringing_);
  const uint16_t posted = load_posted();
  if (posted == rung_.load(kRelaxed)) return false;
#ifdef __SANITIZE_THREAD__
  __tsan_acquire(this);
#endif
  rung_.store(posted, kRelaxed);
  page_.Ring(fw::uar::kBlueFlame, FindLastWqe(posted));
  return true;
}

// Work that the program has rung for is relayed first, so that the transition flushes it too.
void SendBell::BeforeTransition(uint16_t opcode) {
  if (opcode == fw::QpToError::kOpcode && is_watched()) Relay();
}

void SendBell::AfterTransition(uint16_t opcode) {
  if (opcode == fw::QpToReset::kOpcode) {
    page_.Forget(*this);
    *record_ = 0;  // Some programs start a QP over without clearing its doorbell record.
    rung_ = 0;
  } else if (opcode == fw::Rtr2RtsQp::kOpcode || opcode == fw::QpToError::kOpcode) {
    page_.Watch(*this);
  }
}

// An arming is seen as a change of the record. The first arming writes zero, so the record starts
// out as all ones, which no arming writes.
ArmBell::ArmBell(RelayedPage& page, uint32_t cqn, uint32_t* record)
    : page_(page), cqn_(cqn), record_(record), rung_(*record = ~0U) {
  page.Watch(*this);
}

bool ArmBell::Relay() {
  if (LoadRecord(record_) == rung_.load(kRelaxed)) return false;
  const internal::Holding lock(ringing_);
  fw::CqDoorbell doorbell;
  doorbell.w[0] = LoadRecord(record_);
  if (rung_.exchange(doorbell.w[0]) == doorbell.w[0]) return false;
  page_.Ring(fw::uar::kArmCq, fw::Load<uint64_t>(doorbell.set_cqn(cqn_).w));
  return true;
}

}  // namespace wick::shim
