// The adapter's MSI-X vectors as eventfds. As under VFIO, the client cannot write the MSI-X table:
// each entry holds its own number, and is masked while the vector has no eventfd.
#pragma once

#include <vector>

#include "absl/status/status.h"
#include "vfio-user/protocol.h"
#include "wick/emu/adapter.h"

namespace wick::emu::internal::vfio_user {

class Vectors {
 public:
  // The table includes its pending bits.
  static bool OverlapsTable(uint64_t bar_offset, uint64_t size);

  explicit Vectors(Adapter& adapter);

  uint32_t count() const { return static_cast<uint32_t>(eventfds_.size()); }
  // Carries out VFIO_USER_DEVICE_SET_IRQS. `data` is what follows the request's fixed part.
  absl::Status Set(const SetIrqs& request, Bytes data,
                   std::vector<wick::internal::UniqueFd> descriptors);
  // Closes the eventfds, and turns MSI-X off.
  void Disable();
  // Call it after each write to config space. A reset empties the table, and the table can be
  // written only while the function decodes memory.
  void WriteTable();
  void Signal(uint32_t vector) const;

 private:
  absl::Status Assign(const SetIrqs& request, std::vector<wick::internal::UniqueFd> descriptors);
  void SetEnabled(bool enabled);

  Adapter& adapter_;
  std::vector<wick::internal::UniqueFd> eventfds_;
};

}  // namespace wick::emu::internal::vfio_user
