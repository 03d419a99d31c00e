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
  EthernetPort port(state);
  WICK_ASSIGN_OR_RETURN(port.stack_, state->info.interface_index != 0
                                         ? CreateKernelStack(*state)
                                         : CreateOwnStack(state, options));
  return port;
}

const Mac& EthernetPort::mac() const { return state_->info.mac; }
const Gid& EthernetPort::ip() const { return state_->info.gid; }
uint32_t EthernetPort::max_frame_bytes() const { return state_->max_frame; }

absl::Status EthernetPort::Serve(absl::Duration wait) const { return stack_->Serve(wait); }

absl::StatusOr<Mac> EthernetPort::Resolve(const Gid& neighbour, absl::Duration timeout) const {
  if (!IsIpv4(neighbour) || !IsIpv4(ip())) {
    return absl::InvalidArgumentError("ARP needs IPv4 addresses, the port's own included");
  }
  const uint32_t address = Ipv4Of(neighbour);
  if (internal::IsIpv4Group(neighbour)) return internal::GroupMac(address);
  if (neighbour == ip()) return mac();
  return stack_->Resolve(address, timeout);
}

absl::StatusOr<Mac> internal::HostStack::Resolve(uint32_t address, absl::Duration timeout) {
  constexpr absl::Duration kBetweenQuestions = absl::Milliseconds(250);
  const absl::Time start = device->channel->Now();
  for (absl::Time now = start, ask_at = start;; now = device->channel->Now()) {
    {
      const Lock lock(device->mutex);
      if (now >= ask_at) {
        WICK_RETURN_IF_ERROR(AskFor(address));
        ask_at = now + kBetweenQuestions;
      }
      if (const std::optional<Mac> found = FindNeighbour(address)) return *found;
    }
    if (now - start >= timeout) break;
    WICK_RETURN_IF_ERROR(Serve(absl::Milliseconds(5)));
  }
  return absl::DeadlineExceededError(absl::StrFormat(
      "%s did not answer ARP within %s; for a host in another subnet, ask for the router",
      FormatGid(Ipv4Gid(address)), absl::FormatDuration(timeout)));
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
