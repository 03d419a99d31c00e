#include "packet_matcher.h"

#include "wick/emu/frame.h"
#include "wick/emu/route.h"
#include "wick/emu/transport_headers.h"
#include "wick/fw/decode.h"

namespace wick::emu::internal {
namespace {

struct HeaderValue {
  std::string field;
  uint64_t value;
};

uint64_t NumberOf(Bytes bytes) {
  return fw::ValueOf({"", 0, static_cast<uint32_t>(bytes.size() * 8), nullptr}, bytes);
}

// A packet's header fields by name. Every packet has the same list, with zero for what it lacks.
std::vector<HeaderValue> ValuesOf(const Route& route, const TransportHeaders& headers) {
  std::vector<HeaderValue> values = {{"framing", static_cast<uint64_t>(route.framing)},
                                     {"lrh.dlid", route.dlid},
                                     {"lrh.slid", route.slid},
                                     {"lrh.vl", route.lane},
                                     {"service_level", route.service_level},
                                     {"ethernet.destination", NumberOf(route.dmac)},
                                     {"ethernet.source", NumberOf(route.smac)},
                                     {"ethernet.vlan", route.vlan.value_or(0)},
                                     {"ip.destination_high", NumberOf(Bytes(route.dgid).first(8))},
                                     {"ip.destination", NumberOf(Bytes(route.dgid).last(8))},
                                     {"ip.source_high", NumberOf(Bytes(route.sgid).first(8))},
                                     {"ip.source", NumberOf(Bytes(route.sgid).last(8))},
                                     {"ip.traffic_class", route.traffic_class},
                                     {"ip.hop_limit", route.hop_limit},
                                     {"ip.flow_label", route.flow_label},
                                     {"ip.id", route.ip_id},
                                     {"udp.source_port", route.udp_source_port}};
  const auto add_all = [&]<class Header>(const char* name, const Header& header) {
    for (const fw::Field& field : Header::kFields) {
      values.push_back(
          {absl::StrFormat("%s.%s", name, field.name), fw::ValueOf(field, fw::AsBytes(header))});
    }
  };
  add_all("bth", headers.bth);
  add_all("dceth", headers.dc);
  const bool has_credits = (headers.syndrome & aeth::kKindMask) == aeth::kAck;
  values.insert(values.end(), {{"dceth.key", headers.dc_key},
                               {"deth.qkey", headers.qkey},
                               {"deth.source_qpn", headers.source_qpn},
                               {"xrceth.srqn", headers.xrc_srqn},
                               {"reth.address", headers.address},
                               {"reth.rkey", headers.rkey},
                               {"reth.length", headers.length},
                               {"atomiceth.swap_add", headers.swap_add},
                               {"atomiceth.compare", headers.compare},
                               {"aeth.syndrome", has_credits ? 0U : headers.syndrome},
                               {"aeth.credits", has_credits ? headers.syndrome : 0U},
                               {"aeth.msn", headers.msn},
                               {"atomicacketh.original", headers.original},
                               {"immediate", headers.immediate}});
  return values;
}

MaybeDifference CompareBytes(const std::string& field, Bytes design, Bytes model) {
  if (design.size() != model.size())
    return WrongValue(field + ".length", design.size(), model.size());
  const size_t at = std::ranges::mismatch(design, model).in1 - design.begin();
  if (at == design.size()) return std::nullopt;
  return WrongValue(field, design[at], model[at], absl::StrFormat(", in byte %d,", at));
}

}  // namespace

struct PacketMatcher::Dissected {
  Dissected(LinkType link, Bytes bytes) : frame(bytes), parsed(link, bytes) {
    if (!is_rdma()) return;
    route = ParseRoute(parsed.packet());
    ReadTransport(parsed.packet(), headers);
  }

  bool is_rdma() const {
    return parsed.verdict() != ParsedFrame::Verdict::kNotRdma &&
           parsed.verdict() != ParsedFrame::Verdict::kMalformed;
  }
  Bytes payload() const {
    return frame.subspan(parsed.packet().header_size, parsed.packet().payload_size);
  }

  std::optional<uint32_t> AcknowledgedPsn() const {
    const bool is_ack = is_rdma() && headers.operation() == Operation::kAck &&
                        (headers.syndrome & aeth::kKindMask) == aeth::kAck;
    return is_ack ? std::optional(headers.bth.psn()) : std::nullopt;
  }

