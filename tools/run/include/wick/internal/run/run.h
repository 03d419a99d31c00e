// Runs a command and its children with RDMA devices that the shim stands behind.
#pragma once

#include "wick/internal/options/options.h"

namespace wick::tool {

struct RunOptions {
  std::vector<std::string> command;
  std::string fabric;  // Empty for a private one.
  std::vector<uint32_t> nodes = {emu::internal::kFirstHost};
  bool quiet = false;
  bool expect_traffic = false;
  bool isolate = false;
};

// Takes the devices of removed cards out of the sysfs of every run on a fabric, and puts back those
// of cards that have returned.
absl::Status ShowPresentCards(const fs::path& fabric_folder);

// Gives the command's exit status, or 128 plus the signal that ended it.
absl::StatusOr<int> RunCommand(const CommonOptions& common, const RunOptions& options);

}  // namespace wick::tool
