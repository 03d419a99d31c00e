#include "wick/bond.h"

#include "absl/strings/str_format.h"
#include "wick/internal/card/bond_ports.h"
#include "wick/internal/objects/hardware_of.h"
#include "wick/status_macros.h"

namespace wick {
namespace {

template <class Command>
absl::StatusOr<typename Command::Reply> Ask(const Device& device, const Command& command) {
  internal::Hardware& hardware = internal::HardwareOf(device);
  const std::lock_guard guard(hardware.mutex);
  return internal::Call(*hardware.channel, command);
}

absl::StatusOr<uint64_t> CardOf(const Device& device) {
  const internal::Hardware& hardware = internal::HardwareOf(device);
  if (hardware.pci == nullptr) {
    return absl::FailedPreconditionError(
        "on DevX the kernel bonds the ports; enslave both network devices, and open mlx5_bond_0");
  }
  if (!hardware.caps.lag_master() || hardware.caps.num_lag_ports() < 2) {
    return absl::UnimplementedError(
        "a bond needs the capability lag_master, which an Ethernet card of two ports has");
  }
  WICK_ASSIGN_OR_RETURN(const auto vport, Ask(device, fw::QueryNicVportContext()));
  return vport.nic_vport_context().system_image_guid();
}

}  // namespace

struct Bond::State {
  ~State() {
    if (!exists) return;
    // A device that has failed has no bond left.
    Ask(devices[0], fw::DestroyLag()).IgnoreError();
  }

  absl::StatusOr<fw::LagContext> Choose() {
    std::array<bool, 2> has_link{};
    for (size_t i = 0; i < has_link.size(); ++i) {
      WICK_ASSIGN_OR_RETURN(const auto vport, Ask(devices[i], fw::QueryVportState()));
      has_link[i] = vport.state() != 0;
    }
    if (!has_link[active] && has_link[1 - active]) active = 1 - active;
    return internal::BondPorts(mode, has_link, active);
  }

  const std::array<Device, 2> devices;
  const BondMode mode;
  uint8_t active = 0;
  fw::LagContext ports{};
  bool exists = false;
};

absl::StatusOr<Bond> Bond::Create(const Device& first, const Device& second, BondMode mode) {
  WICK_ASSIGN_OR_RETURN(const uint64_t card, CardOf(first));
  WICK_ASSIGN_OR_RETURN(const uint64_t other, CardOf(second));
  if (card != other || first.info().node_guid == second.info().node_guid) {
    return absl::InvalidArgumentError("a bond takes the two functions of one card");
  }
  std::unique_ptr<State> state(new State{{first.Share(), second.Share()}, mode});
  WICK_ASSIGN_OR_RETURN(state->ports, state->Choose());
  if (const auto made = Ask(first, fw::CreateLag().set_ctx(state->ports)); !made.ok()) {
    return absl::Status(made.status().code(),
                        "a bond takes a card's functions in order, and only once: " +
                            std::string(made.status().message()));
  }
  state->exists = true;
  return Bond(std::move(state));
}

Bond::Bond(std::unique_ptr<State> state) : state_(std::move(state)) {}
Bond::Bond(Bond&&) noexcept = default;
Bond& Bond::operator=(Bond&&) noexcept = default;
Bond::~Bond() = default;

const Device& Bond::device() const { return state_->devices[0]; }

absl::Status Bond::Progress() {
  for (const Device& each : state_->devices) WICK_RETURN_IF_ERROR(each.Progress());
  WICK_ASSIGN_OR_RETURN(const fw::LagContext ports, state_->Choose());
  if (std::ranges::equal(ports.w, state_->ports.w)) return absl::OkStatus();
  WICK_RETURN_IF_ERROR(
      Ask(device(), fw::ModifyLag().set_field_select(fw::kSelectLagRemap).set_ctx(ports)).status());
  state_->ports = ports;
  return absl::OkStatus();
}

absl::Status Bond::SetAffinity(const Qp& qp, uint8_t port) const {
  if (port != 1 && port != 2) {
    return absl::InvalidArgumentError(absl::StrFormat("a bond has ports 1 and 2, not %d", port));
  }
  if (!internal::HardwareOf(device()).caps.rts2rts_lag_tx_port_affinity()) {
    return absl::UnimplementedError("it needs the capability rts2rts_lag_tx_port_affinity");
  }
  return Ask(device(), fw::Rts2RtsQp()
                           .set_qpn(qp.number())
                           .set_opt_param_mask(fw::optional::kPortAffinity)
                           .set_qpc(fw::QpContext().set_lag_tx_port_affinity(port)))
      .status();
}

uint8_t Bond::PortFor(uint8_t affinity) const {
  return affinity == 2 ? state_->ports.tx_remap_affinity_2() : state_->ports.tx_remap_affinity_1();
}

}  // namespace wick
