#include "wick/internal/ethernet/gateway.h"

#include "ethernet_state.h"
#include "host_stack.h"

namespace wick::internal {
namespace {

constexpr absl::Duration kArpPatience = absl::Seconds(5);
// New paths ask again after this long, so that they find a router that has been replaced.
constexpr absl::Duration kAnswerLifetime = absl::Seconds(30);

class ArpGateway final : public Gateway {
 public:
  ArpGateway(std::shared_ptr<HostStack> stack, const Gid& address)
      : stack_(std::move(stack)), address_(address) {}

  absl::StatusOr<Mac> Resolve() override {
    ControlChannel& channel = *stack_->device->channel;
    if (channel.Now() < expiry_) return mac_;
    is_serving_ = true;
    const absl::StatusOr<Mac> found = stack_->Resolve({0, Ipv4Of(address_)}, kArpPatience);
    is_serving_ = false;
    WICK_RETURN_IF_ERROR(Serve());
    if (absl::IsDeadlineExceeded(found.status())) {
      return absl::UnavailableError("the gateway " + FormatGid(address_) +
                                    " did not answer ARP; check its address, and the link");
    }
    WICK_ASSIGN_OR_RETURN(mac_, found);
    expiry_ = channel.Now() + kAnswerLifetime;
    return mac_;
  }

  absl::Status Serve() {
    // Serving takes events, and so comes back here through the device's Progress.
    if (std::exchange(is_serving_, true)) return absl::OkStatus();
    absl::Status status = stack_->ServeAndArm();
    is_serving_ = false;
    return status;
  }

 private:
  const std::shared_ptr<HostStack> stack_;
  const Gid address_;
  Mac mac_{};
  absl::Time expiry_ = absl::InfinitePast();
  bool is_serving_ = false;
};

}  // namespace

absl::Status StartGateway(DeviceState& device) {
  const Lock lock(device.mutex);
  const Gid address = device.options.gateway.value_or(Gid{});
  // The device owns its gateway, so the gateway's objects must not own the device.
  const std::shared_ptr<DeviceState> unowned(std::shared_ptr<void>(), &device);
  WICK_ASSIGN_OR_RETURN(const auto port, CreateEthernetPort(unowned));
  if (!IsIpv4(address) || !IsIpv4(port->info.gid) || address == port->info.gid ||
      IsGroup(address)) {
    return absl::InvalidArgumentError(
        "a gateway is found by ARP, so it and the port each need an IPv4 address of their own");
  }
  WICK_ASSIGN_OR_RETURN(auto stack, CreateOwnStack(port, {}));
  auto gateway = std::make_unique<ArpGateway>(std::move(stack), address);
  device.on_progress = std::bind_front(&ArpGateway::Serve, gateway.get());
  device.gateway = std::move(gateway);
  return device.Progress();
}

}  // namespace wick::internal
