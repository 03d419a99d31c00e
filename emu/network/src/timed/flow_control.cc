// How a full buffer holds back the link before it, and what happens when that goes round a loop.
#include "timed/links.h"

namespace wick::emu::internal {

Channel Links::Leave(Flight& flight) {
  const bool is_last = std::exchange(flight.siblings, nullptr).use_count() <= 1;
  return is_last ? flight.came_by : Channel();
}

u64 Links::BufferLimit(u32 node) const {
  return (options_.buffer_bytes - std::min(options_.buffer_bytes, buffered_[node])) / 8;
}

// What is still on its way when a port pauses always finds room, as in a switch's headroom.
bool Links::TakeBuffer(const Flight& flight) {
  const u32 in = subnet_.ports[flight.came_by.port].peer, node = subnet_.ports[in].node;
  if (!is_ethernet_ || !subnet_.IsSwitch(in)) return true;
  Lane& lane = LaneAt(flight.came_by);
  const bool is_over =
      lane.far_bytes != 0 && lane.far_bytes + flight.cargo.octets > BufferLimit(node);
  if (is_over && !options_.pfc) return false;
  lane.far_bytes += flight.cargo.octets;
  buffered_[node] += flight.cargo.octets;
  if (is_over && !std::exchange(lane.is_told_to_pause, true)) {
    ++subnet_.ports[flight.came_by.port][Tally::kPauses];
    events_.After(kCableDelay, {Event::Kind::kPaused, flight.came_by});
  }
  return true;
}

void Links::FreeBuffer(Channel channel, u32 bytes) {
  // So that each pause lets more than one frame through.
  constexpr u64 kResumeMargin = 16 << 10;
  if (channel.port == kNoPort) return;
  if (!is_ethernet_) return events_.After(kCableDelay, {Event::Kind::kCredited, channel, bytes});
  const u32 in = subnet_.ports[channel.port].peer, node = subnet_.ports[in].node;
  if (!subnet_.IsSwitch(in)) return;
  Lane& lane = LaneAt(channel);
  lane.far_bytes -= bytes;
  buffered_[node] -= bytes;
  const bool has_room = lane.far_bytes == 0 || lane.far_bytes + kResumeMargin <= BufferLimit(node);
  if (has_room && std::exchange(lane.is_told_to_pause, false)) {
    events_.After(kCableDelay, {Event::Kind::kResumed, channel});
  }
}

void Links::Watch() {
  watch_at_ = kNever;
  for (u32 port = 0; port < outputs_.size(); ++port) {
    if (outputs_[port] && outputs_[port]->waits_since) Transmit(port);
  }
}

// A channel waits for those whose stuck queues hold the packets that it has sent.
bool Links::FindLoop(Channel from, std::vector<Channel>& path, std::vector<Channel>& seen) {
  if (const auto start = std::ranges::find(path, from); start != path.end()) {
    path.erase(path.begin(), start);
    return true;
  }
  if (std::ranges::count(seen, from) != 0) return false;
  seen.push_back(from);
  path.push_back(from);
  const SubnetNode& node = subnet_.NodeAt(subnet_.ports[from.port].peer);
  for (u32 port = node.first_port + 1; port <= node.first_port + node.port_count; ++port) {
    for (u8 index = 0; outputs_[port] && index < kQueueLanes; ++index) {
      const Lane& lane = outputs_[port]->lanes[index];
      if (now() - lane.moved_at >= kHeadLifetime / 2 &&
          std::ranges::count(lane.queue, from, &Flight::came_by) != 0 &&
          FindLoop({port, index}, path, seen)) {
        return true;
      }
    }
  }
  path.pop_back();
  return false;
}

}  // namespace wick::emu::internal
