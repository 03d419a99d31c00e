// Holds back the signals that would end the launcher, so that it can clean up first.
#pragma once

#include <csignal>
#include <optional>

#include "wick/internal/os/files.h"

namespace wick::tool {

class HeldSignals {
 public:
  // Threads that start later hold them too.
  HeldSignals();
  HeldSignals(const HeldSignals&) = delete;
  HeldSignals& operator=(const HeldSignals&) = delete;
  ~HeldSignals();

  // Readable when one has come.
  int fd() const { return fd_.get(); }
  std::optional<int> Take();

 private:
  sigset_t previous_;
  internal::UniqueFd fd_;
};

}  // namespace wick::tool
