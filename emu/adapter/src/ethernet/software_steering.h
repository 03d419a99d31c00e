// Takes a frame through the tables that software writes into the adapter's memory, as libmlx5 does
// for every table but the root.
#pragma once

#include "absl/status/statusor.h"
#include "ethernet/transit.h"

namespace wick::emu::internal {

class DeviceMemory;
class Nic;

// Visits the entry at an address, and gives the next address. It fails if software has written
// what the adapter cannot follow. A trial counts nothing.
absl::StatusOr<u64> VisitSteeringEntry(DeviceMemory& memory, const Nic& nic, u64 address,
                                       Transit& frame, bool is_trial);

}  // namespace wick::emu::internal
