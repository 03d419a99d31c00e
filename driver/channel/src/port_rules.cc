#include "wick/internal/channel/port_rules.h"

#include <algorithm>
#include <bit>

#include "wick/internal/channel/control_channel.h"

namespace wick::internal {

absl::Status CheckPortOptions(const DeviceOptions& options, bool ethernet, uint32_t largest_mtu) {
  if (options.pkey && ethernet) {
    return absl::InvalidArgumentError("an Ethernet port has no partitions, so it takes no P_Key");
  }
  if (options.pkey && PartitionOf(*options.pkey) == 0) {
    return absl::InvalidArgumentError("a P_Key of 0 or 0x8000 names no partition");
  }
  if (options.gateway && !ethernet) {
    return absl::InvalidArgumentError("an InfiniBand port takes no gateway");
  }
  if (!options.mtu) return absl::OkStatus();
  return CheckRange("for this port, the MTU", *options.mtu,
                    kSmallestPathMtu + (ethernet ? kRoceOverhead : 0), largest_mtu);
}

void SetMtus(const DeviceOptions& options, uint32_t link_mtu, PortInfo& port) {
  const uint32_t mtu = std::min(link_mtu, options.mtu.value_or(link_mtu));
  const uint32_t overhead = port.ethernet ? kRoceOverhead : 0;
  port.ethernet_mtu = port.ethernet ? mtu : 0;
  port.mtu = std::bit_floor(
      std::clamp(mtu, kSmallestPathMtu + overhead, kLargestPathMtu + overhead) - overhead);
}

absl::Status ChoosePkey(const DeviceOptions& options, uint32_t table_size,
                        absl::FunctionRef<absl::StatusOr<uint16_t>(uint16_t index)> read,
                        PortInfo& port) {
  for (uint32_t index = 0; index < table_size && (port.pkey & kFullMember) == 0; ++index) {
    WICK_ASSIGN_OR_RETURN(const uint16_t pkey, read(index));
    const bool is_wanted =
        PartitionOf(pkey) != 0 && PartitionOf(options.pkey.value_or(pkey)) == PartitionOf(pkey);
    if (is_wanted && (port.pkey == 0 || (pkey & kFullMember) != 0)) {
      port.pkey = pkey;
      port.pkey_index = index;
    }
  }
  return absl::OkStatus();
}

}  // namespace wick::internal
