// How a Fabric's time passes. Idle adapters sleep, so a step costs only as much as happens in it.
#include "fabric/cable.h"

namespace wick::emu {

void Fabric::LetIdleOnesSleep() {
  // Waking costs more than keeping a few adapters up to date.
  constexpr size_t kFewCables = 4;
  if (cables_.size() <= kFewCables) return;
  std::erase_if(parts_->awake, [this](Cable* cable) {
    const bool sleeps = !cable->is_ready && cable->adapter.Sleep();
    const Time deadline = sleeps ? cable->NextDeadline() : kNever;
    if (deadline != cable->alarm_at) {
      parts_->alarms.erase({cable->alarm_at, cable->place});
      if (deadline != kNever) parts_->alarms.emplace(deadline, cable->place);
      cable->alarm_at = deadline;
    }
    return sleeps;
  });
}

void Fabric::AdvanceTo(Time now) {
  LetIdleOnesSleep();
  now_ = std::max(now_, now);
  wire().SetClock(now_);
  for (auto& alarms = parts_->alarms; !alarms.empty() && alarms.begin()->first <= now_;) {
    Cable& cable = *cables_[alarms.extract(alarms.begin()).value().second];
    cable.alarm_at = kNever;
    cable.adapter.SetClock(now_);
  }
  const std::vector<Cable*>& awake = parts_->awake;
  if (switches_) {
    for (Cable* cable : awake) cable->adapter.SetClock(now_);
    switches_->AdvanceTo(now_);
  }
  // One adapter's timer may wake another, which lengthens the list.
  for (size_t next = 0; next < awake.size();) {
    Cable& cable = *awake[next++];
    cable.adapter.AdvanceTo(now_);
    if (cable.activate_at <= now_) {
      cable.activate_at = kNever;
      cable.adapter.ConfigurePort(cable.lid, cable.lid != 0 ? kManagerLid : 0,
                                  fw::PortState::kActive);
    }
  }
  wire().ReleaseHeld();
}

Time Fabric::NextDeadline() {
  Time next = wire().NextDeadline();
  if (switches_) next = std::min(next, switches_->NextDeadline());
  for (Cable* cable : parts_->awake) next = std::min(next, cable->NextDeadline());
  // The alarm of an adapter that has woken may be out of date.
  const auto alarm = std::ranges::find_if(parts_->alarms, [this](const auto& each) {
    return cables_[each.second]->adapter.is_asleep();
  });
  return alarm != parts_->alarms.end() ? std::min(next, alarm->first) : next;
}

void Fabric::ListActiveNodes(std::vector<uint32_t>& nodes) const {
  for (const Cable* cable : parts_->awake) nodes.push_back(wick::internal::NodeOfPortId(cable->id));
}

}  // namespace wick::emu
