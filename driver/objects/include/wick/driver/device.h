// An open adapter.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "wick/driver/device_info.h"
#include "wick/driver/internal/handle.h"
#include "wick/fw/cqe.h"
#include "wick/fw/port.h"
#include "wick/pci_function.h"

namespace wick {

// The counters of this device's QPs, under the names that Linux gives them.
struct TransportCounters {
  uint32_t out_of_buffer = 0;
  uint32_t out_of_sequence = 0;
  uint32_t duplicate_request = 0;
  uint32_t rnr_nak_retry_err = 0;
  uint32_t packet_seq_err = 0;
  uint32_t implied_nak_seq_err = 0;
  uint32_t local_ack_timeout_err = 0;
};

struct Event {
  fw::EventType type;
  uint32_t number = 0;  // Of the QP, CQ, SRQ or DC target.
  fw::PortChange port_change{};
};

// Any thread may call it, and create objects on it. It stays open until its last object is gone.
// The callbacks of its options may run on any such thread, and must not use the device.
class Device : public internal::Handle<internal::DeviceState> {
 public:
  // Boots the firmware of a function, and tears it down when the last object is gone.
  static absl::StatusOr<Device> Open(std::unique_ptr<PciFunction> function,
                                     const DeviceOptions& options = {});
  // As Open, for a function that is bound to vfio-pci, such as "0000:03:00.0".
  static absl::StatusOr<Device> OpenVfio(std::string_view address,
                                         const DeviceOptions& options = {},
                                         const VfioPaths& paths = {});
  // Works beside the kernel's driver on a device such as "mlx5_0".
  static absl::StatusOr<Device> OpenDevx(std::string_view name, const DeviceOptions& options = {});

  // Another handle on the same device.
  Device Share() const { return Device(state_); }

  const DeviceInfo& info() const;
  absl::StatusOr<PortInfo> QueryPort() const;
  // Waits for the port to become active. The error says why it has not.
  absl::StatusOr<PortInfo> WaitForPort(absl::Duration timeout = absl::Seconds(20)) const;
  absl::StatusOr<TransportCounters> QueryCounters() const;
  PagingCounters QueryPaging() const;

  // Sends any command, and fills in its reply even if that is a refusal. The driver knows nothing
  // of what it makes or changes. On DevX the kernel lets only some commands through.
  absl::Status Execute(Bytes input, MutableBytes output) const;
  // Sends a register's bytes, and puts the reply in their place.
  absl::Status AccessRegister(fw::RegisterId id, MutableBytes bytes, bool write = false) const;

  // Takes a range's pages from all on-demand regions. Once it has returned, the adapter does not
  // touch them unless a new fault maps them again.
  absl::Status Invalidate(const void* address, size_t size) const;

  // Serves events, page faults and firmware requests, and checks health. Call it when event_fd is
  // readable and once a second besides, unless a thread does. Once the device has failed, it says
  // how.
  absl::Status Progress() const;
  // Readable when Progress or NextEvent has something to do.
  int event_fd() const;
  // The oldest asynchronous event. The latest 4,096 are kept.
  std::optional<Event> NextEvent() const;

  // The device's clock, which is virtual in tests.
  absl::Time Now() const;

 private:
  using Handle::Handle;
};

const char* ToString(fw::PortState state);

}  // namespace wick
