// Turns a rule's FrameChanges into objects on the adapter.
#pragma once

#include "ethernet_state.h"

namespace wick::internal {

// If the rule changes frames, this puts a table that does so between it and their fate. That works
// alike on every channel, whereas the kernel's own rules cannot push or pop a VLAN. `seen` matches
// the headers that are rewritten.
absl::Status AddChanges(ControlChannel& channel, const FrameChanges& changes,
                        const fw::HeaderMatch& seen, FlowRule& rule, ChangeTable& made);

}  // namespace wick::internal
