// Keys that requests on a QP give their memory, and take it from again.
#pragma once

#include "wick/driver/memory.h"

namespace wick {

// The QpOptions::request_bytes that mapping this many pieces takes. A window has one.
constexpr uint32_t KeyRequestBytes(uint32_t pieces) { return 128 + (pieces / 4 + 1) * 64; }

// In each cycle, `first.length` bytes, `step` further on than in the last.
struct Stride {
  Sge first;
  uint16_t step = 0;
};

// Makes pieces of other keys into one buffer, whose addresses count from zero. See Qp::Map.
// It does not keep those keys alive.
class IndirectKey : public internal::Handle<internal::KeyState> {
 public:
  static absl::StatusOr<IndirectKey> Create(const Pd& pd, uint32_t max_pieces);

  uint32_t key() const { return key_; }
  Sge Slice(uint64_t offset, uint32_t length) const { return {offset, length, key_}; }
  RemoteAddress Remote(uint64_t offset = 0) const { return {offset, key_}; }

 private:
  using Handle::Handle;

  uint32_t key_ = 0;
};

// Lends part of a region to peers for a while. See Qp::Bind. It does not keep the region alive,
// and one thread at a time may use it, since binding changes its rkey.
class MemoryWindow : public internal::Handle<internal::KeyState> {
 public:
  enum class Type : uint8_t {
    kAnyQp = 1,  // Any QP of the PD may use the window. It can be bound again at any time.
    // Only the QP that bound the window may use it. Either end must invalidate it before the next
    // binding.
    kOneQp = 2,
  };
  static absl::StatusOr<MemoryWindow> Create(const Pd& pd, Type type);

  uint32_t rkey() const { return rkey_; }
  RemoteAddress Remote(uint64_t offset = 0) const { return {address_ + offset, rkey_}; }

 private:
  friend class Qp;
  using Handle::Handle;

  Type type_ = Type::kAnyQp;
  uint32_t rkey_ = 0;
  uint64_t address_ = 0;
};

}  // namespace wick
