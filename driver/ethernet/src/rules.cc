#include <linux/if_ether.h>
#include <netinet/in.h>

#include "absl/strings/str_format.h"
#include "frame_changes.h"
#include "host_stack.h"
#include "wick/fw/decode.h"
#include "wick/fw/flow_actions.h"

namespace wick {
namespace internal {
namespace {

constexpr uint32_t kLastPriority = 7;
// Queues whose number is no power of two take turns in a table of this size.
constexpr uint32_t kUnevenTableSize = 128;
constexpr fw::ByteArray<40> kStandardHashKey = {
    0x6d, 0x5a, 0x56, 0xda, 0x25, 0x5b, 0x0e, 0xc2, 0x41, 0x67, 0x25, 0x3d, 0x43, 0xa3,
    0x8f, 0xb0, 0xd0, 0xca, 0x2b, 0xcb, 0xae, 0x7b, 0x30, 0xb4, 0x77, 0xcb, 0x2d, 0xa3,
    0x80, 0x30, 0xf2, 0x0c, 0x6a, 0x42, 0xb7, 0x3b, 0xbe, 0xac, 0x01, 0xfa};

bool HasPorts(const Match& match) {
  return match.protocol == IpProtocol::kTcp || match.protocol == IpProtocol::kUdp;
}

// The ethertype that the match's addresses imply. Zero if it has none.
absl::StatusOr<uint16_t> FamilyOf(const Match& match) {
  uint16_t family = 0;
  for (const Pattern<Gid>& ip : {match.source_ip, match.destination_ip}) {
    if (ip.mask == Gid{}) continue;
    const uint16_t own = IsIpv4(ip.value) ? ETH_P_IP : ETH_P_IPV6;
    if ((family != 0 && family != own) || ((match.ethertype.value ^ own) & match.ethertype.mask)) {
      return absl::InvalidArgumentError(
          "no frame can match: the addresses and the ethertype are of different protocols");
    }
    family = own;
  }
  return family;
}

struct HeaderPattern {
  fw::HeaderMatch value, mask;
};

absl::StatusOr<HeaderPattern> PatternOf(const Match& match) {
  WICK_RETURN_IF_ERROR(CheckRange("the VLAN id", match.vlan.value, 0, 0xfff));
  if ((match.source_port.mask | match.destination_port.mask) != 0 && !HasPorts(match)) {
    return absl::InvalidArgumentError("a match on a port needs the protocol, TCP or UDP");
  }
  WICK_ASSIGN_OR_RETURN(const uint16_t family, FamilyOf(match));
  const Pattern<uint16_t> ethertype = family != 0 ? family : match.ethertype;
  // Describes the value, or the mask.
  const auto describe = [&](bool is_mask) {
    const auto part = [&](const auto& pattern) { return is_mask ? pattern.mask : pattern.value; };
    const auto address = [&](const Pattern<Gid>& pattern) {
      Gid bytes = part(pattern);
      if (family == ETH_P_IP) std::fill(bytes.begin(), bytes.end() - 4, 0);
      return bytes;
    };
    const auto protocol = static_cast<uint8_t>(match.protocol);
    auto fields = fw::HeaderMatch()
                      .set_smac(part(match.source_mac))
                      .set_dmac(part(match.destination_mac))
                      .set_cvlan_tag(match.vlan.mask != 0)
                      .set_vlan_tci(part(match.vlan) & 0xfff)
                      .set_ethertype(part(ethertype))
                      .set_source_ip(address(match.source_ip))
                      .set_destination_ip(address(match.destination_ip))
                      .set_ip_protocol(is_mask && protocol != 0 ? 0xff : protocol);
    const uint16_t from = part(match.source_port), to = part(match.destination_port);
    return match.protocol == IpProtocol::kTcp ? fields.set_tcp_sport(from).set_tcp_dport(to)
                                              : fields.set_udp_sport(from).set_udp_dport(to);
  };
  return HeaderPattern{describe(false), describe(true)};
}

absl::Status NarrowToVxlan(const VxlanMatch& vxlan, FlowRule& rule) {
  constexpr uint32_t kLargestVni = 0xffffff;
  WICK_RETURN_IF_ERROR(CheckRange("the VNI", vxlan.vni.value, 0, kLargestVni));
  if ((rule.mask.ip_protocol() != 0 && rule.value.ip_protocol() != IPPROTO_UDP) ||
      ((rule.value.udp_dport() ^ fw::kVxlanUdpPort) & rule.mask.udp_dport()) != 0) {
    return absl::InvalidArgumentError("no frame can match: VXLAN goes to UDP port 4789");
  }
  WICK_ASSIGN_OR_RETURN(const HeaderPattern inner, PatternOf(vxlan.inner));
  rule.value.set_ip_protocol(IPPROTO_UDP).set_udp_dport(fw::kVxlanUdpPort);
  rule.mask.set_ip_protocol(0xff).set_udp_dport(0xffff);
  rule.wide_value = fw::WithInner(fw::FlowMatch().set_vxlan_vni(vxlan.vni.value), inner.value);
  rule.wide_mask = fw::WithInner(fw::FlowMatch().set_vxlan_vni(vxlan.vni.mask), inner.mask);
  return absl::OkStatus();
}

absl::StatusOr<FlowRule> Translate(const Match& match, const RuleOptions& options) {
  WICK_RETURN_IF_ERROR(CheckRange("the rule's priority", options.priority, 0, kLastPriority));
  WICK_RETURN_IF_ERROR(CheckRange("the rule's tag", options.tag, 0, fw::kLargestFlowTag));
  if (options.vlan != 0 || options.source) {
    return absl::InvalidArgumentError(
        "the options vlan and source are for Join; other rules have a Match");
  }
  if (options.changes.leave_tunnel && !options.vxlan) {
    return absl::InvalidArgumentError("leave_tunnel needs the option vxlan");
  }
  WICK_ASSIGN_OR_RETURN(const HeaderPattern outer, PatternOf(match));
  FlowRule rule = {outer.value, outer.mask, options.priority, options.tag};
  if (options.vxlan) WICK_RETURN_IF_ERROR(NarrowToVxlan(*options.vxlan, rule));
  return rule;
}

// What the rule knows of the headers that come first, once any tunnel's have gone.
fw::HeaderMatch HeadersSeen(const FlowRule& rule, const RuleOptions& options) {
  const fw::FlowMatch value = rule.whole_value();
  return options.changes.leave_tunnel ? fw::Peek<fw::HeaderMatch>(value.inner_headers())
                                      : fw::OuterOf(value);
}

absl::Status CheckTunnelsOffered(ControlChannel& channel) {
  WICK_ASSIGN_OR_RETURN(const auto caps,
                        QueryCaps<fw::FlowTableCaps>(channel, fw::CapabilityType::kFlowTables));
  WICK_CHECK_CAPABILITY(caps.receive().ft_field_support(), outer_vxlan_vni, 1, "matching VXLAN");
  return absl::OkStatus();
}

absl::Status CreateSpreadingTir(const EthernetPortState& port, const fw::HeaderMatch& seen,
                                const RuleOptions& options, RuleState& state) {
  ControlChannel& channel = *port.device->channel;
  const size_t count = state.queues.size();
  std::vector<uint32_t> numbers(std::has_single_bit(count) ? count : kUnevenTableSize);
  WICK_CHECK_CAPABILITY(port.device->caps, log_max_rqt_size, Log2(numbers.size()),
                        "spreading over these queues");
  for (size_t i = 0; i < numbers.size(); ++i) {
    numbers[i] = fw::Be32(state.queues[i % count]->work.number);
  }
  const auto table = fw::CreateRqt().set_rqt_context(
      fw::RqtContext().set_rqt_max_size(numbers.size()).set_rqt_actual_size(numbers.size()));
  const Bytes list(reinterpret_cast<const uint8_t*>(numbers.data()), numbers.size() * 4);
  WICK_ASSIGN_OR_RETURN(state.rqt, CreateNumbered(channel, WithList(table, list)));
  const bool is_udp = seen.ip_protocol() == IPPROTO_UDP;
  const uint32_t ports = is_udp || seen.ip_protocol() == IPPROTO_TCP
                             ? fw::kHashSourcePort | fw::kHashDestinationPort
                             : 0;
  const auto tir =
      fw::TirContext()
          .set_disp_type(1)
          .set_indirect_table(state.rqt.number)
          .set_self_lb_block(fw::kOwnUnicast | fw::kOwnMulticast)
          .set_transport_domain(port.domain.number)
          .set_rx_hash_fn(fw::HashFunction::kToeplitz)
          .set_rx_hash_toeplitz_key(options.hash_key.value_or(kStandardHashKey))
          .set_outer_fields(fw::HashFields()
                                .set_ipv6(seen.ethertype() == ETH_P_IPV6)
                                .set_udp(is_udp)
                                .set_selected_fields(fw::kHashSourceAddress |
                                                     fw::kHashDestinationAddress | ports));
  WICK_ASSIGN_OR_RETURN(state.tir,
                        CreateNumbered(channel, fw::AsBytes(fw::CreateTir().set_ctx(tir))));
  return absl::OkStatus();
}

// What a rule without queues does to its frames.
enum class Fate : uint8_t { kDrop, kDropSent, kPassSent };

absl::StatusOr<std::shared_ptr<RuleState>> CreateRule(const EthernetPortState& port,
                                                      const Match& match,
                                                      std::span<const RxQueue* const> queues,
                                                      const RuleOptions& options,
                                                      Fate fate = Fate::kDrop) {
  WICK_ASSIGN_OR_RETURN(FlowRule rule, Translate(match, options));
  if (fate != Fate::kDrop) {
    if (options.tag != 0) return absl::InvalidArgumentError("only a received frame can have a tag");
    rule.table_type = fw::kNicTransmitTable;
    rule.allows = fate == Fate::kPassSent;
  }
  const fw::HeaderMatch seen = HeadersSeen(rule, options);
  ControlChannel& channel = *port.device->channel;
  const Lock lock(port.device->mutex);
  auto state = MakeState<RuleState>(port.device);
  for (const RxQueue* queue : queues) {
    if (queue == nullptr || StateOf(*queue)->port.get() != &port) {
      return absl::InvalidArgumentError("a rule's queues must be of its own port");
    }
    state->queues.push_back(StateOf(*queue));
  }
  if (options.vxlan) WICK_RETURN_IF_ERROR(CheckTunnelsOffered(channel));
  if (queues.size() > 1) WICK_RETURN_IF_ERROR(CreateSpreadingTir(port, seen, options, *state));
  if (options.counted) {
    WICK_ASSIGN_OR_RETURN(state->counter,
                          CreateNumbered(channel, fw::AsBytes(fw::AllocFlowCounter())));
  }
  rule.tir = TargetOf(queues.size() == 1 ? state->queues[0]->tir : state->tir);
  rule.counter = TargetOf(state->counter);
  WICK_RETURN_IF_ERROR(AddChanges(channel, options.changes, seen, rule, state->changes));
  WICK_ASSIGN_OR_RETURN(state->installed, channel.Steer(rule));
  return state;
}

}  // namespace
}  // namespace internal

absl::StatusOr<Rule> Rule::Steer(const EthernetPort& port, const Match& match, const RxQueue& queue,
                                 const RuleOptions& options) {
  return Spread(port, match, std::array{&queue}, options);
}

absl::StatusOr<Rule> Rule::Spread(const EthernetPort& port, const Match& match,
                                  std::span<const RxQueue* const> queues,
                                  const RuleOptions& options) {
  WICK_RETURN_IF_ERROR(
      internal::CheckRange("the number of queues", queues.size(), 1, internal::kUnevenTableSize));
  WICK_ASSIGN_OR_RETURN(auto state, internal::CreateRule(*StateOf(port), match, queues, options));
  return Rule(std::move(state));
}

absl::StatusOr<Rule> Rule::Drop(const EthernetPort& port, const Match& match,
                                const RuleOptions& options) {
  WICK_ASSIGN_OR_RETURN(const internal::FlowRule rule, internal::Translate(match, options));
  const internal::Lock lock(StateOf(port)->device->mutex);
  // The exceptions come first, so that ARP is never silenced.
  std::vector<std::unique_ptr<internal::Resource>> exceptions;
  for (internal::FlowRule exception : internal::ArpAndIgmp()) {
    if (!rule.matches_all()) break;
    exception.priority = rule.priority;
    auto installed = port.stack_->Claim(exception);
    // A rule of the program's own has taken those frames.
    if (absl::IsAlreadyExists(installed.status())) continue;
    WICK_RETURN_IF_ERROR(installed.status());
    exceptions.push_back(*std::move(installed));
  }
  WICK_ASSIGN_OR_RETURN(auto state, internal::CreateRule(*StateOf(port), match, {}, options));
  state->stack = port.stack_;
  state->exceptions = std::move(exceptions);
  return Rule(std::move(state));
}

absl::StatusOr<Rule> Rule::Join(const EthernetPort& port, const UdpAddress& group,
                                const RxQueue& queue, const RuleOptions& options) {
  if (!internal::IsIpv4Group(group.ip)) {
    return absl::InvalidArgumentError(FormatGid(group.ip) + " is not an IPv4 multicast group");
  }
  if (options.source && !internal::IsIpv4Station(*options.source)) {
    return absl::InvalidArgumentError("the source " + FormatGid(*options.source) +
                                      " is not a host's IPv4 address");
  }
  WICK_RETURN_IF_ERROR(internal::CheckVlan(options.vlan));
  const Match match = {.vlan = options.vlan != 0 ? options.vlan : Pattern<uint16_t>(),
                       .source_ip = options.source ? *options.source : Pattern<Gid>(),
                       .destination_ip = group.ip,
                       .protocol = IpProtocol::kUdp,
                       .destination_port = group.port != 0 ? group.port : Pattern<uint16_t>()};
  RuleOptions steering = options;
  steering.vlan = 0;
  steering.source.reset();
  WICK_ASSIGN_OR_RETURN(Rule rule, Steer(port, match, queue, steering));
  const internal::Lock lock(rule.state_->device->mutex);
  rule.state_->stack = port.stack_;
  WICK_ASSIGN_OR_RETURN(rule.state_->membership,
                        port.stack_->Join({{options.vlan, Ipv4Of(group.ip)},
                                           Ipv4Of(options.source.value_or(Gid{}))}));
  return rule;
}

absl::StatusOr<Rule> Rule::PassSent(const EthernetPort& port, const Match& match,
                                    const RuleOptions& options) {
  WICK_ASSIGN_OR_RETURN(auto state, internal::CreateRule(*StateOf(port), match, {}, options,
                                                         internal::Fate::kPassSent));
  return Rule(std::move(state));
}

absl::StatusOr<Rule> Rule::DropSent(const EthernetPort& port, const Match& match,
                                    const RuleOptions& options) {
  WICK_ASSIGN_OR_RETURN(auto state, internal::CreateRule(*StateOf(port), match, {}, options,
                                                         internal::Fate::kDropSent));
  return Rule(std::move(state));
}

absl::StatusOr<RuleCounters> Rule::QueryCounters() const {
  const internal::NewObject& counter = state_->counter;
  if (!counter.object) return absl::FailedPreconditionError("the rule was made without `counted`");
  struct {
    fw::QueryFlowCounter::Reply header;
    fw::TrafficCounter traffic;
  } reply;
  const internal::Lock lock(state_->device->mutex);
  WICK_RETURN_IF_ERROR(
      counter.object->Query(fw::AsBytes(fw::QueryFlowCounter().set_flow_counter_id(counter.number)),
                            fw::AsMutableBytes(reply)));
  return RuleCounters{reply.traffic.packets(), reply.traffic.octets()};
}

}  // namespace wick
