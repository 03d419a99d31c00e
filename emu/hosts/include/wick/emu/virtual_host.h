// Hosts a fabric in the caller's process, on a virtual clock. The thread that rings a doorbell,
// polls or waits does the adapters' work, so with one thread a seed repeats a run exactly.
#pragma once

#include <memory>

#include "wick/emu/fabric.h"
#include "wick/emu/replay.h"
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

// Owns its fabric and adapters. Any thread may call it or its functions, under one lock. Taps,
// filters and report sinks run with that lock held, so they must call neither.
class VirtualHost : public std::enable_shared_from_this<VirtualHost> {
 public:
  static std::shared_ptr<VirtualHost> Create(FabricOptions options);
  ~VirtualHost();

  // Adds the next node, counting from 1, and gives its number.
  uint32_t AddNode(const FunctionOptions& options = {});
  // The same, but the node's card has that many ports, and a function for each.
  absl::StatusOr<uint32_t> AddNodeWithPorts(uint32_t ports, const FunctionOptions& options = {});
  // Opens a node's first function. As VFIO does, this resets the function, and so does closing it.
  // It has one owner at a time, and keeps the host alive.
  absl::StatusOr<std::unique_ptr<PciFunction>> Open(uint32_t node);
  // The same for any of its functions. They count from zero.
  absl::StatusOr<std::unique_ptr<PciFunction>> OpenFunction(uint32_t node, uint32_t function);

  // Plays a capture straight into a node's Ethernet port, from the next time that a poll finds
  // nothing or RunFor or RunUntilIdle is called. Such a poll lets only one frame in, so a program
  // that polls loses none. Meanwhile the node's ARP requests are answered, with kStandInMac.
  absl::Status Play(uint32_t node, std::shared_ptr<Replay> replay);
  static constexpr Mac kStandInMac = {0x02, 0, 0, 0, 0, 0x01};
  // Plugs a TAP device into the Ethernet switch. From then on, the clock is the real one.
  absl::Status AttachTap(const std::string& name);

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
  struct Outside;

  explicit VirtualHost(FabricOptions options);
  // Stops early once `stop` is true. The lock must be held.
  void RunUntil(Time deadline, const bool& stop, uint64_t most_frames = UINT64_MAX);

  // All the private functions below need the lock.
  Time NextDeadline();
  // Gives the time from which a wait counts: now, or that of the first frame of a new replay.
  Time StartPlayers();
  bool has_tap() const;
  void OnIdle();
  void RunToRealTime();
  Outside& outside();
  // On the real clock. It ends early if either descriptor is readable, or `stop` is true.
  void SleepUntil(Time deadline, std::pair<int, int> fds, const bool& stop);

  std::unique_ptr<Lock> lock_;
  Time now_{};
  Time idle_step_;
  std::vector<std::vector<std::unique_ptr<Slot>>> slots_;  // By node, then by function.
  std::unique_ptr<Fabric> fabric_;
  std::unique_ptr<Outside> outside_;  // Null until there is a replay or a TAP device.
};

}  // namespace wick::emu
