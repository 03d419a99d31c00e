// The table of send rates of a function that no kernel driver keeps one for.
#pragma once

#include <map>

#include "wick/internal/channel/control_channel.h"

namespace wick::internal {

class OwnRateTable {
 public:
  // `destroy` runs a command whose failure nobody can be told of.
  OwnRateTable(ControlChannel& channel, std::function<void(Bytes command)> destroy)
      : channel_(channel), destroy_(std::move(destroy)) {}

  // With an `owner`, the entry is that user context's alone. Any other is shared by equal rates.
  ControlChannel::Made<RateLimit> Add(const fw::RateLimitContext& rate,
                                      std::optional<uint16_t> owner = {});

 private:
  class Use;
  struct Entry {
    fw::SetPpRateLimit command;
    bool is_shared = false;
    uint32_t users = 0;
  };

  ControlChannel& channel_;
  std::function<void(Bytes)> destroy_;
  std::map<uint16_t, Entry> entries_;  // By index.
};

}  // namespace wick::internal
