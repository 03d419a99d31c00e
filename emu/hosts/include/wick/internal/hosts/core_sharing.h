// With more processes than cores, a poller that finds nothing gives its core to a peer that has
// work. Otherwise each message would wait for the end of a time slice.
#pragma once

#include "wick/internal/shared_fabric/member.h"

namespace wick::emu::internal {

// Any thread may use it.
class CoreSharing {
 public:
  explicit CoreSharing(const Member& member);

  // For a thread that has polled in vain so many times in a row.
  void AfterIdlePoll(uint32_t count) {
    if (count % kPollsPerLook == 0) GiveWayIfNeeded(count % kPollsPerLongWait == 0);
  }

 private:
  // Fewer may only mean that the program looks at other CQs in between.
  static constexpr uint32_t kPollsPerLook = 8;
  // After so many it also gives way to pollers that are not known to have work. They may have been
  // preempted in the middle of it, or wait for something other than packets.
  static constexpr uint32_t kPollsPerLongWait = 64;

  void GiveWayIfNeeded(bool has_waited_long);
  bool IsSharedWithPollers(uint16_t core) const;
  bool HasCalledPeer(uint16_t core) const;

  const Member& member_;
  Directory& directory_;
  Poller& own_;
  const uint32_t process_;
};

}  // namespace wick::emu::internal
