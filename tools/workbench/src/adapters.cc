#include "adapters.h"

#include "wick/internal/channel/control_channel.h"
#include "wick/internal/channel/vfio_setup.h"
#include "wick/internal/devices/named_functions.h"
#include "wick/internal/options/trace_settings.h"

namespace wick::tool {

absl::StatusOr<std::unique_ptr<Adapters>> Adapters::Create(const CommonOptions& options) {
  std::unique_ptr<Adapters> adapters(new Adapters(options));
  WICK_ASSIGN_OR_RETURN(adapters->trace_, StartTrace(options, options.emulator.link));
  if (!options.is_in_process()) return adapters;

  const EmulatorOptions& emulator = options.emulator;
  const auto report = std::bind_front(&Adapters::Report, adapters.get());
  adapters->host_ = emu::VirtualHost::Create({.link = emulator.link,
                                              .seed = emulator.seed,
                                              .subnet_manager = emulator.subnet_manager,
                                              .report = report,
                                              .ethernet = emulator.ethernet});
  emu::Fabric& fabric = adapters->host_->fabric();
  adapters->faults_.Add(emulator.faults);
  adapters->faults_.Attach(fabric);
  if (!emulator.pcap.empty()) {
    WICK_ASSIGN_OR_RETURN(adapters->capture_,
                          emu::CaptureWriter::Create(emulator.pcap, emulator.link));
    fabric.AddTap([capture = adapters->capture_.get()](emu::Time time, Bytes frame) {
      capture->Write(time, frame);
    });
  }
  return adapters;
}

void Adapters::Report(const emu::Report& report) {
  if (options_.check == Checking::kOff) return;
  emu::PrintReport(report);
  if (report.kind == emu::Report::Kind::kViolation && !violation_) violation_ = report.ToString();
}

emu::AdapterOptions Adapters::AdapterOptions() const {
  return {.profile = options_.emulator.profile,
          .strict = options_.emulator.strict,
          .check = options_.check >= Checking::kWarn,
          .trace = trace_,
          .extension = options_.emulator.extension};
}

absl::StatusOr<std::unique_ptr<PciFunction>> Adapters::OpenFunction(uint32_t node,
                                                                    DeviceOptions& options) {
  emu::AdapterOptions adapter = AdapterOptions();
  if (options_.seat) {
    if (options_.seat->virtual_function) adapter.profile = emu::AsVirtualFunction(adapter.profile);
    adapter.profile.ports = 1;
    return JoinFabric(*options_.seat, options_.emulator, adapter,
                      std::bind_front(&Adapters::Report, this));
  }
  if (!host_) return OpenOutside(node, options);
  if (node == 0 || node > emu::Fabric::kMaxNodes)
    return absl::InvalidArgumentError("there is no node " + std::to_string(node));
  while (nodes_ < node) nodes_ = host_->AddNode({.adapter = adapter});
  WICK_ASSIGN_OR_RETURN(auto function, host_->Open(node));
  if (opened_.insert(node).second) faults_.Attach(node, host_->adapter(node));
  return function;
}

absl::StatusOr<std::unique_ptr<PciFunction>> Adapters::OpenOutside(uint32_t node,
                                                                   DeviceOptions& options) {
  WICK_ASSIGN_OR_RETURN(const DeviceName name, DeviceName::Parse(options_.device));
  if (name.kind == DeviceName::Kind::kVfio) {
    auto function = internal::OpenVfioFunction(name.address, {}, options);
    WICK_RETURN_IF_ERROR(internal::FinishStage(options, "VFIO", function.status()));
    return function;
  }
  // A second connection would only wait for the first to end.
  opened_.insert(node);
  if (name.kind == DeviceName::Kind::kVfioUser && opened_.size() > 1) {
    return absl::FailedPreconditionError("the trace has several adapters, and " + options_.device +
                                         " is only one");
  }
  return internal::OpenNamedFunction(name, options);
}

absl::StatusOr<Device> Adapters::Open(DeviceOptions options) {
  options.roce_address = options_.roce_address;
  options.gateway = options_.gateway;
  options.mtu = options_.mtu;
  options.pkey = options_.pkey;
  if (options_.kind != DeviceName::Kind::kEmulated) options.trace = trace_;
  if (options_.kind == DeviceName::Kind::kDevx) return OpenDevice(options_.device, options);
  // The next node takes the next address.
  if (options.roce_address) options.roce_address->back() += nodes_;
  if (host_ && !options_.emulator.cards.is_plain()) return OpenOnCard(options);
  WICK_ASSIGN_OR_RETURN(auto function, OpenFunction(nodes_ + 1, options));
  function_ = function.get();
  return Device::Open(std::move(function), options);
}

absl::StatusOr<Device> Adapters::Boot(uint32_t node, uint32_t function,
                                      const DeviceOptions& options) {
  WICK_ASSIGN_OR_RETURN(auto opened, host_->OpenFunction(node, function));
  if (function == 0) faults_.Attach(node, host_->adapter(node));
  if (options.on_failed_stage) function_ = opened.get();
  return Device::Open(std::move(opened), options);
}

absl::StatusOr<Device> Adapters::OpenOnCard(const DeviceOptions& options) {
  const CardOptions& cards = options_.emulator.cards;
  emu::AdapterOptions adapter = AdapterOptions();
  const uint32_t ports = adapter.profile.ports;
  const bool is_second = !cards_.empty();
  if (is_second && !cards.bond && !cards.virtual_function && ports + cards.virtual_functions > 1) {
    return Boot(nodes_, ports + cards.virtual_functions - 1, options);
  }
  adapter.virtual_functions = is_second ? 0 : cards.virtual_functions;
  WICK_ASSIGN_OR_RETURN(nodes_, host_->AddNodeWithPorts(ports, {.adapter = adapter}));
  const bool hands_over = cards.virtual_function && !is_second;
  const DeviceOptions aside = {.mtu = options.mtu};
  OpenCard& card = cards_.emplace_back();
  WICK_ASSIGN_OR_RETURN(Device first, Boot(nodes_, 0, hands_over ? aside : options));
  card.ports.push_back(first.Share());
  if (cards.bond) {
    WICK_ASSIGN_OR_RETURN(Device second, Boot(nodes_, 1, aside));
    card.ports.push_back(std::move(second));
    for (const Device& each : card.ports) WICK_RETURN_IF_ERROR(each.WaitForPort().status());
    WICK_ASSIGN_OR_RETURN(card.bond, Bond::Create(first, card.ports[1], *cards.bond));
  }
  if (adapter.virtual_functions != 0) {
    WICK_ASSIGN_OR_RETURN(card.virtual_functions,
                          VirtualFunctions::Enable(first, adapter.virtual_functions));
  }
  if (!hands_over) return first;
  return Boot(nodes_, ports + *cards.virtual_function, options);
}

absl::Status Adapters::Finish() {
  cards_.clear();
  if (violation_) return absl::InternalError("the driver broke a rule: " + *violation_);
  if (trace_) WICK_RETURN_IF_ERROR(trace_->Flush());
  return capture_ ? capture_->Flush() : absl::OkStatus();
}

}  // namespace wick::tool
