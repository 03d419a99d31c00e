// Hosts a fabric in the caller's process, on a virtual clock. The thread that rings a doorbell,
// polls or waits does the adapters' work, so with one thread a seed repeats a run exactly.
#pragma once

#include <memory>

#include "wick/emu/fabric.h"
#include "wick/pci_function.h"

namespace wick::emu {

struct FunctionOptions {
  AdapterOptions adapter{};
  bool write_combining = true;  // Whether a UAR can be mapped so.
  // Copies arrive eight bytes at a time, as through a mapping that is quietly uncached.
  bool fragments_copies = false;
  // The limits of VFIO. Zero means none.
  uint32_t max_mappings = 65535;
  uint64_t memlock_bytes = 0;
};

class VirtualHost : public std::enable_shared_from_this<VirtualHost> {
 public:
  static std::shared_ptr<VirtualHost> Create(FabricOptions options);
  ~VirtualHost();

  // Adds the next node, counting from 1, and gives its number.
  uint32_t AddNode(const FunctionOptions& options = {});
  // As VFIO does, this resets the function, and so does closing it. It has one owner at a time,
  // and keeps the host alive.
  absl::StatusOr<std::unique_ptr<PciFunction>> Open(uint32_t node);

  Time now() const;
  void RunFor(Time duration);
  // Runs until no packet or timer is pending. False if that takes longer than `limit`.
  bool RunUntilIdle(Time limit);

  // Not safe while another thread uses a function of this host.
  Fabric& fabric() { return *fabric_; }
  Adapter& adapter(uint32_t node);

 private:
  class Slot;
  class Function;
  class Lock;

  explicit VirtualHost(FabricOptions options);
  // Stops early once `stop` is true. The lock must be held.
  void RunUntil(Time deadline, const bool& stop);

  std::unique_ptr<Lock> lock_;
  Time now_{};
  Time idle_step_;
  std::vector<std::unique_ptr<Slot>> slots_;
  std::unique_ptr<Fabric> fabric_;
};

}  // namespace wick::emu
