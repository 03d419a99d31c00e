// The two ends of a stream of numbered messages, over rdma_cm. They say on standard output how far
// they have come.
//
// One that is given an ending also closes descriptors, forks and runs out of descriptors as it
// streams. If that is one of kAbruptEndings, it ends so once the file "end-PORT" exists.
#pragma once

#include <cstdint>
#include <string>

namespace verbs {

// Checks messages until its source leaves.
void Sink(uint16_t port, const std::string& ending);
// Sends messages until the file "stop-PORT" exists.
void Source(uint16_t port, const std::string& node, const std::string& ending);

}  // namespace verbs
