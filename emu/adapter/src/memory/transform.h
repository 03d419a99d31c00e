// A change that a key makes to the bytes that pass through it, such as adding protection or
// encrypting. The transport sees only the wire's side.
#pragma once

#include "core/dma.h"
#include "memory/span_list.h"

namespace wick::emu::internal {

// A packet may be sent or received again, so each call must give the same bytes a second time.
class Transform {
 public:
  // Counted from the key's start.
  struct Range {
    uint64_t offset;
    uint32_t length;
  };

  virtual ~Transform() = default;

  // The memory that goes with a range of the wire. It may have another length, and may be rounded
  // out to whole blocks. The other two get that range's bytes as `memory`.
  virtual Range InMemory(Range on_wire) const = 0;
  virtual void ToWire(Range on_wire, Bytes memory, MutableBytes wire) = 0;
  // `memory` starts out as it is now, so a part of a block can be written.
  virtual void ToMemory(Range on_wire, Bytes wire, MutableBytes memory) = 0;
};

// One range on its way through a transform, or one whose writing is observed. It owns its buffers,
// since a fault in the program's memory leaves the calls that touch it without running their
// destructors.
class Stage {
 public:
  struct ObservedWrite {
    Dma* dma = nullptr;
    uint64_t address = 0;
    Bytes bytes{};
    uint32_t queue = 0;
  };

  void AwaitWrite(const ObservedWrite& write) {
    pending_ = nullptr;
    observed_ = write;
  }

  // Gives an empty list, to resolve the range's memory into.
  SpanList& Open() {
    AwaitWrite(ObservedWrite());
    pieces_.Clear();
    return pieces_;
  }

  // Gives the wire's bytes, or for a write the room for them.
  Bytes Load(Transform& transform, Transform::Range on_wire, bool write) {
    on_wire_ = on_wire;
    wire_.resize(on_wire.length);
    memory_.resize(transform.InMemory(on_wire).length);
    Flatten(pieces_.view(), memory_.data());
    if (write) {
      pending_ = &transform;
    } else {
      transform.ToWire(on_wire, memory_, wire_);
    }
    return wire_;
  }

  // Stores what has been written to that room.
  void Commit() {
    if (const auto& [dma, address, bytes, queue] = observed_; dma != nullptr) {
      dma->Wrote(address, bytes, Purpose::kPayload, queue);
    }
    if (pending_ == nullptr) return;
    pending_->ToMemory(on_wire_, wire_, memory_);
    const Bytes whole = memory_;
    pieces_.Fill({&whole, 1});
  }

 private:
  ObservedWrite observed_;
  Transform* pending_ = nullptr;
  Transform::Range on_wire_{};
  SpanList pieces_;
  std::vector<uint8_t> wire_, memory_;
};

}  // namespace wick::emu::internal
