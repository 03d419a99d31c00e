#include "wick/virtual_functions.h"

#include <linux/pci_regs.h>

#include "absl/strings/str_format.h"
#include "wick/internal/channel/pci_channel.h"
#include "wick/internal/objects/hardware_of.h"
#include "wick/status_macros.h"

namespace wick {
namespace {

constexpr uint16_t kLargestVlan = 4094;
constexpr uint8_t kHighestPriority = 7;

// The offset of the SR-IOV capability in config space. Zero if there is none.
uint32_t FindSriov(PciFunction& function) {
  constexpr uint32_t kMostCapabilities = (PCI_CFG_SPACE_EXP_SIZE - PCI_CFG_SPACE_SIZE) / 8;
  uint32_t at = PCI_CFG_SPACE_SIZE;
  for (uint32_t i = 0; i < kMostCapabilities && at >= PCI_CFG_SPACE_SIZE; ++i) {
    const uint32_t header = function.ReadConfig(at);
    if (PCI_EXT_CAP_ID(header) == PCI_EXT_CAP_ID_SRIOV) return at;
    at = header != ~0U ? PCI_EXT_CAP_NEXT(header) : 0;
  }
  return 0;
}

}  // namespace

class VirtualFunctions::State {
 public:
  State(const Device& physical, uint32_t sriov)
      : device_(physical.Share()), hardware(internal::HardwareOf(physical)), sriov_(sriov) {}
  State(const State&) = delete;

  ~State() {
    const std::lock_guard guard(hardware.mutex);
    absl::Status status;
    for (; enabled > 0; --enabled) {
      status.Update(internal::Run(*hardware.pci, fw::DisableHca().set_function_id(enabled)));
      status.Update(hardware.pci->ReclaimPagesOf(enabled));
    }
    Show(0);
    if (status.ok()) return;
    internal::Warn(hardware.options,
                   "cannot disable the virtual functions: " + std::string(status.message()));
  }

  // Puts `count` virtual functions on the bus. False if SR-IOV is off afterwards.
  bool Show(uint32_t count) const {
    constexpr uint32_t kOn = PCI_SRIOV_CTRL_VFE | PCI_SRIOV_CTRL_MSE;
    PciFunction& function = hardware.pci->function();
    const auto write_word = [&](uint32_t offset, uint32_t value) {
      function.WriteConfig(sriov_ + offset,
                           (function.ReadConfig(sriov_ + offset) & ~0xffffU) | value);
    };
    // The number may change only while the functions are off.
    write_word(PCI_SRIOV_CTRL, 0);
    write_word(PCI_SRIOV_NUM_VF, count);
    if (count != 0) write_word(PCI_SRIOV_CTRL, kOn);
    return (function.ReadConfig(sriov_ + PCI_SRIOV_CTRL) & kOn) == kOn;
  }

  // Sends a command that names a function by its vport.
  template <class Command>
  absl::StatusOr<typename Command::Reply> Ask(uint32_t function, Command command) const {
    if (function >= enabled) {
      return absl::InvalidArgumentError(absl::StrFormat(
          "there is no virtual function %d; they go from 0 to %d", function, enabled - 1));
    }
    const std::lock_guard guard(hardware.mutex);
    return internal::Call(*hardware.pci,
                          command.set_other_vport(true).set_vport_number(function + 1));
  }

  bool is_ethernet() const { return hardware.caps.port_type() == fw::PortType::kEthernet; }

 private:
  const Device device_;

 public:
  internal::Hardware& hardware;
  uint16_t enabled = 0;

