// What wick info reads from a device for itself.
#pragma once

#include "wick/internal/options/options.h"

namespace wick::tool {

// The PCIe link, the cable and the chip. What the firmware refuses is "unknown".
Json DescribePhysicalLayer(const Device& device, bool is_ethernet);
// Adds the init segment and the health buffer to `result`. It sends no command, so it works on
// firmware that has not come up.
void DescribeInitSegment(PciFunction& function, Json& result);
// Without a `name`, the profile is called after the device's model.
absl::Status SaveProfile(const Device& device, const std::string& path,
                         const std::optional<std::string>& name = {});

}  // namespace wick::tool
