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

// The virtual time that the program under test is charged for its own work. Meanwhile frames go on
// arriving, so a program that is too slow overruns its queue.
struct ProgramTime {
  Time per_poll{};        // For each poll of an RxQueue that finds a frame, or a batch.
  Time per_empty_poll{};  // For each poll of any queue that finds nothing.
  // Also charges the processor time that its threads spend outside the emulator. A seed then no
  // longer repeats a run.
  bool measured = false;
};

struct HostOptions {
  std::optional<ProgramTime> program_time{};
  uint32_t first_node = 1;
  // Polls let no time pass, so one thread can run a program on each of many nodes. See Step.
  bool is_stepped = false;
};

// Software that is plugged into the Ethernet switch, and runs on the host's clock.
class OutsideStation {
 public:
  virtual ~OutsideStation() = default;

  virtual bool HasAddress(const Gid& address) const = 0;
  // It gets every frame for no adapter, in the middle of the sender's work, so it must not send
  // yet.
  virtual void OnFrame(Time now, Bytes frame) = 0;
  virtual Time NextDeadline() const = 0;
  // Called whenever the clock moves, and at its deadline. Here it may call Fabric::FromOutside.
  virtual void AdvanceTo(Time now, Fabric& fabric) = 0;
};

// Owns its fabric and adapters. Any thread may call it or its functions, under one lock. Taps,
// filters, stations and report sinks run with that lock held, so they must call neither.
class VirtualHost : public std::enable_shared_from_this<VirtualHost> {
 public:
  static std::shared_ptr<VirtualHost> Create(FabricOptions options);
  static std::shared_ptr<VirtualHost> Create(FabricOptions options, const HostOptions& host);
  ~VirtualHost();

  // Adds the next node, counting from `first_node`, and gives its number. Its card has the ports
  // that its profile says.
  uint32_t AddNode(const FunctionOptions& options = {});
  // The same, but the node's card has that many ports, and a function for each.
  absl::StatusOr<uint32_t> AddNodeWithPorts(uint32_t ports, const FunctionOptions& options = {});
  // Gives a node another card. Its functions follow those that the node has.
  absl::Status AddCard(uint32_t node, uint32_t ports, const FunctionOptions& options = {});
  // Opens a node's first function. As VFIO does, this resets the function, and so does closing it.
  // It has one owner at a time, and keeps the host alive.
  absl::StatusOr<std::unique_ptr<PciFunction>> Open(uint32_t node);
  // The same for any of its functions. They count from zero, and a card's virtual ones follow its
  // physical ones. A virtual function must have been enabled.
  absl::StatusOr<std::unique_ptr<PciFunction>> OpenFunction(uint32_t node, uint32_t function);

  // As Fabric::ChangeCable, under the lock.
  absl::Status ChangeCable(uint32_t node, uint32_t port, const CableChange& change);

  // Plays a capture into a node's Ethernet port, from the next time that a poll finds nothing or
  // RunFor or RunUntilIdle is called. Faults that have yet to strike count their time from then.
  // Unless the program is charged for its time, polls and waits let no frame in that a full queue
  // would drop. Meanwhile the node's ARP requests are answered, with kStandInMac.
  absl::Status Play(uint32_t node, std::shared_ptr<Replay> replay);
  static constexpr Mac kStandInMac = {0x02, 0, 0, 0, 0, 0x01};
  // Plugs a TAP device into the Ethernet switch. From then on, the clock is the real one.
  absl::Status AttachTap(const std::string& name);

  // It stays plugged in for as long as it exists.
  absl::Status AddStation(const std::shared_ptr<OutsideStation>& station);

  Time now() const;
  // When there is next anything to do, or kNever.
  Time NextEvent();
  void RunFor(Time duration);
  // Runs until no packet or timer is pending. False if that takes longer than `limit`.
  bool RunUntilIdle(Time limit);
  // Runs to the next event, but not past the time `end`. Gives the nodes whose adapters may have
  // done something then, or have been called since: only those need be polled.
  std::vector<uint32_t> Step(Time end);

  // Not safe while another thread uses a function of this host.
  Fabric& fabric() { return *fabric_; }
  Adapter& adapter(uint32_t node);
  Adapter& AdapterOf(uint32_t node, uint32_t function);

 private:
  class Slot;
  class Function;
  class Lock;
  struct Outside;
  class Alarm;
  class Meter;
  class Turn;
  // Who lets time pass. A test does so at any cost, and a program's poll or wait spares a replay's
  // frames.
  enum class Runner : uint8_t { kTest, kPoll, kWait };

  VirtualHost(FabricOptions options, const HostOptions& host);

  // All the private functions below need the lock.
  // Null if there is no such node.
  std::vector<std::unique_ptr<Slot>>* FindNode(uint32_t node);
  absl::Status PlugCard(uint32_t node, uint32_t ports, const FunctionOptions& options,
                        std::vector<std::unique_ptr<Slot>>& slots);
  // Stops early once `stop` is true.
  void RunUntil(Time deadline, const bool& stop, Runner runner = Runner::kTest);
  Time NextDeadline(bool with_replays = true);
  // Gives the time from which a wait counts: now, or that of the first frame of a new replay.
  Time StartPlayers();
  bool has_tap() const;
  void OnIdle();
  void RunToRealTime();
  Outside& outside();
  // On the real clock. It ends early if either descriptor is readable, or `stop` is true.
  void SleepUntil(Time deadline, std::pair<int, int> fds, const bool& stop);

  int PendingWorkFd();

  const HostOptions options_;
  std::unique_ptr<Lock> lock_;
  Time now_{};
  Time idle_step_;
  std::vector<std::vector<std::unique_ptr<Slot>>> slots_;  // By node, then by function.
  std::unique_ptr<Fabric> fabric_;
  std::unique_ptr<Outside> outside_;  // Null until something needs it.
  std::unique_ptr<Meter> meter_;      // Null unless the program's time is measured.
  std::unique_ptr<Alarm> alarm_;      // Null until a program has an event loop.
};

}  // namespace wick::emu
