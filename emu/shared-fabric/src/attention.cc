#include "wick/internal/shared_fabric/attention.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace wick::emu::internal {

// std::atomic's own wait is private to a process, and has no time limit.
void Attention::Wake() {
  if (word_.exchange(kWoken) != kWoken) syscall(SYS_futex, &word_, FUTEX_WAKE, 1);
}

void Attention::Sleep(Time limit, absl::FunctionRef<bool()> has_input) {
  if (Change(kPolled, kAsleep) != kWoken && !has_input()) Wait(kAsleep, limit);
}

void Attention::Wait(State expected, Time limit) {
  const auto seconds = std::chrono::floor<std::chrono::seconds>(limit);
  const timespec timeout = {seconds.count(), (limit - seconds).count()};
  syscall(SYS_futex, &word_, FUTEX_WAIT, expected, &timeout);
}

}  // namespace wick::emu::internal
