#include <net/ethernet.h>

#include "absl/strings/str_format.h"
#include "host_stack.h"
#include "wick/internal/objects/qp_state.h"

namespace wick {
namespace {

absl::Status LearnFrameRules(internal::EthernetPortState& port) {
  internal::ControlChannel& channel = *port.device->channel;
  WICK_ASSIGN_OR_RETURN(const auto caps, internal::QueryCaps<fw::EthernetCaps>(
                                             channel, fw::CapabilityType::kEthernet));
  WICK_CHECK_CAPABILITY(caps, csum_cap, 1, "checksums of frames");
  // Buffers always hold a standard frame, which any neighbour may send.
  port.max_frame = std::max<uint32_t>(port.info.ethernet_mtu, ETH_DATA_LEN) +
                   internal::kEthernetHeaderBytes + internal::kVlanTagBytes;
  port.names_inline_mode = caps.wqe_inline_mode() == fw::InlineRule::kByVport;
  port.inline_mode = fw::kInlineL2;
  if (!port.names_inline_mode) return absl::OkStatus();
  WICK_ASSIGN_OR_RETURN(const auto vport, Call(channel, fw::QueryNicVportContext()));
  port.inline_mode = vport.nic_vport_context().min_wqe_inline_mode();
  return absl::OkStatus();
}

absl::Status CheckVlanAddress(internal::HostStack& stack, uint16_t vlan, const Gid& wanted) {
  WICK_RETURN_IF_ERROR(internal::CheckVlan(vlan));
  if (vlan == 0 || !internal::IsIpv4Station(wanted)) {
    return absl::InvalidArgumentError(
        "vlan_addresses takes VLANs from 1 up, and a host's IPv4 address for each");
  }
  WICK_ASSIGN_OR_RETURN(const Gid actual, stack.AddressOn(vlan));
  if (actual == wanted) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrFormat(
      "the kernel's device for VLAN %d lacks the address %s; add it with 'ip address add'", vlan,
      FormatGid(wanted)));
}

}  // namespace

absl::StatusOr<std::shared_ptr<internal::EthernetPortState>> internal::CreateEthernetPort(
    const std::shared_ptr<DeviceState>& device) {
  auto port = MakeState<EthernetPortState>(device);
  WICK_ASSIGN_OR_RETURN(port->info, device->QueryPort());
  if (!port->info.ethernet) {
    return absl::FailedPreconditionError(
        "the port is in InfiniBand mode; open emu:roce, give wick --link roce, or switch an "
        "adapter over with 'sudo mstconfig -d ADDRESS set LINK_TYPE_P1=ETH'");
  }
  const fw::GeneralCaps& caps = device->caps;
  WICK_RETURN_IF_ERROR(CheckOffered(
      caps.eth_net_offloads() && caps.nic_flow_table() && caps.cq_oi(), "raw Ethernet"));
  WICK_RETURN_IF_ERROR(LearnFrameRules(*port));
  ControlChannel& channel = *device->channel;
  WICK_ASSIGN_OR_RETURN(port->pd, CreatePd(device));
  WICK_ASSIGN_OR_RETURN(port->domain,
                        CreateNumbered(channel, fw::AsBytes(fw::AllocTransportDomain())));
  const auto tis =
      fw::CreateTis().set_ctx(fw::TisContext().set_transport_domain(port->domain.number));
  WICK_ASSIGN_OR_RETURN(port->tis, CreateNumbered(channel, fw::AsBytes(tis)));
  return port;
}

absl::StatusOr<EthernetPort> EthernetPort::Create(const Device& device,
                                                  const EthernetOptions& options) {
  const std::shared_ptr<internal::DeviceState>& owner = StateOf(device);
  const internal::Lock lock(owner->mutex);
  WICK_ASSIGN_OR_RETURN(auto state, internal::CreateEthernetPort(owner));
  WICK_ASSIGN_OR_RETURN(state->counter_set, owner->AllocateCounterSet());
  WICK_ASSIGN_OR_RETURN(auto stack, state->info.interface_index != 0
                                        ? CreateKernelStack(*state)
                                        : CreateOwnStack(state, options));
  for (const auto& [vlan, wanted] : options.vlan_addresses) {
    WICK_RETURN_IF_ERROR(CheckVlanAddress(*stack, vlan, wanted));
  }
  stack->link_returns = owner->link_returns;
  if (owner->attendant) owner->attendant->Add(stack);
  return EthernetPort(std::move(state), device, std::move(stack));
}

EthernetPort EthernetPort::Share() const { return {state_, device_, stack_}; }

const Mac& EthernetPort::mac() const { return state_->info.mac; }
const Gid& EthernetPort::ip() const { return state_->info.gid; }
uint32_t EthernetPort::max_frame_bytes() const { return state_->max_frame; }

absl::Status EthernetPort::Serve(absl::Duration wait) const { return stack_->Serve(wait); }

absl::StatusOr<int> EthernetPort::event_fd() const {
  const internal::Lock lock(state_->device->mutex);
  WICK_RETURN_IF_ERROR(stack_->StayArmed());
  return stack_->wake_fd();
}

absl::StatusOr<Gid> EthernetPort::AddressOnVlan(uint16_t vlan) const {
  WICK_RETURN_IF_ERROR(internal::CheckVlan(vlan));
  const internal::Lock lock(state_->device->mutex);
  return vlan == 0 ? ip() : stack_->AddressOn(vlan);
}

absl::StatusOr<Mac> EthernetPort::Resolve(const Gid& neighbour, absl::Duration timeout) const {
  return ResolveOnVlan(0, neighbour, timeout);
}

absl::StatusOr<Mac> EthernetPort::ResolveOnVlan(uint16_t vlan, const Gid& neighbour,
                                                absl::Duration timeout) const {
  WICK_ASSIGN_OR_RETURN(const Gid own, AddressOnVlan(vlan));
  if (!IsIpv4(neighbour) || !IsIpv4(own)) {
    return absl::InvalidArgumentError("ARP needs IPv4 addresses, the port's own included");
  }
  const uint32_t address = Ipv4Of(neighbour);
  if (internal::IsIpv4Group(neighbour)) return internal::GroupMac(address);
  if (neighbour == own) return mac();
  return stack_->Resolve({vlan, address}, timeout);
}

absl::StatusOr<Mr> EthernetPort::Register(const void* address, size_t size) const {
  return Mr::Register(Pd(state_->pd), address, size, Access{});
}

absl::StatusOr<EthernetCounters> EthernetPort::QueryCounters() const {
  internal::DeviceState& device = *state_->device;
  const internal::Lock lock(device.mutex);
  EthernetCounters counters;
  WICK_RETURN_IF_ERROR(stack_->ReadCounters(counters));
  if (const internal::NewObject& set = state_->counter_set; set.object) {
    fw::QueryQCounter::Reply queues;
    WICK_RETURN_IF_ERROR(
        set.object->Query(fw::AsBytes(fw::QueryQCounter().set_counter_set_id(set.number)),
                          fw::AsMutableBytes(queues)));
    counters.rx_out_of_buffer = queues.out_of_buffer();
  }
  if (device.caps.nic_receive_steering_discard()) {
    WICK_ASSIGN_OR_RETURN(const auto environment, Call(*device.channel, fw::QueryVnicEnv()));
    counters.rx_steer_missed_packets = environment.nic_receive_steering_discard();
  }
  return counters;
}

}  // namespace wick
