// An open adapter, as the public objects and the shim both stand on it.
#pragma once

#include <mutex>

#include "absl/container/flat_hash_map.h"
#include "wick/internal/channel/control_channel.h"
#include "wick/internal/channel/timestamps.h"

namespace wick::internal {

using Lock = std::lock_guard<std::recursive_mutex>;

class Pager;
class PciChannel;

// Where the handler of page faults finds a queue's WQEs.
struct QueueRings {
  fw::ServiceType service{};
  Bytes send{}, receive{};
  uint32_t receive_stride = 0;
};

// Destroying `object` destroys it on the adapter.
struct NewObject {
  std::unique_ptr<FirmwareObject> object;
  uint32_t number = 0;
};

class Hardware {
 public:
  using RingsByNumber = absl::flat_hash_map<uint32_t, QueueRings>;

  // `same_as_pci` points to the same channel if that owns its PCI function, and is otherwise null.
  Hardware(std::unique_ptr<ControlChannel> opened, PciChannel* same_as_pci,
           DeviceOptions device_options);
  ~Hardware();

  // Serves the channel, and page faults.
  absl::Status Progress();
  // From now on all events go to `sink`, and none to the public objects. It may be called in the
  // middle of any command.
  void DivertEvents(std::function<void(const fw::Eqe&)> sink) {
    channel->on_event = std::move(sink);
  }
  // Whether a prefetch waits for Progress to carry it out.
  bool has_prefetch_waiting() const;
  // Counter sets are few, and shared with the kernel. If none is left, this warns and gives no
  // object.
  absl::StatusOr<NewObject> AllocateCounterSet() const;

  std::recursive_mutex mutex;  // Guards the channel, and all that is made through it.
  const DeviceOptions options;
  const std::unique_ptr<ControlChannel> channel;
  PciChannel* const pci;  // Null on DevX, where the kernel owns the function.
  fw::GeneralCaps caps;
  fw::RoceCaps roce_caps;
  fw::PagingCaps paging_caps;
  TimestampFormats stamps;
  DeviceInfo info;

  std::unique_ptr<FirmwareObject> counter_set;  // Null if the adapter has none to give.
  uint8_t counter_set_id = 0;
  std::function<absl::Status()> on_progress;  // More for Progress to do, if it is set.

 protected:
  // Reads the capabilities, and allocates the counter set.
  absl::Status Examine();
  void StopPaging();

 private:
  friend class Pager;
  friend class PagedQueue;

  RingsByNumber qp_rings_, srq_rings_;
  std::unique_ptr<Pager> pager_;  // Null until there is an on-demand region.
};

inline uint8_t Log2(uint32_t value) { return std::countr_zero(std::bit_ceil(value)); }

}  // namespace wick::internal