 private:
  const uint32_t sriov_;
};

absl::StatusOr<VirtualFunctions> VirtualFunctions::Enable(const Device& physical, uint32_t count) {
  internal::Hardware& hardware = internal::HardwareOf(physical);
  if (hardware.pci == nullptr) {
    return absl::FailedPreconditionError(
        "on DevX the kernel owns the physical function; write to its sriov_numvfs");
  }
  const std::lock_guard guard(hardware.mutex);
  PciFunction& function = hardware.pci->function();
  const uint32_t sriov = FindSriov(function);
  if (sriov == 0 || !hardware.caps.vport_group_manager()) {
    return absl::UnimplementedError(
        "virtual functions need SR-IOV and the capability vport_group_manager");
  }
  const uint32_t total = function.ReadConfig(sriov + PCI_SRIOV_INITIAL_VF) >> 16;
  if (count == 0 || count > total) {
    return absl::InvalidArgumentError(
        absl::StrFormat("the device has from 1 to %d virtual functions, not %d", total, count));
  }
  if ((function.ReadConfig(sriov + PCI_SRIOV_CTRL) & PCI_SRIOV_CTRL_VFE) != 0) {
    return absl::AlreadyExistsError("the device's virtual functions are enabled already");
  }
  auto state = std::make_unique<State>(physical, sriov);
  if (!state->Show(count)) {
    return absl::PermissionDeniedError(
        "SR-IOV did not turn on; vfio-pci keeps that capability to the kernel");
  }
  while (state->enabled < count) {
    WICK_RETURN_IF_ERROR(
        internal::Run(*hardware.pci, fw::EnableHca().set_function_id(state->enabled + 1)));
    ++state->enabled;
    WICK_RETURN_IF_ERROR(hardware.Progress());
  }
  return VirtualFunctions(std::move(state));
}

VirtualFunctions::VirtualFunctions(std::unique_ptr<State> state) : state_(std::move(state)) {}
VirtualFunctions::VirtualFunctions(VirtualFunctions&&) noexcept = default;
VirtualFunctions& VirtualFunctions::operator=(VirtualFunctions&&) noexcept = default;
VirtualFunctions::~VirtualFunctions() = default;

uint32_t VirtualFunctions::count() const { return state_->enabled; }

absl::Status VirtualFunctions::Configure(uint32_t function,
                                         const VirtualFunctionSettings& change) const {
  const uint64_t guid = change.guid.value_or(0);
  if (!state_->is_ethernet()) {
    if (change.mac || change.vlan) {
      return absl::InvalidArgumentError("a MAC address and a VLAN need an Ethernet port");
    }
    const auto context =
        fw::HcaVportContext()
            .set_field_select(change.guid ? fw::kSelectNodeGuid | fw::kSelectPortGuid : 0)
            .set_node_guid(guid)
            .set_port_guid(guid);
    return state_
        ->Ask(function,
              fw::ModifyHcaVportContext().set_port_num(fw::kOwnPort).set_hca_vport_context(context))
        .status();
  }
  if (change.vlan > kLargestVlan || change.priority > kHighestPriority) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "a VLAN goes from 0 to %d, and a priority from 0 to %d", kLargestVlan, kHighestPriority));
  }
  const auto select = fw::NicVportSelect()
                          .set_permanent_address(change.mac.has_value())
                          .set_node_guid(change.guid.has_value());
  const auto context =
      fw::NicVportContext().set_permanent_address(change.mac.value_or(Mac{})).set_node_guid(guid);
  WICK_RETURN_IF_ERROR(
      state_
          ->Ask(function,
                fw::ModifyNicVportContext().set_field_select(select).set_nic_vport_context(context))
          .status());
  if (!change.vlan) return absl::OkStatus();
  const bool tags = *change.vlan != 0 || change.priority != 0;
  const auto vlan = fw::EswVportContext()
                        .set_vport_cvlan_strip(tags)
                        .set_vport_cvlan_insert(tags ? fw::kInsertIfUntagged : 0)
                        .set_cvlan_id(*change.vlan)
                        .set_cvlan_pcp(change.priority);
  return state_
      ->Ask(function, fw::ModifyEswVportContext()
                          .set_select_cvlan_strip(true)
                          .set_select_cvlan_insert(true)
                          .set_esw_vport_context(vlan))
      .status();
}

absl::StatusOr<VirtualFunctionSettings> VirtualFunctions::Query(uint32_t function) const {
  if (!state_->is_ethernet()) {
    WICK_ASSIGN_OR_RETURN(const auto reply, state_->Ask(function, fw::QueryHcaVportContext()));
    return VirtualFunctionSettings{.guid = reply.hca_vport_context().node_guid()};
  }
  WICK_ASSIGN_OR_RETURN(const auto vport, state_->Ask(function, fw::QueryNicVportContext()));
  WICK_ASSIGN_OR_RETURN(const auto port, state_->Ask(function, fw::QueryEswVportContext()));
  const fw::NicVportContext context = vport.nic_vport_context();
  const fw::EswVportContext vlan = port.esw_vport_context();
  return VirtualFunctionSettings{context.node_guid(), context.permanent_address(), vlan.cvlan_id(),
                                 vlan.cvlan_pcp()};
}

}  // namespace wick
