// One range on its way through a key's transform, or one whose writing is observed.
#pragma once

#include "memory/keys.h"

namespace wick::emu::internal {

// It owns its buffers, since a fault in the program's memory leaves the calls that touch it without
// running their destructors.
class Stage {
 public:
  struct ObservedWrite {
    Dma* dma = nullptr;
    uint64_t address = 0;
    Bytes bytes{};
    uint32_t queue = 0;
  };

  struct Passage {
    Keys* keys = nullptr;
    Mkey* key = nullptr;
    Transform::Range on_wire{};
    Access access{};
  };

  void AwaitWrite(const ObservedWrite& write) {
    pending_.key = nullptr;
    observed_ = write;
  }

  // Gives an empty list, to resolve the range's memory into.
  SpanList& Open() {
    AwaitWrite(ObservedWrite());
    pieces_.Clear();
    return pieces_;
  }

  // Gives the wire's bytes, or for a write the room for them.
  Bytes Load(const Passage& passage);
  // After a write: reports it if it is observed, or else transforms the bytes in the room that Load
  // gave, and stores them.
  void Commit();

 private:
  ObservedWrite observed_;
  Passage pending_;
  SpanList pieces_;
  Transform::Work work_;
};

}  // namespace wick::emu::internal
