// Verbs that steer frames: by the specifications of libibverbs, or by the matchers of mlx5dv.
#include <netinet/in.h>

#include "flow_actions.h"
#include "wick/fw/decode.h"
#include "wick/internal/uverbs/devx_objects.h"
#include "wick/internal/uverbs/raw_packet.h"

namespace wick::shim {
namespace {

using internal::FlowRule;

// As in Linux, multicast rules come after all others, and the defaults after those.
constexpr uint8_t kLastFlowPriority = 15, kMulticastPriority = 16, kDefaultPriority = 17;

struct Matcher final : Object {
  using Object::Object;

  fw::FlowMatch mask;
  uint16_t priority = 0;
  uint8_t table_type = fw::kNicReceiveTable;
};

struct Flow final : Object {
  using Object::Object;

  std::vector<std::shared_ptr<Object>> parents;
  std::vector<std::unique_ptr<internal::Resource>> rules;
};

// ib_uverbs_create_flow, without the array of no size at its end.
struct FlowRequest {
  uint32_t comp_mask, qp_handle, type;
  uint16_t size, priority;
  uint8_t specs, reserved[2], port;
  uint32_t flags;
};

struct SpecHeader {
  uint32_t type;
  uint16_t size, reserved;
};

// One set of headers, outer or inner.
struct HeaderSpecs {
  fw::HeaderMatch value, mask;
};

void SetProtocol(fw::HeaderMatch& side, uint8_t protocol) {
  if (protocol == 0) return;
  Require(side.ip_protocol() == 0 || side.ip_protocol() == protocol || protocol == 0xff,
          "two specifications name different IP protocols");
  side.set_ip_protocol(protocol);
}

// Each fills in a value, or a mask.
void AddFilter(const ib_uverbs_flow_eth_filter& filter, fw::HeaderMatch& side) {
  side.set_dmac(fw::Load<Mac>(filter.dst_mac))
      .set_smac(fw::Load<Mac>(filter.src_mac))
      .set_ethertype(fw::Be16(filter.ether_type))
      .set_vlan_tci(fw::Be16(filter.vlan_tag));
}

void AddFilter(const ib_uverbs_flow_ipv4_filter& filter, fw::HeaderMatch& side) {
  Require(filter.ttl == 0 && filter.flags == 0, EOPNOTSUPP,
          "matching on the TTL or the IP flags is not offered");
  Gid source{}, destination{};
  fw::Store(&source[12], filter.src_ip);
  fw::Store(&destination[12], filter.dst_ip);
  side.set_source_ip(source).set_destination_ip(destination).set_traffic_class(filter.tos);
  SetProtocol(side, filter.proto);
}

void AddFilter(const ib_uverbs_flow_ipv6_filter& filter, fw::HeaderMatch& side) {
  Require(filter.hop_limit == 0, EOPNOTSUPP, "matching on the hop limit is not offered");
  side.set_source_ip(fw::Load<Gid>(filter.src_ip))
      .set_destination_ip(fw::Load<Gid>(filter.dst_ip))
      .set_traffic_class(filter.traffic_class)
      .set_ipv6_flow_label(fw::Be32(filter.flow_label));
  SetProtocol(side, filter.next_hdr);
}

// A value and then its mask, of which either may be of an older, shorter kind.
template <class Filter>
std::pair<Filter, Filter> ReadFilters(Bytes body) {
  const size_t half = body.size() / 2, known = std::min(half, sizeof(Filter));
  Require(body.size() % 2 == 0 && std::ranges::all_of(body.last(half - known), std::logical_not()),
          "a specification has an odd size, or masks unknown fields");
  Filter value{}, mask{};
  for (size_t i = 0; i < known; ++i) {
    fw::AsMutableBytes(mask)[i] = body[half + i];
    fw::AsMutableBytes(value)[i] = body[i] & body[half + i];
  }
  return {value, mask};
}

template <class Filter>
void AddFilters(Bytes body, HeaderSpecs& rule) {
  const auto [value, mask] = ReadFilters<Filter>(body);
  AddFilter(value, rule.value);
  AddFilter(mask, rule.mask);
}

void AddPorts(uint32_t type, Bytes body, HeaderSpecs& rule) {
  const auto add = [&](const ib_uverbs_flow_tcp_udp_filter& filter, fw::HeaderMatch& side) {
    const uint16_t from = fw::Be16(filter.src_port), to = fw::Be16(filter.dst_port);
    type == IBV_FLOW_SPEC_TCP ? side.set_tcp_sport(from).set_tcp_dport(to)
                              : side.set_udp_sport(from).set_udp_dport(to);
  };
  const auto [value, mask] = ReadFilters<ib_uverbs_flow_tcp_udp_filter>(body);
  add(value, rule.value);
  add(mask, rule.mask);
  SetProtocol(rule.value, type == IBV_FLOW_SPEC_TCP ? IPPROTO_TCP : IPPROTO_UDP);
  SetProtocol(rule.mask, 0xff);
}

// False if it is of another type.
bool AddHeaderSpec(uint32_t type, Bytes body, HeaderSpecs& rule) {
  switch (type) {
    case IBV_FLOW_SPEC_ETH:
      AddFilters<ib_uverbs_flow_eth_filter>(body, rule);
      rule.value.set_cvlan_tag(rule.mask.set_cvlan_tag(rule.mask.vlan_tci() != 0).cvlan_tag());
      return true;
    case IBV_FLOW_SPEC_IPV4:
    case IBV_FLOW_SPEC_IPV6:
      rule.mask.set_ip_version(0xf);
      rule.value.set_ip_version(type == IBV_FLOW_SPEC_IPV4 ? 4 : 6);
      type == IBV_FLOW_SPEC_IPV4 ? AddFilters<ib_uverbs_flow_ipv4_filter>(body, rule)
                                 : AddFilters<ib_uverbs_flow_ipv6_filter>(body, rule);
      return true;
    case IBV_FLOW_SPEC_TCP:
    case IBV_FLOW_SPEC_UDP: AddPorts(type, body, rule); return true;
    default: return false;
  }
}

void AddVxlan(Bytes body, FlowRule& rule) {
  const auto [value, mask] = ReadFilters<ib_uverbs_flow_tunnel_filter>(body);
  Require(fw::Be32(mask.tunnel_id) >> 24 == 0, "a VNI has 24 bits");
  rule.wide_value.set_vxlan_vni(fw::Be32(value.tunnel_id));
  rule.wide_mask.set_vxlan_vni(fw::Be32(mask.tunnel_id));
}

void AddGre(Bytes body, HeaderSpecs& outer, FlowRule& rule) {
  const auto [value, mask] = ReadFilters<ib_uverbs_flow_gre_filter>(body);
  Require(mask.c_ks_res0_ver == 0, EOPNOTSUPP, "matching on GRE's flags is not offered");
  SetProtocol(outer.value, IPPROTO_GRE);
  SetProtocol(outer.mask, 0xff);
  rule.wide_value.set_gre_protocol(fw::Be16(value.protocol)).set_gre_key(fw::Be32(value.key));
  rule.wide_mask.set_gre_protocol(fw::Be16(mask.protocol)).set_gre_key(fw::Be32(mask.key));
}

void UseAction(const Request& request, uint32_t handle, Flow& flow, FlowRule& rule) {
  const auto action = request.Find<FlowAction>(handle);
  action->AddTo(rule);
  flow.parents.push_back(action);
}

void AddOtherSpec(const Request& request, uint32_t type, Bytes body, Flow& flow, HeaderSpecs& outer,
                  FlowRule& rule) {
  switch (type) {
    case IBV_FLOW_SPEC_VXLAN_TUNNEL: return AddVxlan(body, rule);
    case IBV_FLOW_SPEC_GRE: return AddGre(body, outer, rule);
    case IBV_FLOW_SPEC_ACTION_HANDLE:
      Require(body.size() >= sizeof(uint32_t), "the specification ends before its action's handle");
      return UseAction(request, fw::Load<uint32_t>(body.data()), flow, rule);
    case IBV_FLOW_SPEC_ACTION_TAG:
      Require(
          body.size() >= sizeof(uint32_t) && fw::Load<uint32_t>(body.data()) <= fw::kLargestFlowTag,
          "a flow tag has 24 bits");
      rule.tag = fw::Load<uint32_t>(body.data());
      return;
    case IBV_FLOW_SPEC_ACTION_DROP:
      rule.tir = {};
      rule.allows = false;
      return;
    default: Refuse(EOPNOTSUPP, "flow specifications of type %#x are not offered", type);
  }
}

void AddSpecs(const Request& request, const FlowRequest& in, Flow& flow, FlowRule& rule) {
  std::vector<uint8_t> input(sizeof(in) + in.size);
  Require(request.SizeOf(UVERBS_ATTR_CORE_IN) >= input.size(), ENOSPC,
          "the input ends before its specifications do");
  request.Read(UVERBS_ATTR_CORE_IN, input);
  Bytes rest = Bytes(input).subspan(sizeof(in));
  HeaderSpecs outer, inner;
  for (int i = 0; i < in.specs; ++i) {
    Require(rest.size() >= sizeof(SpecHeader), "there are fewer specifications than counted");
    const auto header = fw::Load<SpecHeader>(rest.data());
    Require(header.size >= sizeof(header) && header.size <= rest.size(),
            "a specification cannot have %d bytes", header.size);
    const Bytes body = rest.first(header.size).subspan(sizeof(header));
    const bool is_inner = (header.type & IBV_FLOW_SPEC_INNER) != 0;
    if (!AddHeaderSpec(header.type & ~IBV_FLOW_SPEC_INNER, body, is_inner ? inner : outer)) {
      AddOtherSpec(request, header.type, body, flow, outer, rule);
    }
    rest = rest.subspan(header.size);
  }
  Require(rest.empty(), "bytes follow the last specification");
  rule.value = outer.value;
  rule.mask = outer.mask;
  rule.wide_value = fw::WithInner(rule.wide_value, inner.value);
  rule.wide_mask = fw::WithInner(rule.wide_mask, inner.mask);
}

bool IsForMulticast(const FlowRule& rule) {
  const auto wanted = std::bit_cast<fw::HeaderMatch>(fw::Masked(rule.value, rule.mask));
  return (wanted.dmac()[0] & 1) != 0 ||
         (wanted.ip_version() == 4 && wanted.destination_ip()[12] >> 4 == 0xe);
}

FlowRule::Target TirOf(const Qp& qp) {
  const RawPacketParts* raw = qp.pair->raw.get();
  Require(raw != nullptr && raw->tir, "the destination is not a raw-packet QP that receives");
  return {raw->tir.get(), raw->tirn};
}

void Install(Flow& flow, const FlowRule& rule) {
  auto installed = flow.hca.channel.Steer(rule);
  Require(!absl::IsAlreadyExists(installed.status()), EEXIST, "%s", installed.status().message());
  flow.rules.push_back(Check(std::move(installed)));
}

void CheckPriority(uint16_t priority) {
  Require(priority <= kLastFlowPriority, ENOMEM, "priority %d is above the last, %d", priority,
          kLastFlowPriority);
}

uint8_t PriorityOf(const FlowRule& rule, uint8_t wanted) {
  return IsForMulticast(rule) ? kMulticastPriority : wanted;
}

void NewFlow(Request& request, const FlowRequest& in, ib_uverbs_create_flow_resp& out) {
  const bool is_default =
      in.type == IBV_FLOW_ATTR_ALL_DEFAULT || in.type == IBV_FLOW_ATTR_MC_DEFAULT;
  Require(
      in.comp_mask == 0 && in.port == fw::kOwnPort && in.flags < IBV_FLOW_ATTR_FLAGS_EGRESS << 1,
      "its comp_mask, port or flags are unknown");
  Require(!is_default || in.flags == 0, "a default flow takes no flags");
  const auto qp = request.Find<Qp>(in.qp_handle);
  Require(qp->pair->raw || qp->pair->type == IB_UVERBS_QPT_UD,
          "a flow leads to a raw-packet or a UD QP");
  CheckPriority(in.priority);
  Require(in.flags % 2 == 0, "its lowest flag is reserved");
  RequireRawPackets(request.hca);
  const bool sends = in.flags == IBV_FLOW_ATTR_FLAGS_EGRESS;
  Require((in.flags == 0 || sends) && in.type < IBV_FLOW_ATTR_SNIFFER && qp->pair->raw, EOPNOTSUPP,
          "flows that sniff, do not trap or lead to a UD QP are not offered");
  const auto flow = std::make_shared<Flow>(request.hca);
  flow->parents = {qp};
  FlowRule rule = {.value = {}, .mask = {}, .priority = kDefaultPriority, .allows = sends};
  if (sends) {
    rule.table_type = TableTypeOf(request.hca, MLX5_IB_UAPI_FLOW_TABLE_TYPE_NIC_TX);
  } else {
    rule.tir = TirOf(*qp);
  }
  if (in.type == IBV_FLOW_ATTR_NORMAL) {
    AddSpecs(request, in, *flow, rule);
    rule.priority = PriorityOf(rule, in.priority);
  } else {
    rule.mask.set_dmac({1});
    if (in.type == IBV_FLOW_ATTR_ALL_DEFAULT) Install(*flow, rule);
    rule.value.set_dmac({1});
  }
  Install(*flow, rule);
  out.flow_handle = request.Add(flow);
}

void FreeFlow(Request& request) {
  request.Remove<Flow>(request.Value(UVERBS_ATTR_DESTROY_FLOW_HANDLE));
}

using MatcherMask = fw::ByteArray<0x200>;

// The flag is the older way to ask for a transmit table.
uint8_t TableTypeOfMatcher(const Request& request) {
  Require(!request.Has(MLX5_IB_ATTR_FLOW_MATCHER_FT_TYPE) ||
              !request.Has(MLX5_IB_ATTR_FLOW_MATCHER_FLOW_FLAGS),
          "a matcher takes either a type of table or flags");
  const bool sends =
      request.Flags(MLX5_IB_ATTR_FLOW_MATCHER_FLOW_FLAGS, IBV_FLOW_ATTR_FLAGS_EGRESS) != 0;
  return TableTypeOf(request.hca,
                     sends ? uint64_t{MLX5_IB_UAPI_FLOW_TABLE_TYPE_NIC_TX}
                           : request.InPart<uint64_t>(MLX5_IB_ATTR_FLOW_MATCHER_FT_TYPE));
}

void NewMatcher(Request& request) {
  const auto matcher = std::make_shared<Matcher>(request.hca);
  matcher->table_type = TableTypeOfMatcher(request);
  const auto mask = request.InPart<MatcherMask>(MLX5_IB_ATTR_FLOW_MATCHER_MATCH_MASK, 1);
  Require(fw::NamesOnly(mask, fw::KnownMatchBits()), EOPNOTSUPP,
          "its mask names a field that a root table cannot match");
  matcher->mask = fw::Load<fw::FlowMatch>(mask.data());
  matcher->priority = request.In<uint16_t>(MLX5_IB_ATTR_FLOW_MATCHER_FLOW_TYPE);
  request.SetValue(MLX5_IB_ATTR_FLOW_MATCHER_CREATE_HANDLE, request.Add(matcher));
}

void FreeMatcher(Request& request) {
  request.Remove<Matcher>(request.Value(MLX5_IB_ATTR_FLOW_MATCHER_DESTROY_HANDLE));
}

FlowRule::Target UseObject(const std::shared_ptr<DevxObject>& object, uint16_t creator,
                           Flow& flow) {
  Require(object->id().creator == creator,
          "a rule forwards to a TIR or a flow table, and counts with a flow counter");
  flow.parents.push_back(object);
  return {object->on_adapter(), object->id().number};
}

void ChooseFate(const Request& request, Flow& flow, FlowRule& rule) {
  constexpr uint64_t kDrop = MLX5_IB_ATTR_CREATE_FLOW_FLAGS_DROP;
  constexpr uint64_t kDefault = MLX5_IB_ATTR_CREATE_FLOW_FLAGS_DEFAULT_MISS;
  const uint64_t flags = request.Flags(MLX5_IB_ATTR_CREATE_FLOW_FLAGS, kDrop | kDefault);
  const bool has_qp = request.Has(MLX5_IB_ATTR_CREATE_FLOW_DEST_QP);
  const bool has_object = request.Has(MLX5_IB_ATTR_CREATE_FLOW_DEST_DEVX);
  const int fates = std::popcount(flags) + int{has_qp} + int{has_object};
  const bool sends = rule.table_type == fw::kNicTransmitTable;
  Require(fates == 1 || (fates == 0 && sends), "a rule must either have a destination or drop");
  if (has_qp) {
    const auto qp = request.ObjectIn<Qp>(MLX5_IB_ATTR_CREATE_FLOW_DEST_QP);
    flow.parents.push_back(qp);
    rule.tir = TirOf(*qp);
  } else if (has_object) {
    const auto object = request.ObjectIn<DevxObject>(MLX5_IB_ATTR_CREATE_FLOW_DEST_DEVX);
    if (object->id().creator == fw::CreateFlowTable::kOpcode) {
      rule.table = UseObject(object, fw::CreateFlowTable::kOpcode, flow);
    } else {
      rule.tir = UseObject(object, fw::CreateTir::kOpcode, flow);
    }
  } else {
    // No kernel's stack stands behind the rules here, so a received frame that is passed on to it
    // is dropped.
    rule.allows = sends && flags != kDrop;
  }
  Require(!sends || rule.tir.object == nullptr, "a transmit rule cannot lead to a queue");
}

void UseActions(const Request& request, Flow& flow, FlowRule& rule) {
  constexpr uint16_t kActions = MLX5_IB_ATTR_CREATE_FLOW_ARR_FLOW_ACTIONS;
  Require(request.SizeOf(kActions) % sizeof(uint32_t) == 0, "each action's handle has 4 bytes");
  std::vector<uint32_t> handles(request.SizeOf(kActions) / sizeof(uint32_t));
  request.Read(kActions, {reinterpret_cast<uint8_t*>(handles.data()), request.SizeOf(kActions)});
  for (const uint32_t handle : handles) UseAction(request, handle, flow, rule);
}

void NewMatchedFlow(Request& request) {
  const auto matcher = request.ObjectIn<Matcher>(MLX5_IB_ATTR_CREATE_FLOW_MATCHER);
  const auto flow = std::make_shared<Flow>(request.hca);
  flow->parents = {matcher};
  const auto value = request.InPart<fw::FlowMatch>(MLX5_IB_ATTR_CREATE_FLOW_MATCH_VALUE, 1);
  FlowRule rule = {.value = fw::OuterOf(value),
                   .mask = fw::OuterOf(matcher->mask),
                   .tag = request.InOr<uint32_t>(MLX5_IB_ATTR_CREATE_FLOW_TAG, 0),
                   .wide_value = value,
                   .wide_mask = matcher->mask,
                   .table_type = matcher->table_type};
  CheckPriority(matcher->priority);
  rule.priority = PriorityOf(rule, matcher->priority);
  ChooseFate(request, *flow, rule);
  UseActions(request, *flow, rule);
  if (request.Has(MLX5_IB_ATTR_CREATE_FLOW_ARR_COUNTERS_DEVX)) {
    const auto handle = request.In<uint32_t>(MLX5_IB_ATTR_CREATE_FLOW_ARR_COUNTERS_DEVX);
    rule.counter =
        UseObject(request.Find<DevxObject>(handle), fw::AllocFlowCounter::kOpcode, *flow);
  }
  Require(rule.tag <= fw::kLargestFlowTag, "a flow tag has 24 bits");
  Install(*flow, rule);
  request.SetValue(MLX5_IB_ATTR_CREATE_FLOW_HANDLE, request.Add(flow));
}

void FreeMatchedFlow(Request& request) {
  request.Remove<Flow>(request.Value(MLX5_IB_ATTR_DESTROY_FLOW_HANDLE));
}

constexpr Method kFlowMethods[] = {
    {UVERBS_OBJECT_FLOW, UVERBS_METHOD_FLOW_DESTROY, {.core = 1}, FreeFlow, Needs::kContext},
    {UVERBS_OBJECT_FLOW, MLX5_IB_METHOD_CREATE_FLOW, {.driver = 10}, NewMatchedFlow},
    {UVERBS_OBJECT_FLOW,
     MLX5_IB_METHOD_DESTROY_FLOW,
     {.driver = 1},
     FreeMatchedFlow,
     Needs::kContext},
    {MLX5_IB_OBJECT_FLOW_MATCHER, MLX5_IB_METHOD_FLOW_MATCHER_CREATE, {.driver = 6}, NewMatcher},
    {MLX5_IB_OBJECT_FLOW_MATCHER,
     MLX5_IB_METHOD_FLOW_MATCHER_DESTROY,
     {.driver = 1},
     FreeMatcher,
     Needs::kContext},
    {UVERBS_OBJECT_FLOW_ACTION,
     MLX5_IB_METHOD_FLOW_ACTION_CREATE_MODIFY_HEADER,
     {.driver = 3},
     NewRewriteAction},
    {UVERBS_OBJECT_FLOW_ACTION,
     MLX5_IB_METHOD_FLOW_ACTION_CREATE_PACKET_REFORMAT,
     {.driver = 4},
     NewReformatAction},
    {UVERBS_OBJECT_FLOW_ACTION,
     UVERBS_METHOD_FLOW_ACTION_DESTROY,
     {.core = 1},
     FreeFlowAction,
     Needs::kContext},
};

constexpr Command kFlowCommands[] = {
    Handle<NewFlow>(IB_USER_VERBS_EX_CMD_CREATE_FLOW | IB_USER_VERBS_CMD_FLAG_EXTENDED),
};

}  // namespace

Verbs FlowVerbs() { return {kFlowMethods, kFlowCommands}; }

}  // namespace wick::shim
