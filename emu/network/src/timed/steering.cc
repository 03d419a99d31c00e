// On InfiniBand, shortest ways alone could close a loop of credits. So an adaptive packet takes a
// twin lane, and only while that has credits for it. Otherwise it follows the tables from there on,
// as in Duato's method. No queue of a twin lane ever waits for credits.
#include "timed/steering.h"

namespace wick::emu::internal {

bool SwitchSteering::LeadsToDeadLink(u32 in, u16 lid) const {
  const SubnetNode& node = subnet_.NodeAt(in);
  const u8 number = ~subnet_.LinearTable(node)[lid];
  return number != 0 && number <= node.port_count &&
         subnet_.ports[node.first_port + number].info.state() != fw::PortState::kActive;
}

// Queues are compared only in coarse steps, and each destination takes the equals in turn. That
// also spreads its packets evenly over the links further on, whose queues this switch cannot see.
u32 SwitchSteering::Emptiest(std::span<const u32> ports, u32& turn) const {
  constexpr u64 kStepBytes = 20 << 10;
  u32 best = 0;
  u64 least = UINT64_MAX;
  for (u32 i = 0; i < ports.size() && least != 0; ++i) {
    const u32 index = (turn + i) % ports.size();
    const u64 grade = links_.Backlog(ports[index]) / kStepBytes;
    if (grade < least) best = index, least = grade;
  }
  turn = best + 1;
  return ports[best];
}

u8 SwitchSteering::LaneFor(u32 in, u32 out, const Flight& flight) const {
  if (is_ethernet_) return flight.priority;
  // A packet that comes off a twin lane has no history that the lane maps allow for.
  const bool starts_afresh = flight.came_by.lane >= kSubnetLanes;
  return subnet_.LaneOf(starts_afresh ? subnet_.EndPort(in) : in, out, flight.cargo.level) %
         kSubnetLanes;
}

Channel SwitchSteering::Choose(u32 in, Flight& flight) {
  const Cargo& cargo = flight.cargo;
  const u32 here = subnet_.ports[in].node;
  flight.is_detoured |= is_adaptive_ && LeadsToDeadLink(in, cargo.dlid);
  const bool adapts = is_adaptive_ && flight.may_overtake;
  const bool has_choice = (is_ethernet_ || adapts || flight.is_detoured) && flight.hops < kMaxHops;
  const std::optional<u32> last = has_choice ? ways_.LastSwitchOf(cargo.dlid) : std::nullopt;
  if (const std::span<const u32> ports = last ? ways_.Between(here, *last) : std::span<u32>();
      !ports.empty()) {
    const u32 hashed = Random(flight.flow + here + (seed_ << 32)).Next() % ports.size();
    const u32 out =
        adapts ? Emptiest(ports, turns_.try_emplace({here, cargo.dlid}, hashed).first->second)
               : ports[hashed];
    Channel channel = {out, LaneFor(in, out, flight)};
    const Channel twin = {out, static_cast<u8>(channel.lane + kSubnetLanes)};
    const bool takes_twin = !is_ethernet_ && adapts && links_.HasCredits(twin, cargo.octets);
    if (takes_twin) channel = twin;
    if (takes_twin || is_ethernet_ || flight.is_detoured) {
      return subnet_.MayCross(in, out, cargo) ? channel : Channel();
    }
    flight.may_overtake = false;
  }
  // The table may send a packet back the way it came, if it did not come by the table.
  const u32 from = flight.came_by.lane >= kSubnetLanes ? subnet_.EndPort(in) : in;
  const u32 out = subnet_.NextPort(from, cargo, flight.hops);
  return out != kNoPort ? Channel{out, LaneFor(in, out, flight)} : Channel();
}

}  // namespace wick::emu::internal
