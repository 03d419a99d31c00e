// The PCI ids that Wick has a name for. It drives others too.
#pragma once

#include <cstdint>
#include <string>

namespace wick::internal {

struct AdapterModel {
  std::string name;
  bool known;
  bool virtual_function;
};

AdapterModel FindModel(uint16_t device_id);

}  // namespace wick::internal
