// A program's UAR pages are plain memory, in which doorbells overwrite each other. What it meant is
// recovered from the doorbell records, and rung on the adapter's real page.
#pragma once

#include <vector>

#include "wick/driver/internal/barriers.h"
#include "wick/internal/core/hca.h"
#include "wick/mutex.h"

#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#endif

namespace wick::shim {

class DoorbellWatcher;

class Bell {
 public:
  // Rings if the program has rung since. Any thread may call it. True if it did.
  virtual bool Relay() = 0;
  WICK_INLINE void NoteHook() { is_hooked_.store(true, std::memory_order_relaxed); }
  bool is_watched() const { return place_.has_value(); }
  bool is_hooked() const { return is_hooked_.load(std::memory_order_relaxed); }

 protected:
  ~Bell() = default;

  // Held from reading the record until ringing. A thread that was held up between the two would
  // otherwise ring a doorbell so old that it looks like one of the future.
  internal::Mutex ringing_;

 private:
  friend class RelayedPage;

  std::atomic<bool> is_hooked_ = false;
  std::optional<size_t> place_;  // In its page's list, while that watches it.
};

// A page that the program rings, and the adapter's page behind it.
class RelayedPage {
 public:
  // `shadow` is the page as the program writes it. It is null if another process takes those
  // writes, and then every scan looks at the bells.
  RelayedPage(Hca& hca, uint16_t uid, uint8_t* shadow);
  RelayedPage(const RelayedPage&) = delete;
  ~RelayedPage();

  uint32_t index() const { return index_; }
  // Adds a bell to those that scans look at, so that it is relayed even if no hook sees it rung.
  void Watch(Bell& bell);
  void Forget(Bell& bell);

  WICK_INLINE void Ring(uint32_t offset, uint64_t value) const {
    // This barrier is enough: the page is uncached, so the doorbell cannot overtake the records.
    internal::DmaWriteBarrier();
    internal::StoreOnce(page_ + offset, value);
    if (observer_ != nullptr) observer_->OnDoorbell(index_, offset, fw::AsBytes(value));
  }

  struct Finds {
    bool any = false;     // A bell that no hook serves had to be relayed.
    bool arming = false;  // A CQ had been armed.
  };
  // Looks at some of the bells, if the page has been written to. It needs the watcher's lock.
  void Scan(Finds& finds);

 private:
  bool TakeWrite(uint32_t offset);

  DoorbellWatcher& watcher_;
  uint8_t* shadow_;
  std::unique_ptr<internal::DoorbellPage> allocation_;
  uint8_t* page_;
  uint32_t index_;
  DataPathObserver* observer_;
  std::vector<Bell*> bells_;
  size_t next_ = 0, bells_to_scan_ = 0;
};

class SendBell final : public Bell {
 public:
  SendBell(RelayedPage& page, uint32_t qpn, Bytes ring, uint32_t* record)
      : page_(page), qpn_(qpn), ring_(ring), record_(record) {}
  SendBell(const SendBell&) = delete;
  ~SendBell() { page_.Forget(*this); }

  bool Relay() override;
  // A scan may find a post before its hook relays it. The record orders the two, but libmlx5
  // writes that out of ThreadSanitizer's sight.
  WICK_INLINE void BeforePost() {
#ifdef __SANITIZE_THREAD__
    __tsan_release(this);
#endif
  }
  // Around each command that moves the QP, whose doorbells count only once it may send.
  void BeforeTransition(uint16_t opcode);
  void AfterTransition(uint16_t opcode);

 private:
  uint64_t FindLastWqe(uint16_t end) const;

  RelayedPage& page_;
  const uint32_t qpn_;
  const Bytes ring_;
  uint32_t* const record_;
  std::atomic<uint16_t> rung_ = 0;
};

class ArmBell final : public Bell {
 public:
  ArmBell(RelayedPage& page, uint32_t cqn, uint32_t* record);
  ArmBell(const ArmBell&) = delete;
  ~ArmBell() { page_.Forget(*this); }

  bool Relay() override;

 private:
  RelayedPage& page_;
  const uint32_t cqn_;
  uint32_t* const record_;
  std::atomic<uint32_t> rung_;
};

}  // namespace wick::shim
