#include "wick/internal/channel/adapter_models.h"

#include "absl/strings/str_format.h"

namespace wick::internal {

AdapterModel FindModel(uint16_t device_id) {
  static constexpr struct {
    uint16_t id;
    const char* name;
    bool virtual_function = false;
  } kModels[] = {
      {0x1013, "ConnectX-4"},    {0x1014, "ConnectX-4 VF", true},
      {0x1015, "ConnectX-4 Lx"}, {0x1016, "ConnectX-4 Lx VF", true},
      {0x1017, "ConnectX-5"},    {0x1018, "ConnectX-5 VF", true},
      {0x1019, "ConnectX-5 Ex"}, {0x101a, "ConnectX-5 Ex VF", true},
      {0x101b, "ConnectX-6"},    {0x101c, "ConnectX-6 VF", true},
      {0x101d, "ConnectX-6 Dx"}, {0x101e, "ConnectX VF", true},
      {0x101f, "ConnectX-6 Lx"}, {0x1021, "ConnectX-7"},
      {0x1023, "ConnectX-8"},
  };
  for (const auto& model : kModels) {
    if (model.id == device_id) return {model.name, true, model.virtual_function};
  }
  return {absl::StrFormat("unknown adapter %#06x", device_id), false, false};
}

}  // namespace wick::internal
