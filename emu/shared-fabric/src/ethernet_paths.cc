#include "wick/internal/shared_fabric/ethernet_paths.h"

namespace wick::emu::internal {

bool EthernetPaths::Cross(uint32_t from, uint32_t to, const Packet& packet) {
  Path& path = paths_[to % paths_.size()];
  bool arrives = true;
  if (const u32 now = subnet_.generation();
      path.from != from || path.to != to || path.generation != now) {
    Publish(path);
    path.from = from;
    path.to = to;
    arrives = Trace(path, packet.size, /*is_probe=*/false);
    const auto is_noisy = [this](u32 exit) { return subnet_.LeadsIntoNoise(exit); };
    path.generation = arrives && std::ranges::none_of(path.exits, is_noisy) ? now : 0;
  }
  ++path.packets;
  path.octets += packet.size;
  return arrives;
}

bool EthernetPaths::Reaches(uint32_t from, uint32_t to) const {
  Path path;
  path.from = from;
  path.to = to;
  return Trace(path, /*octets=*/0, /*is_probe=*/true);
}

bool EthernetPaths::Trace(Path& path, u32 octets, bool is_probe) const {
  path.exits.clear();
  const u32 first = LinkOf(path.from), last = LinkOf(path.to);
  if (first == kNoPort || last == kNoPort) return false;
  // It has no payload, so that InfiniBand's MTU does not apply.
  const Cargo cargo = {.dlid = subnet_.ports[last].info.lid(),
                       .pkey = 0xffff,
                       .level = 0,
                       .is_smp = false,
                       .payload = 0,
                       .octets = octets,
                       .is_probe = is_probe};
  return subnet_.Trace(first, cargo, path.exits) == last;
}

// A port that has no link sends and takes nothing, unless it is in a bond. So its card's other port
// can always stand in for it.
u32 EthernetPaths::LinkOf(uint32_t port_id) const {
  const auto find = [this](uint32_t id) {
    const bool has_cable =
        wick::internal::IndexOfPortId(id) < subnet_.CablesOf(wick::internal::NodeOfPortId(id));
    return has_cable ? subnet_.PortOf(id) : kNoPort;
  };
  const uint32_t physical = wick::internal::PhysicalPortId(port_id);
  const u32 own = find(physical);
  if (own == kNoPort || subnet_.IsUp(own) || !directory_.StationOf(physical).is_of_two) return own;
  const u32 other = find(PartnerOf(physical));
  return other != kNoPort ? other : own;
}

void EthernetPaths::Publish(Path& path) const {
  if (path.packets == 0) return;
  for (const u32 exit : path.exits) subnet_.Count(exit, path.packets, path.octets);
  path.packets = path.octets = 0;
}

void EthernetPaths::PublishCounters() {
  for (Path& path : paths_) Publish(path);
}

}  // namespace wick::emu::internal
