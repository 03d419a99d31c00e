// Enables and configures the virtual functions (SR-IOV) of a physical function.
#pragma once

#include <memory>

#include "wick/driver/device.h"

namespace wick {

// In a change, what is left empty stays as it is.
struct VirtualFunctionSettings {
  // The node GUID, and on InfiniBand the port's too.
  std::optional<uint64_t> guid{};
  // `mac` and `vlan` are for Ethernet. The function's driver reads its address when it starts.
  std::optional<Mac> mac{};
  // With a VLAN, the embedded switch tags all that the function sends, and gives it only that
  // VLAN's frames, untagged. Zero for none.
  std::optional<uint16_t> vlan{};
  uint8_t priority = 0;  // Of the VLAN tag.
};

// The functions exist for as long as this does, so close their devices first. Their firmware's
// pages are the physical function's to supply, so its Progress must go on being called.
class VirtualFunctions {
 public:
  // Fails if the device has no SR-IOV capability that this driver may write to.
  static absl::StatusOr<VirtualFunctions> Enable(const Device& physical, uint32_t count);
  VirtualFunctions(VirtualFunctions&&) noexcept;
  VirtualFunctions& operator=(VirtualFunctions&&) noexcept;
  ~VirtualFunctions();

  uint32_t count() const;
  // Functions count from zero, as in Linux's virtfnN.
  absl::Status Configure(uint32_t function, const VirtualFunctionSettings& change) const;
  absl::StatusOr<VirtualFunctionSettings> Query(uint32_t function) const;

 private:
  class State;
  explicit VirtualFunctions(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace wick
