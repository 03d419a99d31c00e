// The adapter's own ways to set a QP's rate. Both read their settings afresh at each step, so those
// must outlive them.
#pragma once

#include "wick/emu/congestion.h"
#include "wick/internal/adapter/congestion_tables.h"

namespace wick::emu::internal {

std::unique_ptr<RateControl> MakeDcqcn(const RateControl::Flow& flow,
                                       const DcqcnSettings& settings);
// Null if the tables do not slow that service level.
std::unique_ptr<RateControl> MakeTableControl(const RateControl::Flow& flow,
                                              const CongestionTables& tables, u8 service_level);

}  // namespace wick::emu::internal
