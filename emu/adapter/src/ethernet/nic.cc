#include "ethernet/nic.h"

#include "wick/emu/frame.h"
#include "wick/internet.h"

namespace wick::emu::internal {
namespace {

using wick::internal::IsGroupMac;
using wick::internal::kFcsBytes;

constexpr u16 kRoceV1Ethertype = 0x8915;

constexpr Numbering NicNumbers(u32 first) { return {first, first + (1U << kLogMaxNicObjects)}; }

void CountFrame(Nic::Counters::ByKind& totals, Bytes frame) {
  const auto to = Load<Mac>(frame.data());
  Vport::Traffic& total = totals[to == wick::internal::kBroadcastMac ? Nic::Counters::kBroadcast
                                 : IsGroupMac(to)                    ? Nic::Counters::kMulticast
                                                                     : Nic::Counters::kUnicast];
  ++total.packets;
  total.octets += frame.size();
}

}  // namespace

Nic::Nic(Engine& engine)
    : domains("transport domain", NicNumbers(0x10)),
      tises("TIS", NicNumbers(0x20)),
      send_queues("SQ", NicNumbers(kFirstRawQueue)),
      receive_queues("RQ", NicNumbers(kFirstRawQueue + (1U << kLogMaxNicObjects))),
      rqts("RQT", NicNumbers(0x30)),
      tirs("TIR", NicNumbers(0x40)),
      flow_counters("flow counter", NicNumbers(0x800)),
      tables("flow table", NicNumbers(0x50)),
      groups("flow group", NicNumbers(0x60)),
      rewrites("modify-header context", NicNumbers(0x70)),
      reformats("reformat context", NicNumbers(0x80)),
      meters("flow meter", NicNumbers(0x90)),
      samplers("sampler", NicNumbers(0xa0)),
      steering_blocks("block of steering memory", NicNumbers(0xb0)),
      engine_(engine),
      pipeline_(engine, *this) {}

bool Nic::OnDoorbell(const Uar& uar, u32 number, Bytes bytes) {
  RawSendQueue* queue = send_queues.Find(number);
  if (queue != nullptr) queue->OnDoorbell(uar, bytes);
  return queue != nullptr;
}

void Nic::OnNopCopy(const Uar& uar, fw::ControlSegment copy) {
  if (RawSendQueue* queue = send_queues.Find(copy.qpn())) queue->OnNopCopy(uar, copy);
}

WICK_INLINE bool Nic::SteerEitherWay(Bytes frame, const FrameHeaders& headers,
                                     const TransportDomain* sender, const FlowTable* end) {
  return Steer(root_.for_quick_way(), frame, headers, sender, end) ||
         (root_.needs_pipeline() && pipeline_.Receive(frame, sender, end));
}

std::vector<const RawReceiveQueue*> Nic::QueuesFor(Bytes frame) {
  return root_.needs_pipeline() ? pipeline_.QueuesFor(frame)
                                : internal::QueuesFor(root(), Dissect(frame));
}

WICK_FLAT void Nic::Receive(Bytes frame) {
  if (engine_.core.halted() || engine_.port.state() != fw::PortState::kActive) return;
  if (frame.size() < wick::internal::kShortestFrame) {
    ++counters.runts;
  } else if (frame.size() + kFcsBytes > engine_.port.ethernet_mtu) {
    ++counters.too_long;
  } else if (const FrameHeaders headers = Dissect(frame); !TakeAsRoce(frame, headers)) {
    if (!SteerEitherWay(frame, headers, nullptr)) ++counters.missed;
    CountFrame(counters.received, frame);
  }
}

bool Nic::ReceiveFromSecondPort(Bytes frame) {
  const bool sees_them = parting_table != nullptr || engine_.core.card().bond().has_one_function;
  if (!sees_them || engine_.core.halted() || frame.size() < wick::internal::kShortestFrame ||
      frame.size() + kFcsBytes > engine_.port.ethernet_mtu ||
      !SteerEitherWay(frame, Dissect(frame), nullptr, parting_table)) {
    return false;
  }
  CountFrame(counters.received, frame);
  return true;
}

// RoCE for one of the port's own addresses never meets the flow tables.
bool Nic::TakeAsRoce(Bytes frame, const FrameHeaders& headers) {
  if (headers.fields.udp_dport() != kRoceUdpPort &&
      headers.fields.ethertype() != kRoceV1Ethertype) {
    return false;
  }
  const ParsedFrame parsed(LinkType::kRoce, frame);
  if (parsed.verdict() != ParsedFrame::Verdict::kGood || IsMulticast(parsed.packet()) ||
      !engine_.vport.Accept(parsed.packet())) {
    return false;
  }
  engine_.notifications.OnPacket(parsed.packet());
  engine_.demultiplexer.Deliver(parsed.packet());
  return true;
}

WICK_APART void Nic::SendThroughTables(Bytes frame, const Tis& sender, u32 metadata) {
  frame = pipeline_.Send(frame, metadata);
  if (!frame.empty()) Send(frame, sender);
}

void Nic::Send(Bytes frame, const Tis& sender) {
  const Port& port = engine_.port;
  Vport& way_out = sender.context.strict_lag_tx_port_affinity()
                       ? engine_.vport
                       : engine_.vport.WayOut(sender.context.lag_tx_port_affinity(), sender.number);
  if (way_out.port().state() != fw::PortState::kActive) {
    ++counters.sent_while_down;
    return;
  }
  if (frame.size() + kFcsBytes > port.ethernet_mtu) {
    ++counters.too_long_to_send;
    return;
  }
  const auto to = Load<Mac>(frame.data());
  const bool stays = to == port.mac() || std::ranges::count(unicast_addresses, to) != 0;
  if (stays || IsGroupMac(to)) SteerEitherWay(frame, Dissect(frame), sender.domain.get());
  CountFrame(stays ? counters.looped : counters.sent, frame);
  const PlainFrame plain(frame);
  Link& link = way_out.link();
  stays ? link.LoopFrame(plain) : link.SendFrame(plain);
}

u8 Nic::inline_mode() const {
  switch (engine_.caps.ethernet.wqe_inline_mode()) {
    case fw::InlineRule::kL2: return fw::kInlineL2;
    case fw::InlineRule::kByVport: return engine_.core.config.options.profile.vport_inline_mode;
    default: return fw::kInlineNothing;
  }
}

void Nic::MarkReady(RawSendQueue& queue) {
  if (std::ranges::count(ready_, queue.number) == 0) ready_.push_back(queue.number);
  engine_.scheduler.NoteSideWork();
}

bool Nic::Transmit() {
  // A queue stays listed until its burst is over, since a host may cut that short.
  for (size_t i = 0; i < ready_.size();) {
    RawSendQueue* queue = send_queues.Find(ready_[i]);
    if (queue != nullptr && !engine_.core.halted() && queue->Transmit()) {
      ++i;
    } else {
      ready_.erase(ready_.begin() + static_cast<ptrdiff_t>(i));
    }
  }
  for (const u32 number : failed_) receive_queues.Find(number)->Flush();
  return !ready_.empty();
}

void Nic::WatchForFlushing(RawReceiveQueue& queue, bool watch) {
  if (!watch) {
    failed_.erase(queue.number);
    return;
  }
  failed_.insert(queue.number);
  engine_.scheduler.NoteSideWork();
}

void Nic::Sweep() {
  for (const u32 number : failed_) {
    if (receive_queues.Find(number)->HasWorkToFlush()) return engine_.scheduler.NoteSideWork();
  }
}

void Nic::RaiseFatal(fw::QueueType type, u32 number) {
  engine_.objects.events.Raise(
      fw::Eqe().set_type(fw::EventType::kQpFatal).set_queue_type(type).set_number(number));
}

void Nic::SetRoot(const FlowTable* table) {
  const bool changes = (table == nullptr) != (root() == nullptr);
  root_.Set(table);
  if (changes) engine_.vport.link().OnTakesFrames(table != nullptr);
}

u32 Nic::DestroyObjects() {
  SetRoot(nullptr);
  return ClearTables();
}

u32 Nic::ClearTables() {
  parting_table = transmit_root = nullptr;
  root_.Set(nullptr);
  vxlan_ports.clear();
  failed_.clear();
  rate_limits.clear();
  tables.ForEach([](FlowTable& table) { table.miss = {}; });
  u32 count = 0;
  const auto clear = [&](auto& table) {
    count += table.size();
    table.ForEach([&](const Object& object) { table.Remove(object.number); });
  };
  std::apply([&](auto&... each) { (clear(each), ...); },
             std::tie(groups, meters, samplers, tables, rewrites, reformats, steering_blocks,
                      flow_counters, tirs, rqts, receive_queues, send_queues, tises, domains));
  return count;
}

}  // namespace wick::emu::internal
