// Where an adapter comes from, the emulator or VFIO, and what its node's other processes share.
#pragma once

#include <mutex>

#include "absl/functional/function_ref.h"
#include "wick/driver/device.h"
#include "wick/internal/view/adapter_view.h"
#include "wick/node_address.h"

namespace wick::shim {

class Backend {
 public:
  using ObjectLister = absl::FunctionRef<std::vector<uint8_t>(uint32_t pid)>;

  // Throws its errno.
  static std::unique_ptr<Backend> Open(const Run& run, uint32_t index,
                                       const DeviceOptions& options);
  // For a signal handler. It does not return if the fault is the adapter's.
  static void OnMemoryFault(const void* address);

  virtual ~Backend() = default;

  const Device& device() const { return *device_; }

  // The helper thread's sleep, without the kernel's lock. True if the device may have events. With
  // `until_input`, it may end at the first packet.
  virtual bool Wait(absl::Duration limit, bool until_input) = 0;
  // Ends the helper thread's Wait. Any thread may call it.
  virtual void Wake() = 0;
  // Tells the fabric of counters that it cannot read for itself.
  virtual void PublishCounters() {}
  virtual void BeforeExit() = 0;
  // Keeps the threads that post and poll off the backend's descriptors.
  virtual std::unique_lock<std::mutex> Pause() { return {}; }
  virtual bool IsLost() const { return false; }
  // Its card has been pulled out. If that comes back, the adapter must be opened anew.
  virtual bool WasRemoved() const { return false; }
  // Nothing for a real adapter, whose port stays as the driver has set it.
  virtual std::optional<LinkState> link_state() const { return std::nullopt; }
  // Sends this process's objects to each `rdma resource` that has asked since the last call.
  virtual void AnswerCensus(ObjectLister /*list*/) {}

  // Whether device memory can be moved to pages that the program maps, and the call that does it.
  virtual bool can_place_device_memory() const { return false; }
  virtual void PlaceDeviceMemory(uint64_t /*bar_offset*/, uint8_t* /*bytes*/) {}

  // Claims a port of rdma_cm, by its service id. False if another process of the node has it.
  virtual bool ClaimService(uint64_t /*service*/) { return true; }
  virtual void NoteListening(uint64_t /*service*/) {}
  virtual void ReleaseService(uint64_t /*service*/) {}
  // Which of the node's processes this is.
  virtual uint8_t process_number() const { return 0; }
  // The GUID of an emulated InfiniBand port. Zero if there is no such port.
  virtual uint64_t FindPortGuid(uint32_t port_id) const { return internal::NodeGuid(port_id); }
  // How many nodes the emulated fabric has.
  virtual uint32_t CountNodes() const { return internal::kSharedNodes; }
  // The prefix of such a port's subnet, where there may be several.
  virtual std::optional<uint64_t> FindPrefix(uint32_t /*port_id*/) const { return std::nullopt; }
  // Whether other nodes lie behind the emulated fabric's router.
  virtual bool has_router() const { return false; }
  // Whether an emulated port answers for its addresses. It may wait a second.
  virtual bool FindPort(uint32_t /*port_id*/) const { return true; }
  // Looks for an IPv4 station that is no node.
  virtual std::optional<Mac> FindNeighbour(uint32_t /*address*/) { return std::nullopt; }

 protected:
  std::optional<Device> device_;
};

}  // namespace wick::shim
