#include "wick/internal/uverbs/doorbells.h"

#include "wick/internal/uverbs/verbs_adapter.h"

namespace wick::shim {
namespace {

constexpr auto kRelaxed = std::memory_order_relaxed;
constexpr absl::Duration kShortestScan = absl::Microseconds(8),
                         kLongestScan = absl::Milliseconds(1);
// For a program whose doorbells have all passed a hook.
constexpr absl::Duration kLongestIdleScan = absl::Milliseconds(4);
constexpr absl::Duration kAlertTime = absl::Seconds(1);
// So that a scan's cost does not grow with the number of idle queues.
constexpr size_t kBellsPerScan = 256;

uint32_t LoadRecord(uint32_t* record) {
  return std::atomic_ref(*record).load(std::memory_order_acquire);
}

}  // namespace

RelayedPage::RelayedPage(Hca& hca, uint16_t uid, uint8_t* shadow)
    : hca_(hca),
      shadow_(shadow),
      allocation_(Check(hca.channel.AllocateDoorbellFor(uid, /*write_combining=*/false))),
      page_(allocation_->page),
      index_(allocation_->index),
      observer_(hca.channel.observer()) {
  VerbsOf(hca).doorbells.pages.push_back(this);
}

RelayedPage::~RelayedPage() { std::erase(VerbsOf(hca_).doorbells.pages, this); }

void RelayedPage::Forget(Bell& bell) { bells_.erase(&bell); }

// No doorbell is zero, since each holds its queue's number.
bool RelayedPage::TakeWrites() {
  if (shadow_ == nullptr) return true;
  const auto take = [this](uint32_t offset) {
    std::atomic_ref word(*reinterpret_cast<uint64_t*>(shadow_ + offset));
    return word.load(kRelaxed) != 0 && word.exchange(0) != 0;
  };
  bool written = take(fw::uar::kArmCq);
  for (uint32_t at = fw::uar::kBlueFlame; at < fw::kPageSize; at += fw::uar::kBlueFlameHalf) {
    written |= take(at);
  }
  return written;
}

bool RelayedPage::Scan() {
  if (bells_.empty()) return false;
  if (TakeWrites()) bells_to_scan_ = bells_.size();
  bool found = false;
  auto bell = bells_.upper_bound(next_);
  for (size_t i = 0; i < kBellsPerScan && bells_to_scan_ != 0; ++i, ++bell, --bells_to_scan_) {
    if (bell == bells_.end()) bell = bells_.begin();
    next_ = *bell;
    found |= next_->Relay() && !next_->is_hooked();
  }
  return found;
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
  if (opcode == fw::QpToError::kOpcode && is_watched_) Relay();
}

void SendBell::AfterTransition(uint16_t opcode) {
  if (opcode == fw::QpToReset::kOpcode) {
    is_watched_ = false;
    page_.Forget(*this);
    *record_ = 0;  // Some programs start a QP over without clearing its doorbell record.
    rung_ = 0;
  } else if (opcode == fw::Rtr2RtsQp::kOpcode || opcode == fw::QpToError::kOpcode) {
    is_watched_ = true;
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

// The helper must now look in often, also on behalf of a thread that stops polling.
void DoorbellWatcher::AddQueue() {
  if (queues_++ == 0) backend_.Wake();
}

absl::Duration DoorbellWatcher::Scan(absl::Time now) {
  if (queues_ == 0) return absl::InfiniteDuration();
  bool found = false;
  for (RelayedPage* page : pages) found |= page->Scan();
  if (found) alert_until_ = now + kAlertTime;
  const bool is_busy = found || (now < due_ && expects_answers());
  const absl::Duration longest = alert_until_ != absl::Time() ? kLongestScan : kLongestIdleScan;
  interval_ = is_busy ? kShortestScan : std::clamp(interval_ * 2, kShortestScan, longest);
  due_ = now + interval_;
  return interval_;
}

}  // namespace wick::shim
