#include "core/fault_schedule.h"

namespace wick::emu::internal {

size_t FaultSchedule::Add(const DeviceFault& fault, Time now, std::function<void(bool)> strike) {
  using enum DeviceFault::Kind;
  Rule& rule = rules_.emplace_back();
  rule.fault = fault;
  if (fault.hits_commands()) return rules_.size() - 1;
  rule.due = now + fault.after;
  const auto act = [&rule, strike = std::move(strike)] {
    const bool is_over = std::exchange(rule.fired, 1) != 0;
    if (rule.fault.kind == kFlapLink && !is_over) rule.timer->Arm(rule.due + rule.fault.delay);
    strike(is_over);
  };
  rule.timer.emplace(timers_, act);
  fault.after == Time::zero() ? act() : rule.timer->Arm(rule.due);
  return rules_.size() - 1;
}

const DeviceFault* FaultSchedule::ForCommand(uint16_t opcode) {
  for (auto& [fault, fired, due, timer] : rules_) {
    if (timer || fired == fault.count || fault.opcode.value_or(opcode) != opcode) continue;
    if (fault.skip > 0) {
      --fault.skip;
    } else if (random_.Chance(fault.probability)) {
      ++fired;
      return &fault;
    }
  }
  return nullptr;
}

void FaultSchedule::Restart(Time start) {
  for (auto& [fault, fired, due, timer] : rules_) {
    if (timer && fired == 0 && fault.count != 0) timer->Arm(due = start + fault.after);
  }
}

void FaultSchedule::Clear() {
  for (auto& [fault, fired, due, timer] : rules_) {
    fault.count = fired;
    if (timer && fired == 0) timer->Cancel();
  }
}

}  // namespace wick::emu::internal
