#include "timed/links.h"

#include "wick/emu/route.h"

namespace wick::emu::internal {
namespace {

constexpr size_t kAdapterPackets = 16;
constexpr Time kInfiniBandSwitching{100}, kEthernetSwitching{300};
// What a packet takes of a link beyond its size: the VCRC, or the FCS, preamble and gap.
constexpr u32 kInfiniBandOverhead = 2, kEthernetOverhead = 24;
// From this priority up, as CNPs have it, Ethernet frames go before all others.
constexpr u8 kUrgentPriority = 6;

}  // namespace

Links::Links(const Subnet& subnet, const Switches::Setup& setup, Nodes& nodes)
    : subnet_(subnet),
      options_(setup.options),
      is_ethernet_(setup.link == LinkType::kRoce),
      nodes_(nodes),
      marker_(subnet, options_, setup.seed),
      outputs_(subnet.ports.size()),
      buffered_(subnet.nodes.size()) {}

Links::Output& Links::OutputAt(u32 port) {
  if (!outputs_[port]) outputs_[port] = std::make_unique<Output>();
  return *outputs_[port];
}

bool Links::Queue(Channel channel, Flights& one) {
  Output& output = OutputAt(channel.port);
  Lane& lane = output.lanes[channel.lane];
  if (lane.queue.empty()) lane.moved_at = now();
  lane.queued_bytes += one.front().cargo.octets;
  output.queued_bytes += one.front().cargo.octets;
  output.occupied |= 1 << channel.lane;
  lane.queue.splice(lane.queue.end(), one);
  Transmit(channel.port);
  output.most_queued_bytes = std::max(output.most_queued_bytes, output.queued_bytes);
  if (lane.queue.size() < kAdapterPackets || subnet_.PortIdOf(channel.port) == 0) return true;
  lane.holds_senders = true;
  return false;
}

u64 Links::Backlog(u32 port) const {
  return outputs_[port] ? outputs_[port]->queued_bytes + outputs_[port]->sending_bytes : 0;
}

bool Links::HasCredits(Channel channel, u32 bytes) const {
  if (!outputs_[channel.port]) return true;
  const Lane& lane = outputs_[channel.port]->lanes[channel.lane];
  return lane.far_bytes + lane.queued_bytes + bytes <= kLaneBufferBytes;
}

void Links::AdvanceTo(Time now) {
  for (;;) {
    if (const std::optional<Event> event = events_.TakeDue(std::min(now, watch_at_))) {
      Handle(*event);
    } else if (watch_at_ <= now) {
      Watch();
    } else {
      return;
    }
  }
}

void Links::Handle(const Event& event) {
  using enum Event::Kind;
  Output& output = OutputAt(event.channel.port);
  Lane& lane = output.lanes[event.channel.lane];
  switch (event.kind) {
    case kArrived: return Arrive(event.channel.port);
    case kSent: FreeBuffer(output.frees, std::exchange(output.sending_bytes, 0)); break;
    case kCredited: lane.far_bytes -= event.bytes; break;
    case kPaused:
    case kResumed: lane.is_paused = event.kind == kPaused; break;
  }
  Transmit(event.channel.port);
}

Flights Links::Pop(Channel channel) {
  Output& output = OutputAt(channel.port);
  Lane& lane = output.lanes[channel.lane];
  Flights one;
  one.splice(one.end(), lane.queue, lane.queue.begin());
  lane.moved_at = now();
  lane.queued_bytes -= one.front().cargo.octets;
  output.queued_bytes -= one.front().cargo.octets;
  if (lane.queue.empty()) output.occupied &= ~(1 << channel.lane);
  if (lane.queue.size() <= kAdapterPackets / 2 && std::exchange(lane.holds_senders, false)) {
    nodes_.OnRoom(channel);
  }
  return one;
}

void Links::DropStale(Channel channel) {
  Lane& lane = LaneAt(channel);
  if (subnet_.IsUp(channel.port)) {
    if (now() - lane.moved_at < kHeadLifetime) return;
    if (std::vector<Channel> seen; deadlock_.empty()) FindLoop(channel, deadlock_, seen);
  }
  while (!lane.queue.empty()) {
    Flights one = Pop(channel);
    FreeBuffer(Leave(one.front()), one.front().cargo.octets);
    ++subnet_.ports[channel.port][Tally::kDiscards];
  }
}

bool Links::MaySend(const Lane& lane) const {
  if (lane.queue.empty()) return false;
  return is_ethernet_ ? !lane.is_paused
                      : lane.far_bytes + lane.queue.front().cargo.octets <= kLaneBufferBytes;
}

std::optional<u8> Links::ChooseLane(u32 port) {
  Output& output = OutputAt(port);
  // Lanes of one rank take turns. On InfiniBand those are a lane and its twin.
  std::array<std::optional<u8>, kSubnetLanes> best;
  for (u8 left = output.occupied; left != 0; left &= left - 1) {
    const auto index = static_cast<u8>(std::countr_zero(left));
    const Lane& lane = output.lanes[index];
    std::optional<u8>& rival =
        best[is_ethernet_ ? (index >= kUrgentPriority ? 1 : 0) : index % kSubnetLanes];
    if (MaySend(lane) && (!rival || lane.moved_at < output.lanes[*rival].moved_at)) rival = index;
  }
  if (is_ethernet_) return best[1] ? best[1] : best[0];
  LaneArbiter::Offers offers{};
  for (u8 i = 0; i < kSubnetLanes; ++i) {
    if (best[i]) offers[i] = output.lanes[*best[i]].queue.front().cargo.octets;
  }
  if (offers == LaneArbiter::Offers{}) return std::nullopt;
  const std::optional<u8> chosen = output.arbiter.Choose(subnet_.ports[port], offers);
  return chosen ? best[*chosen] : std::nullopt;
}

void Links::EndWait(u32 port) {
  const std::optional<Time> since = std::exchange(OutputAt(port).waits_since, std::nullopt);
  if (!since) return;
  subnet_.ports[port][Tally::kSendWait] += (now() - *since).count();
  if (--waiting_ports_ == 0) watch_at_ = kNever;
}

void Links::Transmit(u32 port) {
  Output& output = OutputAt(port);
  if (output.sending_bytes != 0 || output.occupied == 0) return;
  EndWait(port);
  for (u8 left = output.occupied; left != 0; left &= left - 1) {
    DropStale({port, static_cast<u8>(std::countr_zero(left))});
  }
  if (const std::optional<u8> lane = ChooseLane(port)) return Launch({port, *lane});
  if (output.occupied == 0) return;
  output.waits_since = now();
  ++waiting_ports_;
  for (const Lane& lane : output.lanes) {
    if (!lane.queue.empty()) watch_at_ = std::min(watch_at_, lane.moved_at + kHeadLifetime);
  }
}

void Links::Launch(Channel channel) {
  const u32 port = channel.port;
  Output& output = OutputAt(port);
  Lane& lane = output.lanes[channel.lane];
  Flights one = Pop(channel);
  Flight& flight = one.front();
  const u32 size = flight.cargo.octets;
  if (subnet_.IsSwitch(port)) {
    const u64 of_twin = is_ethernet_ ? 0 : output.lanes[channel.lane ^ kSubnetLanes].queued_bytes;
    marker_.Consider(port, lane.queued_bytes + of_twin, lane.far_bytes > kLaneBufferBytes / 2,
                     flight.packet);
  }
  if (!is_ethernet_) lane.far_bytes += size;
  subnet_.Count(port, 1, size, flight.cargo.dlid >= kFirstMulticastLid);
  output.sending_bytes = size;
  output.frees = Leave(flight);
  flight.came_by = channel;
  ++flight.hops;
  output.on_cable.splice(output.on_cable.end(), one);

  const SubnetPort& near = subnet_.ports[port];
  const u32 bytes = size + (is_ethernet_ ? kEthernetOverhead : kInfiniBandOverhead);
  const Picoseconds duration(
      static_cast<int64_t>(bytes * 8000.0 / LinkRate::Of(near.info).data_gbps()));
  const Time switching = subnet_.PortIdOf(near.peer) != 0 ? Time{}
                         : is_ethernet_                   ? kEthernetSwitching
                                                          : kInfiniBandSwitching;
  output.busy += duration;
  output.busy_until = now() + std::chrono::floor<Time>(duration);
  events_.After(duration, {Event::Kind::kSent, channel});
  events_.After(duration + kCableDelay + switching, {Event::Kind::kArrived, channel});
}

void Links::Arrive(u32 port) {
  Flights one;
  Flights& cable = OutputAt(port).on_cable;
  one.splice(one.end(), cable, cable.begin());
  const u32 in = subnet_.ports[port].peer;
  const bool has_room = TakeBuffer(one.front());
  if (has_room && subnet_.IsUp(in)) {
    nodes_.Arrive(in, one);
  } else {
    ++subnet_.ports[port][Tally::kDiscards];
  }
  if (one.empty()) return;
  if (has_room) FreeBuffer(Leave(one.front()), one.front().cargo.octets);
  spares.Keep(one);
}

void Links::Measure(u32 port, Switches::Load& load) {
  Output* output = outputs_[port].get();
  if (output == nullptr) return;
  load.busy = std::chrono::round<Time>(output->busy) - std::max(output->busy_until - now(), Time());
  if (output->waits_since) load.stalled += now() - *output->waits_since;
  load.queue_bytes = std::exchange(output->most_queued_bytes, output->queued_bytes);
}

}  // namespace wick::emu::internal
