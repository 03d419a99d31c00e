#include "run/cluster.h"

#include <sys/resource.h>

#include "wick/emu/capture.h"
#include "wick/status_macros.h"

namespace wick::tool {
namespace {

absl::Status MakeRoomForDescriptors(size_t hosts) {
  constexpr size_t kOfHost = 4, kOthers = 64;
  const size_t needed = hosts * kOfHost + kOthers;
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = std::max<rlim_t>(limit.rlim_cur, needed);
  if (setrlimit(RLIMIT_NOFILE, &limit) == 0) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      absl::StrFormat("%d hosts need %d open files, and the hard limit of 'ulimit -n' is %d", hosts,
                      needed, limit.rlim_max));
}

}  // namespace

std::string LabelOf(const emu::Topology::Node& node) {
  return node.description.empty() ? node.name : node.description;
}

Cluster::Cluster(const EmulatorOptions& emulator, const SimOptions& options)
    : emulator_(emulator),
      options_(options),
      numbers_(emulator.topology->Hosts()),
      host_(emu::VirtualHost::Create({.link = emulator.link,
                                      .seed = emulator.seed,
                                      .topology = emulator.topology,
                                      .switches = options.switches},
                                     {.is_stepped = true})) {
  for (uint32_t index = 0; index < topology().nodes.size(); ++index) {
    if (topology().nodes[index].is_adapter()) indexes_.push_back(index);
  }
}

absl::StatusOr<std::unique_ptr<Cluster>> Cluster::Boot(const EmulatorOptions& emulator,
                                                       const SimOptions& options,
                                                       ProgressLine& progress) {
  std::unique_ptr<Cluster> cluster(new Cluster(emulator, options));
  const std::vector<uint32_t>& numbers = cluster->numbers_;
  emu::VirtualHost& host = *cluster->host_;
  WICK_RETURN_IF_ERROR(MakeRoomForDescriptors(numbers.size()));
  for (const SimOptions::Cut& cut : options.cuts) {
    WICK_RETURN_IF_ERROR(cluster->switches().Counters(cut.place).status());
  }
  if (options.tables) {
    WICK_ASSIGN_OR_RETURN(cluster->service_levels_,
                          cluster->switches().LoadTables(*options.tables));
  }
  if (!emulator.pcap.empty()) {
    WICK_ASSIGN_OR_RETURN(const std::shared_ptr capture,
                          emu::CaptureWriter::Create(emulator.pcap, emulator.link));
    host.fabric().AddTap([capture](emu::Time time, Bytes frame) { capture->Write(time, frame); });
  }

  // With the floor, each loss at the end of a flow would add half a second.
  emu::FunctionOptions function = {
      .adapter = {.profile = emulator.profile, .ack_timeout_floor = false}};
  if (options.switches.adaptive_routing) emu::OfferAnyOrder(function.adapter.profile);
  for (uint32_t node = 1; node <= numbers.back(); ++node) {
    WICK_RETURN_IF_ERROR(host.AddNodeWithPorts(1, function).status());
    if (!std::ranges::binary_search(numbers, node)) continue;
    WICK_ASSIGN_OR_RETURN(auto opened, host.Open(node));
    WICK_ASSIGN_OR_RETURN(Device device, Device::Open(std::move(opened)));
    WICK_RETURN_IF_ERROR(device.WaitForPort().status());
    cluster->devices_.push_back(std::move(device));
    if (progress.is_due()) {
      progress.Show(absl::StrFormat("%d of %d hosts are up", cluster->size(), numbers.size()));
    }
  }
  return cluster;
}

absl::Status Cluster::Connect(uint32_t from, Qp& sender, uint32_t to, Qp& receiver) const {
  WICK_ASSIGN_OR_RETURN(const QpAddress of_sender, sender.Address());
  WICK_ASSIGN_OR_RETURN(const QpAddress of_receiver, receiver.Address());
  const auto connect = [&](Qp& qp, uint32_t own, uint32_t other, QpAddress peer) -> absl::Status {
    WICK_ASSIGN_OR_RETURN(const auto path, switches().FindPath(numbers_[own], numbers_[other]));
    // What a fault has broken may be mended, or steered round.
    if (!path.obstacle.empty() && options_.cuts.empty() && emulator_.faults.empty()) {
      return absl::FailedPreconditionError(
          absl::StrFormat("%s cannot reach %s: %s", NameOf(own), NameOf(other), path.obstacle));
    }
    if (!peer.ethernet) peer.lid = path.lid;
    return qp.Connect(peer,
                      {.path = {.service_level = path.service_level, .global = path.needs_grh},
                       .out_of_order = options_.switches.adaptive_routing});
  };
  WICK_RETURN_IF_ERROR(connect(sender, from, to, of_receiver));
  return connect(receiver, to, from, of_sender);
}

void Cluster::StartClock() {
  start_ = host_->now();
  faults_.Attach(host_->fabric());
  for (const uint32_t node : numbers_) faults_.Attach(node, host_->adapter(node));
  faults_.Add(emulator_.faults);
}

uint64_t Cluster::packets_lost_to_faults() const {
  using enum emu::PacketFault::Action;
  uint64_t lost = 0;
  for (size_t index = 0; index < faults_.size(); ++index) {
    const auto* fault = std::get_if<emu::PacketFault>(&emulator_.faults[index].what);
    if (fault != nullptr && (fault->action == kDrop || fault->action == kCorrupt)) {
      lost += faults_.times_fired(index);
    }
  }
  return lost;
}

std::vector<uint32_t> Cluster::Step(emu::Time end) {
  std::vector<uint32_t> hosts;
  for (const uint32_t node : host_->Step(end == emu::kNever ? end : start_ + end)) {
    const auto found = std::ranges::lower_bound(numbers_, node);
    if (found != numbers_.end() && *found == node) hosts.push_back(found - numbers_.begin());
  }
  return hosts;
}

}  // namespace wick::tool
