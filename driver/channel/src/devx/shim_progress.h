// Under `wick run` the adapter is emulated in this process, and works when it is called.
#pragma once

#include <dlfcn.h>

#include <memory>

#include "wick/data_path_observer.h"

namespace wick::internal {

class ShimProgress final : public DataPathObserver {
 public:
  using Function = int();

  // Null on a real kernel.
  static std::unique_ptr<ShimProgress> Find() {
    auto* const found = reinterpret_cast<Function*>(dlsym(RTLD_DEFAULT, "wick_progress"));
    return found != nullptr ? std::make_unique<ShimProgress>(*found) : nullptr;
  }
  explicit ShimProgress(Function& progress) : progress_(progress) {}

  void OnDoorbell(uint32_t /*uar*/, uint32_t /*offset*/,
                  std::span<const uint8_t> /*bytes*/) override {
    progress_();
  }
  bool OnEmptyPoll() override { return progress_() != 0; }

 private:
  Function& progress_;
};

}  // namespace wick::internal
