#include "adapters.h"

namespace wick::tool {

absl::StatusOr<std::unique_ptr<Adapters>> Adapters::Create(const CommonOptions& options) {
  std::unique_ptr<Adapters> adapters(new Adapters(options));
  if (options.kind != DeviceName::Kind::kEmulated) return adapters;

  const EmulatorOptions& emulator = options.emulator;
  const auto report = [self = adapters.get()](const emu::Report& each) {
    emu::PrintReport(each);
    if (each.kind == emu::Report::Kind::kViolation && !self->violation_) {
      self->violation_ = each.ToString();
    }
  };
  adapters->host_ =
      emu::VirtualHost::Create({emulator.link, emulator.seed, emulator.subnet_manager, report});
  emu::Fabric& fabric = adapters->host_->fabric();
  for (const emu::PacketFault& fault : emulator.faults) fabric.AddFault(fault);
  if (!emulator.pcap.empty()) {
    WICK_ASSIGN_OR_RETURN(adapters->capture_,
                          emu::CaptureWriter::Create(emulator.pcap, emulator.link));
    fabric.AddTap([capture = adapters->capture_.get()](emu::Time time, Bytes frame) {
      capture->Write(time, frame);
    });
  }
  return adapters;
}

absl::StatusOr<Device> Adapters::Open(DeviceOptions options) {
  options.roce_address = options_.roce_address;
  if (!host_) return OpenDevice(options_.device, options);
  const uint32_t node = host_->AddNode({.adapter = {options_.emulator.profile, /*strict=*/true}});
  // The next node takes the next address.
  if (options.roce_address) options.roce_address->back() += node - 1;
  WICK_ASSIGN_OR_RETURN(auto function, host_->Open(node));
  return Device::Open(std::move(function), options);
}

absl::Status Adapters::Finish() {
  if (violation_) return absl::InternalError("the driver broke a rule: " + *violation_);
  return capture_ ? capture_->Flush() : absl::OkStatus();
}

uint64_t Adapters::faults_fired() const {
  uint64_t total = 0;
  for (size_t i = 0; i < options_.emulator.faults.size(); ++i)
    total += host_->fabric().times_fired(i);
  return total;
}

}  // namespace wick::tool
