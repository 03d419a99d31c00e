// Where an adapter comes from, the emulator or VFIO, and what its node's other processes share.
#pragma once

#include <map>

#include "contract.h"
#include "wick/driver/device.h"
#include "wick/node_address.h"

namespace wick::shim {

// By their paths under a port's folder, such as "counters/port_xmit_data".
using PortCounters = std::map<std::string, uint64_t>;

class Backend {
 public:
  // Each of these throws its errno.
  static std::unique_ptr<Backend> Open(const Run& run, uint32_t index,
                                       const DeviceOptions& options);
  // Of all the node's processes, past and present.
  static PortCounters ReadCounters(const Run& run, uint32_t index);
  // The text of a file under the port's folder that follows the subnet. Nothing for any other, and
  // for a real adapter.
  static std::optional<std::string> ReadPortFile(const Run& run, uint32_t index,
                                                 const std::string& name);
  // As KernelCalls'.
  static void OnMemoryFault(const void* address);

  virtual ~Backend() = default;

  const Device& device() const { return *device_; }

  // For the helper thread, without the kernel's lock. True if the device may have events.
  // It may end at the first packet, if asked to.
  virtual bool Wait(absl::Duration limit, bool until_input) = 0;
  // Any thread may end that wait.
  virtual void Wake() = 0;
  // Tells the fabric of counters that it cannot read for itself.
  virtual void PublishCounters() {}
  virtual void BeforeExit() = 0;
  virtual bool IsLost() const { return false; }

  // Whether device memory can be moved to pages that the program maps, and the call that does it.
  virtual bool can_place_device_memory() const { return false; }
  virtual void PlaceDeviceMemory(uint64_t /*bar_offset*/, uint8_t* /*bytes*/) {}

  // A port of rdma_cm. False if another process of the node has it.
  virtual bool ClaimService(uint64_t /*service*/) { return true; }
  virtual void NoteListening(uint64_t /*service*/) {}
  virtual void ReleaseService(uint64_t /*service*/) {}
  // Which of the node's processes this is.
  virtual uint8_t process_number() const { return 0; }
  // Of an emulated node's InfiniBand port. Zero if there is no such node.
  virtual uint64_t FindPortGuid(uint32_t node) const { return internal::NodeGuid(node); }
  // Looks for an IPv4 station that is no node.
  virtual std::optional<Mac> FindNeighbour(uint32_t /*address*/) { return std::nullopt; }

 protected:
  std::optional<Device> device_;
};

}  // namespace wick::shim
