// What both kinds of channel work out from a port's facts and the device's options.
#pragma once

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "wick/driver/device_info.h"
#include "wick/fw/capabilities.h"
#include "wick/fw/codes.h"

namespace wick::internal {

inline constexpr uint32_t kSmallestPathMtu = 256, kLargestPathMtu = 4096;
// IPv6, UDP, the longest transport headers, and the ICRC.
inline constexpr uint32_t kRoceOverhead = 40 + 8 + 12 + 4 + 28 + 4;
inline constexpr uint16_t kFullMember = 0x8000;

constexpr uint16_t PartitionOf(uint16_t pkey) { return pkey & ~kFullMember; }

// For SET_ROCE_ADDRESS. Firmware without that capability has no such field.
inline uint8_t VhcaPortOf(const fw::GeneralCaps& caps) {
  return caps.num_vhca_ports() != 0 ? fw::kOwnPort : 0;
}

// Refuses the options that the port has no use for, and an MTU above `largest_mtu`.
absl::Status CheckPortOptions(const DeviceOptions& options, bool ethernet, uint32_t largest_mtu);

// Sets the port's MTUs from that of its link, or from the option if that is lower.
void SetMtus(const DeviceOptions& options, uint32_t link_mtu, PortInfo& port);

// Sets the port's P_Key and its index. It reads no more of the table than it must.
absl::Status ChoosePkey(const DeviceOptions& options, uint32_t table_size,
                        absl::FunctionRef<absl::StatusOr<uint16_t>(uint16_t index)> read,
                        PortInfo& port);

}  // namespace wick::internal
