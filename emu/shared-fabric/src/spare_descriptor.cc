#include "spare_descriptor.h"

#include <pthread.h>
#include <unistd.h>

#include "wick/internal/os/signals.h"

namespace wick::emu::internal {

absl::Status WithSpareDescriptor(absl::FunctionRef<absl::Status()> work) {
  struct Attempt {
    absl::FunctionRef<absl::Status()> work;
    absl::Status status;
  } attempt = {work, work()};
  if (!absl::IsResourceExhausted(attempt.status)) return attempt.status;

  const auto retry = [](void* argument) -> void* {
    auto& again = *static_cast<Attempt*>(argument);
    if (close_range(STDIN_FILENO, STDIN_FILENO, CLOSE_RANGE_UNSHARE) == 0) {
      again.status = again.work();
    }
    return nullptr;
  };
  // The program's handlers must not run where its descriptors are only copies.
  const wick::internal::SignalsBlocked blocked;
  if (pthread_t thread{}; pthread_create(&thread, nullptr, retry, &attempt) == 0) {
    pthread_join(thread, nullptr);
  }
  return attempt.status;
}

}  // namespace wick::emu::internal
