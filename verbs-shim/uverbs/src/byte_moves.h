// The instruction at which a thread has faulted, if that loads or stores one byte.
#pragma once

#include <ucontext.h>

#include <cstdint>
#include <optional>

namespace wick::shim {

class ByteMove {
 public:
#ifdef __x86_64__
  static constexpr bool kIsSupported = true;
#else
  static constexpr bool kIsSupported = false;
#endif

  static std::optional<ByteMove> At(ucontext_t& thread);

  bool is_store() const { return stored_.has_value(); }
  uint8_t stored() const { return stored_.value_or(0); }
  // Moves the thread past it. A load gets this value.
  void Finish(uint8_t loaded) const;

 private:
  uint64_t* next_instruction_ = nullptr;
  uint32_t length_ = 0;
  std::optional<uint8_t> stored_;
  uint8_t* register_ = nullptr;
  uint32_t loaded_bytes_ = 0;  // Those after the first become zero.
};

}  // namespace wick::shim
