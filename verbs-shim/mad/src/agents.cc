#include "wick/internal/mad/agents.h"

#include "wick/internal/os/waiting.h"

namespace wick::shim {
namespace {

constexpr uint32_t kRmppWindow = 64, kRmppRetries = 3;
constexpr size_t kLongestMadMessage = 64 << 20;
constexpr absl::Duration kAckPatience = absl::Seconds(2), kSegmentPatience = absl::Seconds(40);

bool IsSameExchange(const mad::Mad& a, const mad::Mad& b) {
  return a.transaction() == b.transaction() && a.management_class() == b.management_class();
}

}  // namespace

mad::Mad AskOwnPort(const Hca& hca, const mad::Mad& request) {
  constexpr uint16_t kIgnoreKeys = 3;
  const auto command = fw::MadIfc().set_op_mod(kIgnoreKeys).set_port(fw::kOwnPort);
  return std::bit_cast<mad::Mad>(
      hca.Call(fw::MadIfc(command).set_mad(std::bit_cast<wire::Mad>(request)))
          .response_mad_packet());
}

mad::Mad MadAgents::Message::head() const {
  mad::Mad mad;
  std::copy_n(bytes.begin(), std::min<size_t>(bytes.size(), mad::kBytes),
              fw::AsMutableBytes(mad).begin());
  return mad;
}

uint32_t MadAgents::Register(Agent agent) {
  Require(agent.qpn <= 1 && (!agent.uses_rmpp || agent.management_class == 0 ||
                             mad::MayUseRmpp(agent.management_class)),
          "an agent needs QP 0 or 1, and for RMPP a class that allows it");
  Require(
      agent.management_class == 0 || mad::IsSubnetClass(agent.management_class) == (agent.qpn == 0),
      "QP 0 is for the subnet management classes, and QP 1 for the rest");
  for (const auto& [number, other] : agents_) {
    Require(other.management_class != agent.management_class || other.oui != agent.oui ||
                other.class_version != agent.class_version ||
                (other.methods & agent.methods).none(),
            "another agent has one of these methods");
  }
  if (agent.qpn == 0 && !subnet_) {
    Require(!hca_.port.is_ethernet(), EPROTONOSUPPORT, "an Ethernet port has no subnet management");
    subnet_ = std::make_unique<ManagementQp>(hca_, 0, std::bind_front(&MadAgents::Receive, this));
  }
  // Every process of a node sees all the node's answers, and knows its own by the process number in
  // the transaction id.
  const uint32_t number = uint32_t{hca_.backend().process_number()} << wire::kProcessShift |
                          ++registrations_ % (1 << wire::kProcessShift);
  agents_[number] = std::move(agent);
  return number;
}

void MadAgents::Unregister(uint32_t agent) {
  agents_.erase(agent);
  outgoing_.remove_if([&](const Outgoing& each) { return each.agent == agent; });
  std::erase_if(incoming_, [&](const auto& each) { return each.second.agent == agent; });
}

void MadAgents::Send(uint32_t agent, Message message, absl::Duration timeout, uint32_t retries) {
  mad::Mad head = message.head();
  const uint8_t kind = head.management_class();
  const bool is_long = agents_.at(agent).uses_rmpp && mad::MayUseRmpp(kind) && head.is_rmpp();
  Require(mad::IsSubnetClass(kind) == (agents_.at(agent).qpn == 0),
          "class %#x is not for the QP of this agent", kind);
  Require(
      is_long ? message.bytes.size() >= mad::DataStart(kind) : message.bytes.size() <= mad::kBytes,
      "a datagram of this class cannot have %d bytes", message.bytes.size());
  if (!mad::IsResponse(head)) head.set_agent(agent);
  std::copy_n(fw::AsBytes(head).begin(), mad::kHeaderBytes, message.bytes.begin());
  if (kind == mad::kDirectRouted)
    Require(head.hop_count() < sizeof(mad::Data), "a directed route has at most 63 hops");
  if (is_long) {
    Outgoing& added = outgoing_.emplace_back(
        Outgoing{agent, std::move(message), timeout, std::max(retries, kRmppRetries)});
    added.segments = mad::SegmentsOf(added.message.bytes);
    SendWindow(added, 1);
  } else {
    if (timeout != absl::ZeroDuration()) {
      outgoing_.push_back({agent, message, timeout, retries, internal::MonotonicNow() + timeout});
    }
    Transmit(message, head);
  }
  // An answer that has come at once need not wait for the helper.
  if (mad::IsSubnetClass(kind) && !subnet_->Poll()) subnet_->Listen();
}

void MadAgents::Transmit(const Message& to, mad::Mad mad) {
  const bool is_directed = mad.management_class() == mad::kDirectRouted;
  if (is_directed && mad.hop_count() == 0 && to.path.dlid == mad::kPermissiveLid) {
    const bool is_for_firmware = (mad.method() == mad::kGet || mad.method() == mad::kSet) &&
                                 mad.attribute() != mad::kManagerInfo;
    if (is_for_firmware) mad = AskOwnPort(hca_, mad).set_is_returning(true);
    if (is_for_firmware || AgentFor(mad) != 0) return Receive(mad, to.path, 0);
  } else if (is_directed && mad.is_returning()) {
    mad.set_hop_pointer(mad.hop_count());
  } else if (is_directed && mad.directed_slid() == mad::kPermissiveLid) {
    mad.set_hop_pointer(1);
  }
  ManagementQp& qp = mad::IsSubnetClass(mad.management_class()) ? *subnet_ : general_;
  qp.Send(to.path, std::bit_cast<wire::Mad>(mad), to.qpn, to.qkey);
}

void MadAgents::SendWindow(Outgoing& outgoing, uint32_t last) {
  outgoing.deadline = internal::MonotonicNow() + kAckPatience;
  while (outgoing.sent < std::min(last, outgoing.segments)) {
    Transmit(outgoing.message, mad::SegmentOf(outgoing.message.bytes, ++outgoing.sent));
  }
}

// Zero if it is for none of this process's.
uint32_t MadAgents::AgentFor(const mad::Mad& mad) const {
  if (mad::IsResponse(mad)) return agents_.contains(mad.agent()) ? mad.agent() : 0;
  for (const auto& [number, agent] : agents_) {
    if (agent.management_class == mad.management_class() &&
        agent.class_version == mad.class_version() && agent.methods[mad.method()] &&
        (!mad::HasOui(agent.management_class) || agent.oui == mad.oui())) {
      return number;
    }
  }
  return 0;
}

void MadAgents::Receive(const mad::Mad& received, const Path& way_back, uint32_t source_qpn) {
  mad::Mad mad = received;
  if (mad.management_class() == mad::kDirectRouted) {
    mad.set_hop_pointer(mad.is_returning() ? 0 : mad.hop_count() + 1);
  }
  const Message message = {
      way_back, source_qpn, mad::kGeneralQkey, {fw::AsBytes(mad).begin(), fw::AsBytes(mad).end()}};
  const bool is_rmpp = mad::MayUseRmpp(mad.management_class()) && mad.is_rmpp();
  if (is_rmpp && mad.rmpp_type() != mad::kData) OnAck(mad, message);
  const uint32_t agent = AgentFor(mad);
  if (agent == 0) return;
  if (!is_rmpp || !agents_.at(agent).uses_rmpp) {
    Complete(agent, message);
  } else if (mad.rmpp_type() == mad::kData) {
    OnSegment(agent, mad, message);
  }
}

void MadAgents::OnAck(const mad::Mad& ack, const Message& from) {
  const auto outgoing = std::ranges::find_if(outgoing_, [&](const Outgoing& each) {
    return each.acknowledged < each.segments && each.message.path.dlid == from.path.dlid &&
           IsSameExchange(each.message.head(), ack);
  });
  if (outgoing == outgoing_.end() || ack.segment() > outgoing->sent) return;
  outgoing->acknowledged = std::max(outgoing->acknowledged, ack.segment());
  const bool goes_on = ack.rmpp_type() == mad::kAck;
  if (goes_on && outgoing->acknowledged < outgoing->segments) {
    SendWindow(*outgoing,
               std::min(ack.length_or_window(), outgoing->acknowledged + 2 * kRmppWindow));
  } else if (goes_on && outgoing->timeout != absl::ZeroDuration() &&
             !mad::IsResponse(outgoing->message.head())) {
    outgoing->deadline = internal::MonotonicNow() + outgoing->timeout;
  } else {
    outgoing_.erase(outgoing);
  }
}

void MadAgents::OnSegment(uint32_t agent, const mad::Mad& segment, const Message& from) {
  const std::pair key(from.path.dlid, segment.transaction());
  if (segment.segment() == 1) incoming_.try_emplace(key, Incoming{agent, from});
  const auto found = incoming_.find(key);
  if (found == incoming_.end()) return;
  Incoming& incoming = found->second;
  std::vector<uint8_t>& bytes = incoming.message.bytes;
  const bool is_next = !incoming.is_whole && segment.segment() == incoming.received + 1;
  if (segment.segment() > incoming.received + 1 || bytes.size() > kLongestMadMessage) return;
  if (is_next) {
    const uint32_t start = mad::DataStart(segment.management_class());
    const uint32_t end =
        segment.is_last() ? mad::kRmppHeaderEnd + segment.length_or_window() : mad::kBytes;
    if (++incoming.received == 1) bytes.resize(start);
    bytes.insert(bytes.end(), from.bytes.begin() + start,
                 from.bytes.begin() + std::clamp(end, start, mad::kBytes));
    incoming.is_whole = segment.is_last();
    incoming.deadline = internal::MonotonicNow() + kSegmentPatience;
    if (!incoming.is_whole && incoming.received < incoming.window) return;
    incoming.window = incoming.received + kRmppWindow;
  }
  Transmit(from, mad::Mad(segment)
                     .set_method(segment.method() ^ mad::kResponse)
                     .set_rmpp_type(mad::kAck)
                     .set_is_first(false)
                     .set_is_last(false)
                     .set_segment(incoming.received)
                     .set_length_or_window(incoming.window));
  // The transfer's record stays a while after its bytes have gone, to answer segments that come
  // again.
  if (is_next && incoming.is_whole)
    Complete(agent, {from.path, from.qpn, from.qkey, std::move(bytes)});
}

void MadAgents::Complete(uint32_t agent, const Message& message) {
  if (const mad::Mad head = message.head(); mad::IsResponse(head)) {
    const auto request = std::ranges::find_if(outgoing_, [&](const Outgoing& each) {
      return each.agent == agent && IsSameExchange(each.message.head(), head);
    });
    // An agent that does its own RMPP gets many answers to one request.
    const bool is_segment = mad::MayUseRmpp(head.management_class()) && head.is_rmpp();
    if (request != outgoing_.end()) {
      outgoing_.erase(request);
    } else if (!is_segment || agents_.at(agent).uses_rmpp) {
      return;
    }
  }
  // A copy, since it may unregister its own agent.
  std::function(agents_.at(agent).receive)(message, 0);
}

void MadAgents::FireTimers(absl::Time now) {
  if (subnet_) {
    subnet_->Poll();
    subnet_->Listen();
  }
  std::erase_if(incoming_, [&](const auto& each) { return each.second.deadline <= now; });
  // Searches afresh each time, since each step may change the list.
  for (;;) {
    const auto due =
        std::ranges::find_if(outgoing_, [&](const auto& each) { return each.deadline <= now; });
    if (due == outgoing_.end()) return;
    if (due->retries_left-- == 0) {
      const Outgoing failed = std::move(*due);
      outgoing_.erase(due);
      std::function(agents_.at(failed.agent).receive)(failed.message, ETIMEDOUT);
    } else if (due->segments != 0) {
      if (due->acknowledged == due->segments) due->acknowledged = 0;
      const uint32_t last = due->acknowledged == 0 ? 1 : due->sent;
      due->sent = due->acknowledged;
      SendWindow(*due, last);
    } else {
      due->deadline = now + due->timeout;
      Transmit(Message(due->message), due->message.head());
    }
  }
}

}  // namespace wick::shim
