#include "absl/strings/str_format.h"
#include "host_stack.h"
#include "wick/internal/objects/qp_state.h"

namespace wick {
namespace {

absl::Status CreatePortObjects(internal::EthernetPortState& port) {
  using internal::NumberedObject;
  internal::ControlChannel& channel = *port.device->channel;
  WICK_ASSIGN_OR_RETURN(
      port.caps, internal::QueryCaps<fw::EthernetCaps>(channel, fw::CapabilityType::kEthernet));
  WICK_ASSIGN_OR_RETURN(const auto vport, Call(channel, fw::QueryNicVportContext()));
  port.max_frame = std::max<uint32_t>(vport.nic_vport_context().mtu(), 1522) - internal::kFcsBytes;
  WICK_ASSIGN_OR_RETURN(port.pd, CreatePd(port.device));
  WICK_ASSIGN_OR_RETURN(port.counter_set,
                        NumberedObject::Create(channel, fw::AsBytes(fw::AllocQCounter())));
  WICK_ASSIGN_OR_RETURN(port.domain,
                        NumberedObject::Create(channel, fw::AsBytes(fw::AllocTransportDomain())));
  const auto tis =
      fw::CreateTis().set_ctx(fw::TisContext().set_transport_domain(port.domain.number));
  WICK_ASSIGN_OR_RETURN(port.tis, NumberedObject::Create(channel, fw::AsBytes(tis)));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<EthernetPort> EthernetPort::Create(const Device& device,
                                                  const EthernetOptions& options) {
  const std::shared_ptr<internal::DeviceState>& owner = StateOf(device);
  const internal::Lock lock(owner->mutex);
  EthernetPort port(internal::MakeState<internal::EthernetPortState>(owner));
  internal::EthernetPortState& state = *port.state_;
  WICK_ASSIGN_OR_RETURN(state.info, owner->channel->QueryPort());
  if (!state.info.ethernet) {
    return absl::FailedPreconditionError(
        "the port is in InfiniBand mode; open emu:roce, give wick --link roce, or switch an "
        "adapter over with 'sudo mstconfig -d ADDRESS set LINK_TYPE_P1=ETH'");
  }
  const fw::GeneralCaps& caps = owner->caps;
  WICK_RETURN_IF_ERROR(internal::CheckOffered(
      caps.eth_net_offloads() && caps.nic_flow_table() && caps.cq_oi(), "raw Ethernet"));
  WICK_RETURN_IF_ERROR(CreatePortObjects(state));
  WICK_ASSIGN_OR_RETURN(port.stack_, state.info.interface_index != 0
                                         ? CreateKernelStack(state)
                                         : CreateOwnStack(port.state_, options));
  return port;
}

const Mac& EthernetPort::mac() const { return state_->info.mac; }
const Gid& EthernetPort::ip() const { return state_->info.gid; }
uint32_t EthernetPort::max_frame_bytes() const { return state_->max_frame; }

absl::Status EthernetPort::Serve(absl::Duration wait) const { return stack_->Serve(wait); }

absl::StatusOr<Mac> EthernetPort::Resolve(const Gid& neighbour, absl::Duration timeout) const {
  constexpr absl::Duration kBetweenQuestions = absl::Milliseconds(250);
  if (!IsIpv4(neighbour) || !IsIpv4(ip())) {
    return absl::InvalidArgumentError("ARP needs IPv4 addresses, the port's own included");
  }
  const uint32_t address = Ipv4Of(neighbour);
  if (internal::IsIpv4Group(neighbour)) return internal::GroupMac(address);
  if (neighbour == ip()) return mac();
  internal::DeviceState& device = *state_->device;
  const absl::Time start = device.channel->Now();
  for (absl::Time now = start, ask_at = start;; now = device.channel->Now()) {
    {
      const internal::Lock lock(device.mutex);
      if (now >= ask_at) {
        WICK_RETURN_IF_ERROR(stack_->AskFor(address));
        ask_at = now + kBetweenQuestions;
      }
      if (const std::optional<Mac> found = stack_->FindNeighbour(address)) return *found;
    }
    if (now - start >= timeout) break;
    WICK_RETURN_IF_ERROR(Serve(absl::Milliseconds(5)));
  }
  return absl::DeadlineExceededError(absl::StrFormat(
      "%s did not answer ARP within %s; for a host in another subnet, ask for the router",
      FormatGid(neighbour), absl::FormatDuration(timeout)));
}

absl::StatusOr<EthernetCounters> EthernetPort::QueryCounters() const {
  internal::DeviceState& device = *state_->device;
  const internal::Lock lock(device.mutex);
  EthernetCounters counters;
  WICK_RETURN_IF_ERROR(stack_->ReadCounters(counters));
  fw::QueryQCounter::Reply queues;
  WICK_RETURN_IF_ERROR(state_->counter_set.object->Query(
      fw::AsBytes(fw::QueryQCounter().set_counter_set_id(state_->counter_set.number)),
      fw::AsMutableBytes(queues)));
  counters.rx_out_of_buffer = queues.out_of_buffer();
  if (device.caps.nic_receive_steering_discard()) {
    WICK_ASSIGN_OR_RETURN(const auto environment, Call(*device.channel, fw::QueryVnicEnv()));
    counters.rx_steer_missed_packets = environment.nic_receive_steering_discard();
  }
  return counters;
}

}  // namespace wick
