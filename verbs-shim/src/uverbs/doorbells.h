// A program's UAR pages are plain memory, in which doorbells overwrite each other. What it meant is
// recovered from the doorbell records, and rung on the adapter's real page.
#pragma once

#include <set>

#include "kernel/hca.h"

namespace wick::shim {

class Bell {
 public:
  // Rings if the program has rung since. Any thread may call it. True if it did.
  virtual bool Relay() = 0;

 protected:
  ~Bell() = default;
};

// A page that the program rings, and the adapter's page behind it.
class RelayedPage {
 public:
  RelayedPage(Hca& hca, uint8_t* shadow);
  RelayedPage(const RelayedPage&) = delete;
  ~RelayedPage();

  uint32_t index() const { return doorbell_.page->index; }
  // The bell is then relayed also if no hook sees it rung.
  void Watch(Bell& bell) { bells_.insert(&bell); }
  void Forget(Bell& bell);

  WICK_INLINE void Ring(uint32_t offset, uint64_t value) const {
    internal::DmaWriteBarrier();  // The page is uncached, so nothing overtakes the records.
    internal::StoreOnce(page_ + offset, value);
    if (observer_ != nullptr) observer_->OnDoorbell(index_, offset, fw::AsBytes(value));
  }

  // Looks at some of the bells, if the page has been written to. True if one had to be relayed.
  bool Scan();

 private:
  bool TakeWrites();

  Hca& hca_;
  uint8_t* shadow_;
  internal::Doorbell doorbell_;
  uint8_t* page_;
  uint32_t index_;
  DataPathObserver* observer_;
  std::set<Bell*> bells_;
  Bell* next_ = nullptr;
  size_t bells_to_scan_ = 0;
};

class SendBell final : public Bell {
 public:
  SendBell(const RelayedPage& page, uint32_t qpn, Bytes ring, uint32_t* record)
      : page_(page), qpn_(qpn), ring_(ring), record_(record) {}

  bool Relay() override;
  // Some programs start a QP over without clearing its record.
  void Reset();

 private:
  uint64_t FindLastWqe(uint16_t end) const;

  const RelayedPage& page_;
  const uint32_t qpn_;
  const Bytes ring_;
  uint32_t* const record_;
  std::atomic<uint16_t> rung_ = 0;
};

class ArmBell final : public Bell {
 public:
  ArmBell(const RelayedPage& page, uint32_t cqn, uint32_t* record);

  bool Relay() override;

 private:
  const RelayedPage& page_;
  const uint32_t cqn_;
  uint32_t* const record_;
  std::atomic<uint32_t> rung_;
};

// Finds the doorbells of programs that write them without libibverbs' calls.
class DoorbellWatcher {
 public:
  // Gives how long the next scan may wait.
  absl::Duration Scan();

  std::vector<RelayedPage*> pages;
  size_t queues = 0;  // While there are none, nothing can be rung.

 private:
  absl::Duration interval_;
};

}  // namespace wick::shim
