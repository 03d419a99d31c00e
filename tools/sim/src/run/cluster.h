// The hosts of a topology, each with the real driver on an emulated adapter.
#pragma once

#include "run/progress.h"
#include "wick/internal/sim/sim.h"

namespace wick::tool {

// A node's description, or else its name.
std::string LabelOf(const emu::Topology::Node& node);

// Its hosts count from zero, in the topology's order.
class Cluster {
 public:
  static absl::StatusOr<std::unique_ptr<Cluster>> Boot(const EmulatorOptions& emulator,
                                                       const SimOptions& options,
                                                       ProgressLine& progress);

  uint32_t size() const { return devices_.size(); }
  const Device& device(uint32_t host) const { return devices_[host]; }
  emu::Adapter& adapter(uint32_t host) const { return host_->adapter(numbers_[host]); }
  emu::Switches& switches() const { return *host_->fabric().switches(); }
  const emu::Topology& topology() const { return *emulator_.topology; }
  // The host's place in Topology::nodes.
  uint32_t IndexOf(uint32_t host) const { return indexes_[numbers_[host] - 1]; }
  std::string NameOf(uint32_t host) const { return LabelOf(topology().nodes[IndexOf(host)]); }

  // With OpenSM's tables: where the paths' service levels come from.
  const std::string& service_levels() const { return service_levels_; }
  // Connects two hosts' QPs by the path that the fabric has for them.
  absl::Status Connect(uint32_t from, Qp& sender, uint32_t to, Qp& receiver) const;

  // Sets the faults going. Time counts from here.
  void StartClock();
  emu::Time now() const { return host_->now() - start_; }
  bool is_idle() const { return host_->NextEvent() == emu::kNever; }
  // Runs to the next event, but not past `end`. Gives the hosts that may have completions.
  std::vector<uint32_t> Step(emu::Time end);

  const emu::FaultSet& faults() const { return faults_; }
  uint64_t packets_lost_to_faults() const;

 private:
  Cluster(const EmulatorOptions& emulator, const SimOptions& options);

  const EmulatorOptions& emulator_;
  const SimOptions& options_;
  const std::vector<uint32_t> numbers_;  // Each host's node, rising.
  std::vector<uint32_t> indexes_;        // By node, less one.
  std::shared_ptr<emu::VirtualHost> host_;
  emu::FaultSet faults_;
  std::vector<Device> devices_;
  emu::Time start_{};
  std::string service_levels_;
};

}  // namespace wick::tool
