// With more processes than cores, a poller that finds nothing gives its core to a peer that has
// work. Otherwise each message would wait for the end of a time slice.
#pragma once

#include "wick/internal/shared_fabric/member.h"

namespace wick::emu::internal {

// Any thread may use it.
class CoreSharing {
 public:
  explicit CoreSharing(const Member& member);

  // For a thread that has polled in vain. After a long wait it also gives way to peers that seem to
  // be idle, since they may be waiting for something other than packets.
  void GiveWayIfNeeded(bool has_waited_long);

 private:
  bool IsCoreWanted(uint16_t core, uint32_t thread, bool has_waited_long) const;

  const Member& member_;
  Directory& directory_;
  Poller& own_;
  const uint32_t process_;
};

}  // namespace wick::emu::internal
