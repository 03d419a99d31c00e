#pragma once

#include "wick/internal/objects/state.h"

namespace wick::internal {

struct EncryptionKeyState : Child {
  std::shared_ptr<PdState> pd;
  std::unique_ptr<FirmwareObject> object;
  uint32_t number = 0;
};

}  // namespace wick::internal
