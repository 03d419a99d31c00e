#pragma once

#include "wick/internal/channel/control_channel.h"

namespace wick::internal {

// A ring in which the adapter reports events, on a function that Wick owns.
class EventQueue {
 public:
  // The page must outlive it.
  static absl::StatusOr<std::unique_ptr<EventQueue>> Create(ControlChannel& channel,
                                                            const DoorbellPage& page,
                                                            uint32_t log_size, uint64_t mask);

  // Passes on each new event, then asks for an interrupt at the next.
  void Drain(const std::function<void(const fw::Eqe&)>& handle);
  uint8_t number() const { return number_; }

 private:
  EventQueue(const DoorbellPage& page, DataPathObserver* observer, uint32_t size)
      : page_(page), observer_(observer), size_(size) {}
  void Ring(uint32_t offset) const;

  const DoorbellPage& page_;
  DataPathObserver* observer_;
  uint32_t size_;
  uint32_t consumed_ = 0;
  uint8_t number_ = 0;
  std::unique_ptr<DmaMemory> ring_;
  std::unique_ptr<FirmwareObject> object_;
};

}  // namespace wick::internal
