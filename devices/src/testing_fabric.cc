#include <atomic>
#include <cerrno>
#include <cstdlib>

#include "absl/strings/str_format.h"
#include "port_attendant.h"
#include "wick/emu/capture.h"
#include "wick/internal/devices/reduction_tree.h"
#include "wick/internal/devices/traced_emulator.h"
#include "wick/internal/os/files.h"
#include "wick/testing.h"
#include "wick/trace.h"

namespace wick::testing {
namespace {

using Action = emu::PacketFault::Action;

bool HasTraits(const emu::PacketInfo& packet, uint16_t traits) {
  return packet.frame.empty() && (packet.headers.traits() & traits) == traits;
}

bool IsAcknowledgement(const emu::PacketInfo& packet, bool positive) {
  return packet.headers.operation() == emu::Operation::kAck &&
         ((packet.headers.syndrome & emu::aeth::kKindMask) == emu::aeth::kAck) == positive;
}

absl::Status CheckEthernetOptions(const FabricOptions& options) {
  const bool is_ethernet = options.link == emu::LinkType::kRoce;
  if (options.ethernet != emu::EthernetNetwork() && !is_ethernet) {
    return absl::InvalidArgumentError("a switch's MTU and a router need Ethernet");
  }
  if (options.ethernet_timing && !is_ethernet) {
    return absl::InvalidArgumentError(
        "ethernet_timing needs Ethernet; a topology times InfiniBand");
  }
  if (options.ethernet_timing && !options.topology.empty()) {
    return absl::InvalidArgumentError("ethernet_timing is for one switch; a topology has its own");
  }
  const auto links = options.ethernet_timing.value_or(emu::EthernetTiming());
  const auto program = options.program_time.value_or(emu::ProgramTime());
  if (links.bits_per_second == 0)
    return absl::InvalidArgumentError("bits_per_second must be above zero");
  if (std::min({links.cable, links.switching, program.per_poll, program.per_empty_poll}) <
      emu::Time::zero()) {
    return absl::InvalidArgumentError("neither a link nor the program can take a negative time");
  }
  return absl::OkStatus();
}

// The fabric's own path, or else a new file in $WICK_TRACE_FOLDER. Empty if there is neither.
absl::StatusOr<std::string> PathOfTrace(const FabricOptions& options) {
  const char* folder = getenv("WICK_TRACE_FOLDER");
  if (!options.trace.empty() || folder == nullptr || *folder == '\0') return options.trace;
  std::error_code error;
  fs::create_directories(folder, error);
  static std::atomic<uint32_t> fabrics;
  // An earlier process may have had the same id.
  while (!error || error == std::errc::file_exists) {
    std::string path = absl::StrFormat("%s/%s-%d-%d.trace", folder, program_invocation_short_name,
                                       getpid(), ++fabrics);
    const internal::UniqueFd file(
        open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
    if (file.valid()) return path;
    error.assign(errno, std::generic_category());
  }
  return absl::ErrnoToStatus(error.value(),
                             absl::StrFormat("cannot write to WICK_TRACE_FOLDER, %s", folder));
}

}  // namespace

bool kAnyPacket(const emu::PacketInfo&) { return true; }
bool kRequest(const emu::PacketInfo& packet) {
  return packet.frame.empty() && !HasTraits(packet, emu::trait::kResponse);
}
bool kAck(const emu::PacketInfo& packet) { return IsAcknowledgement(packet, true); }
bool kNak(const emu::PacketInfo& packet) { return IsAcknowledgement(packet, false); }
bool kReadResponse(const emu::PacketInfo& packet) {
  return HasTraits(packet, emu::trait::kResponse | emu::trait::kRead);
}
bool kAtomicResponse(const emu::PacketInfo& packet) {
  return HasTraits(packet, emu::trait::kResponse | emu::trait::kAtomic);
}

PacketFilter From(uint32_t node, PacketFilter filter) {
  return [node, filter = std::move(filter)](const emu::PacketInfo& packet) {
    return packet.source_node == node && filter(packet);
  };
}

Fabric::Fabric(const FabricOptions& options)
    : options_(options), reports_(std::make_shared<std::vector<emu::Report>>()) {
  const auto keep = [reports = reports_, print = options.print_reports](const emu::Report& report) {
    if (print) emu::PrintReport(report);
    reports->push_back(report);
  };
  emu::FabricOptions fabric = {.link = options.link,
                               .seed = options.seed,
                               .report = keep,
                               .timed = options.timed,
                               .ethernet = options.ethernet,
                               .ethernet_timing = options.ethernet_timing,
                               .switches = options.switches};
  Must(CheckEthernetOptions(options));
  if (!options.topology.empty()) {
    fabric.topology = Must(emu::Topology::Load(options.topology));
    Must(emu::CheckSwitches(*fabric.topology, options.link, options.switches));
  } else if (options.switches != emu::SwitchOptions()) {
    throw Error(absl::InvalidArgumentError("the options of switches need a topology"));
  }
  host_ = emu::VirtualHost::Create(std::move(fabric), {options.program_time});
  attendant_ = std::make_shared<internal::PortAttendant>(host_);
  faults_->Attach(host_->fabric());
  if (const std::string path = Must(PathOfTrace(options)); !path.empty()) {
    trace::Settings settings =
        internal::TracedEmulator{options.model,  Must(emu::LoadProfile(options.model)),
                                 options.link,   options.seed,
                                 options.strict, options.ethernet}
            .AsSettings();
    settings["device"] = "emu";
    trace_ = Must(trace::Writer::Create(path, settings, /*payloads=*/false));
  }
  if (options.pcap.empty()) return;
  const std::shared_ptr capture = Must(emu::CaptureWriter::Create(options.pcap, options.link));
  host_->fabric().AddTap([capture](emu::Time time, Bytes frame) { capture->Write(time, frame); });
}

emu::Switches& Fabric::switches() {
  if (emu::Switches* found = host_->fabric().switches()) return *found;
  throw Error(absl::FailedPreconditionError("the fabric has no topology"));
}

emu::FunctionOptions Fabric::default_function() const {
  emu::Profile profile = Must(emu::LoadProfile(options_.model));
  if (options_.ports != 0) profile.ports = std::min<uint32_t>(options_.ports, UINT8_MAX);
  if (options_.switches.adaptive_routing) emu::OfferAnyOrder(profile);
  return {.adapter = {.profile = std::move(profile),
                      .strict = options_.strict,
                      .fetch = options_.fetch,
                      .check = options_.check,
                      .trace = trace_,
                      .extension = options_.extension,
                      .transactions = options_.transactions,
                      .virtual_functions = options_.virtual_functions,
                      .dcqcn = options_.dcqcn,
                      .rate_control = options_.rate_control}};
}

Device& Fabric::AddDevice(const DeviceOptions& options) {
  return AddDevice(options, default_function());
}

Device& Fabric::AddDevice(const DeviceOptions& options, const emu::FunctionOptions& function) {
  emu::FunctionOptions traced = function;
  // $WICK_TRACE_FOLDER asks for every device, even one whose options a test has made from nothing.
  if (options_.trace.empty() && !traced.adapter.trace) traced.adapter.trace = trace_;
  const uint32_t node = Must(host_->AddNodeWithPorts(traced.adapter.profile.ports, traced));
  traced.adapter.virtual_functions = 0;
  for (uint32_t card = 1; card < options_.cards; ++card) {
    Must(host_->AddCard(node, traced.adapter.profile.ports, traced));
  }
  std::unique_ptr<PciFunction> opened = Must(host_->Open(node));
  faults_->Attach(node, host_->adapter(node));
  return devices_.emplace(node, Boot(std::move(opened), options, node)).first->second;
}

Device Fabric::OpenFunction(uint32_t node, uint32_t function, const DeviceOptions& options) {
  return Boot(Must(host_->OpenFunction(node, function)), options, function << 16 | node);
}

// `number` ends the device's IPv6 address.
Device Fabric::Boot(std::unique_ptr<PciFunction> function, DeviceOptions options, uint32_t number) {
  if (options_.ipv6 && !options.roce_address) {
    options.roce_address = Gid{0xfd};
    fw::Store(&(*options.roce_address)[12], fw::Be32(number));
  }
  Device device = Must(Device::Open(std::move(function), options));
  Must(device.WaitForPort());
  StateOf(device)->attendant = attendant_;
  return device;
}

void Fabric::ChangeCable(uint32_t node, uint32_t port, const emu::CableChange& change) {
  Must(host_->ChangeCable(node, port, change));
}

std::pair<Endpoint, Endpoint> Fabric::ConnectedPair(const EndpointOptions& options) {
  while (devices_.size() < 2) AddDevice();
  const auto& [first_node, first] = *devices_.begin();
  const auto& [second_node, second] = *std::next(devices_.begin());
  std::pair pair{Endpoint(first, options), Endpoint(second, options)};
  pair.first.host_ = pair.second.host_ = host_;
  pair.first.node_ = first_node;
  pair.second.node_ = second_node;
  Connect(pair.first, pair.second, options.connect);
  return pair;
}

std::vector<Reducer> Fabric::ConnectedReducers(const std::vector<uint32_t>& nodes) {
  std::vector<const Device*> members;
  for (const uint32_t node : nodes) {
    if (!devices_.contains(node)) {
      throw Error(absl::NotFoundError(absl::StrFormat("node %d has not been booted", node)));
    }
    members.push_back(&device(node));
  }
  return Must(internal::ConnectReducers(switches(), members));
}

Fabric::Fault Fabric::Inject(emu::PacketFault fault) {
  return {std::bind_front(&emu::Fabric::times_fired, &host_->fabric(),
                          host_->fabric().AddFault(std::move(fault)))};
}

Fabric::Fault Fabric::Inject(std::string_view spec) {
  const size_t first = faults_->size();
  faults_->Add(Must(emu::ParseFaults(spec)));
  return {[faults = faults_, first, end = faults_->size()] {
    uint64_t total = 0;
    for (size_t i = first; i < end; ++i) total += faults->times_fired(i);
    return total;
  }};
}

Fabric::Fault Fabric::DropNext(PacketFilter filter) {
  return Inject({.action = Action::kDrop, .filter = std::move(filter), .count = 1});
}

Fabric::Fault Fabric::DelayNext(PacketFilter filter, absl::Duration delay) {
  return Inject({.action = Action::kDelay,
                 .filter = std::move(filter),
                 .count = 1,
                 .delay = absl::ToChronoNanoseconds(delay)});
}

Fabric::Fault Fabric::DuplicateNext(PacketFilter filter) {
  return Inject({.action = Action::kDuplicate, .filter = std::move(filter), .count = 1});
}

Fabric::Fault Fabric::ReorderNext(PacketFilter filter) {
  return Inject({.action = Action::kReorder, .filter = std::move(filter), .count = 1});
}

Fabric::Fault Fabric::CorruptNext(PacketFilter filter) {
  return Inject({.action = Action::kCorrupt, .filter = std::move(filter), .count = 1});
}

std::shared_ptr<const emu::Replay> Fabric::Play(uint32_t node, const std::string& path,
                                                const emu::ReplayOptions& options) {
  std::shared_ptr<emu::Replay> replay = Must(emu::Replay::Open(path, options));
  Must(host_->Play(node, replay));
  return replay;
}

bool Fabric::RunUntilIdle(absl::Duration limit) {
  if (attendant_->has_ports()) return attendant_->Run(limit, /*until_idle=*/true);
  return host_->RunUntilIdle(absl::ToChronoNanoseconds(limit));
}

Completion Fabric::Wait(Cq& cq, absl::Duration timeout) {
  for (const absl::Duration end = elapsed() + timeout; elapsed() < end;) {
    for (const auto& [node, device] : devices_) Must(device.Progress());
    attendant_->Serve();
    if (const std::optional<Completion> completion = cq.Poll()) return *completion;
  }
  throw Error(
      absl::DeadlineExceededError("no completion came within " + absl::FormatDuration(timeout)));
}

void Fabric::RunFor(absl::Duration duration) {
  if (!attendant_->has_ports()) return host_->RunFor(absl::ToChronoNanoseconds(duration));
  attendant_->Run(duration, /*until_idle=*/false);
}

std::vector<std::string> Fabric::Violations() const {
  std::vector<std::string> violations;
  for (const emu::Report& report : *reports_) {
    if (report.kind == emu::Report::Kind::kViolation) violations.push_back(report.ToString());
  }
  return violations;
}

}  // namespace wick::testing
