// `wick run --isolate`: the tree's files become real ones, for programs that bypass libc.
#pragma once

#include "absl/time/time.h"
#include "description.h"
#include "wick/internal/view/live_files.h"

namespace wick::tool {

// Gives the calling process a mount namespace in which /sys and /dev also hold the tree's entries.
// It takes a user namespace too if it lacks the right to mount. It must have only one thread.
absl::Status EnterIsolation(const fs::path& tree);

// Keeps the counters and states in the tree fresh. The shim makes their text when they are opened,
// but it never hears of a program that bypasses libc, so the launcher rewrites them at intervals.
class LiveFileWriter {
 public:
  static constexpr absl::Duration kInterval = absl::Milliseconds(20);

  LiveFileWriter(const shim::Settings& settings, fs::path tree)
      : settings_(settings), tree_(std::move(tree)) {}

  void Refresh();

 private:
  const shim::Settings& settings_;
  const fs::path tree_;
  std::array<shim::FileTexts, shim::kMaxAdapters> written_;
};

}  // namespace wick::tool