  std::string Flow() const {
    if (!is_rdma())
      return absl::StrFormat("%x", NumberOf(frame.first(std::min(frame.size(), sizeof(Mac)))));
    return absl::StrFormat("%x %x %x %x %d", route.dlid, NumberOf(Bytes(route.dgid).last(8)),
                           headers.bth.dest_qpn(), headers.source_qpn,
                           (headers.traits() & trait::kResponse) != 0);
  }

  Bytes frame;
  ParsedFrame parsed;
  Route route;
  TransportHeaders headers;
};

bool PacketMatcher::IsField(std::string_view name) {
  return name == "icrc" || name == "vcrc" ||
         std::ranges::count(ValuesOf({}, {}), name, &HeaderValue::field) != 0;
}

void PacketMatcher::Expect(const Transaction& model) {
  const Dissected packet(link_, model.bytes);
  flows_[packet.Flow()].push_back({&model, packet.AcknowledgedPsn()});
}

MaybeDifference PacketMatcher::Take(const Transaction& design) {
  const Dissected packet(link_, design.bytes);
  std::deque<Expected>* flow = &flows_[packet.Flow()];
  if (flow->empty()) {
    // The wrong field may be one of those that name the flow. Comparing with another flow's next
    // packet then shows which.
    const auto other =
        std::ranges::find_if(flows_, [](const auto& each) { return !each.second.empty(); });
    if (other == flows_.end()) return Difference{"packet", "the model sends no further packet"};
    flow = &other->second;
  } else if (packet.is_rdma() && (packet.headers.traits() & trait::kResponse) != 0) {
    // An answer acknowledges all that came before it, so ACKs may be left out, and added.
    const uint32_t psn = packet.headers.bth.psn();
    const auto distance = [&] {
      return PsnDistance(psn, flow->front().acknowledged_psn.value_or(psn));
    };
    while (flow->size() > 1 && distance() > 0) flow->pop_front();
    const Dissected next(link_, flow->front().model->bytes);
    if (packet.AcknowledgedPsn() && PsnDistance(psn, next.headers.bth.psn()) < 0)
      return CheckCrcs(packet);
  }
  const Dissected model(link_, flow->front().model->bytes);
  flow->pop_front();
  return Compare(packet, model);
}

MaybeDifference PacketMatcher::Compare(const Dissected& design, const Dissected& model) const {
  if (!design.is_rdma() || !model.is_rdma())
    return CompareBytes("frame", design.frame, model.frame);
  const auto ours = ValuesOf(model.route, model.headers),
             theirs = ValuesOf(design.route, design.headers);
  for (size_t i = 0; i < ours.size(); ++i) {
    if (theirs[i].value != ours[i].value && !ignored_.contains(ours[i].field)) {
      return WrongValue(ours[i].field, theirs[i].value, ours[i].value);
    }
  }
  if (!ignored_.contains("payload")) {
    if (MaybeDifference found = CompareBytes("payload", design.payload(), model.payload()))
      return found;
  }
  return CheckCrcs(design);
}

// The CRCs cover fields that may differ from the model's, so they are worked out for the design's
// own bytes.
MaybeDifference PacketMatcher::CheckCrcs(const Dissected& design) const {
  if (design.parsed.verdict() == ParsedFrame::Verdict::kGood) return std::nullopt;
  const std::vector<uint8_t> right = ToFrame(design.parsed.packet());
  const size_t end = design.parsed.packet().size;
  const auto check = [&](const char* field, size_t at, size_t size) -> MaybeDifference {
    const uint64_t theirs = NumberOf(design.frame.subspan(at, size));
    const uint64_t ours = NumberOf(Bytes(right).subspan(at, size));
    if (theirs == ours || ignored_.contains(field)) return std::nullopt;
    return WrongValue(field, theirs, ours);
  };
  const MaybeDifference icrc = check("icrc", end - 4, 4);
  return icrc ? icrc : check("vcrc", end, right.size() - end);
}

MaybeDifference PacketMatcher::FindMissing() const {
  for (const auto& [name, flow] : flows_) {
    if (flow.empty()) continue;
    Difference missing = Missing(*flow.front().model);
    if (const Dissected packet(link_, flow.front().model->bytes); packet.is_rdma()) {
      missing.text +=
          " with the BTH " + fw::Describe(Bth::kLayout, fw::AsBytes(packet.headers.bth));
    }
    return missing;
  }
  return std::nullopt;
}

}  // namespace wick::emu::internal
