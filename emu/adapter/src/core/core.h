// What every part of a PCI function shares, and what outlives its reset.
#pragma once

#include <string>

#include "absl/strings/str_format.h"
#include "core/dma.h"
#include "core/fault_schedule.h"
#include "core/reporting.h"
#include "core/steered_clock.h"
#include "core/timer.h"
#include "core/watcher.h"
#include "wick/emu/adapter.h"
#include "wick/fw/codes.h"
#include "wick/internal/adapter/card.h"
#include "wick/internal/adapter/config_space.h"
#include "wick/internal/adapter/random.h"
#include "wick/internal/wire/vocabulary.h"

namespace wick::emu::internal {

// Names an object in a report.
struct Subject {
  const char* kind;
  std::optional<u32> number{};
};

class Core {
 public:
  Core(AdapterConfig adapter_config, Bus& bus);

  Card& card() const { return *config.card; }
  Port& physical_port() const { return card().port(config.port); }
  bool strict() const { return config.options.strict; }
  bool checks() const { return is_checked_; }
  // A delay of up to `limit` in strict mode, and none otherwise.
  Time Jitter(Time limit);
  void SetClock(Time time);
  void AdvanceTo(Time time);
  const u64& ClockTicks() const { return ticks_; }
  // Seconds in the upper half, and nanoseconds in the lower.
  const u64& RealTime() const { return real_time_; }

  template <class... Args>
  WICK_COLD void Violation(Subject subject, const absl::FormatSpec<Args...>& rule,
                           Args... args) const {
    Emit(Report::Kind::kViolation, subject, absl::StrFormat(rule, args...));
  }
  // The kind of report for a queue's overrun. The checker counts it as a violation, since silicon
  // tells of it only by an event that few programs read.
  Report::Kind Overrun() const {
    return config.options.check ? Report::Kind::kViolation : Report::Kind::kFailedWork;
  }
  WICK_COLD void Emit(Report::Kind kind, Subject subject, std::string rule) const;

  // Stops the firmware and the data path until a reset.
  void Halt(fw::HealthSyndrome cause);
  void Restart();
  bool halted() const { return halted_; }
  fw::HealthSyndrome health() const { return health_; }
  u32 HealthCounter() const;

  const AdapterConfig config;
  // Null unless it is a virtual function whose physical one is in this process.
  VirtualFunction* const virtual_function =
      card().FindVirtualFunction(config.port, config.virtual_function);
  Time now{};
  Random random;
  TimerQueue timers;
  Dma dma;
  ReportingBus interrupts;
  ConfigSpace pci;
  AdapterCounters counters;
  FaultSchedule faults{timers, ~config.seed ^ Salt()};
  Watcher* monitor = nullptr;
  SteeredClock real_time_clock{config.options.clock_drift_ppm};  // SetClock must follow a change.

 private:
  // Gives each function of a fabric random numbers of its own.
  u64 Salt() const {
    const u64 function = config.virtual_function ? *config.virtual_function + 1 : 0;
    return (u64{config.node} << 40) ^ (u64{config.port} << 32) ^ (function << 33);
  }

  const bool is_checked_ = config.options.strict || config.options.check;
  const u64 clock_hz_;
  u64 ticks_ = 0, real_time_ = 0;
  bool halted_ = false;
  Time halted_at_{};
  fw::HealthSyndrome health_ = fw::HealthSyndrome::kNone;
};

}  // namespace wick::emu::internal
