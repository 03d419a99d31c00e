#include "core/core.h"

#include <cmath>
#include <cstdio>

namespace wick::emu {

std::string Report::ToString() const {
  return absl::StrFormat("node %d, %s: %s", node, object, rule);
}

void PrintReport(const Report& report) { absl::FPrintF(stderr, "wick: %s\n", report.ToString()); }

namespace internal {
namespace {

AdapterConfig OnCard(AdapterConfig config) {
  if (!config.card) {
    config.card = std::make_shared<Card>(config.options.profile, config.link,
                                         std::array{PlannedIdentity(config.node)});
  }
  return config;
}

}  // namespace

Core::Core(AdapterConfig adapter_config, Bus& bus)
    : config(OnCard(std::move(adapter_config))),
      random(config.seed ^ Salt()),
      dma(bus, config, now),
      interrupts(bus, dma),
      pci(config, interrupts),
      clock_hz_(std::llround(config.options.profile.clock_khz *
                             (1e3 + config.options.clock_drift_ppm / 1e3))) {}

void Core::SetClock(Time time) {
  now = std::max(now, time);
  const u64 seconds = now / 1s, nanos = (now % 1s).count();
  ticks_ = seconds * clock_hz_ + nanos * clock_hz_ / 1'000'000'000;
  const Time real = real_time_clock.Read(now);
  real_time_ = static_cast<u64>(real / 1s) << 32 | (real % 1s).count();
}

void Core::AdvanceTo(Time time) {
  SetClock(time);
  timers.FireUpTo(now);
}

Time Core::Jitter(Time limit) {
  return strict() ? Time(random.Next() % limit.count() + 1) : Time::zero();
}

void Core::Emit(Report::Kind kind, Subject subject, std::string rule) const {
  if (!config.report) return;
  std::string object = subject.kind;
  if (subject.number) absl::StrAppendFormat(&object, " %#x", *subject.number);
  config.report({kind, config.node, std::move(object), std::move(rule)});
}

void Core::Halt(fw::HealthSyndrome cause) {
  if (halted()) return;
  halted_ = true;
  halted_at_ = now;
  health_ = cause;
}

void Core::Restart() {
  halted_ = false;
  health_ = fw::HealthSyndrome::kNone;
}

u32 Core::HealthCounter() const {
  return static_cast<u32>((halted_ ? halted_at_ : now) / 1ms + 1) & fw::kHealthCounterMask;
}

}  // namespace internal
}  // namespace wick::emu
