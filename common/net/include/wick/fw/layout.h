// The machinery that turns one table of fields into accessors and a description for the decoder.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>
#include <type_traits>

// For the data path, where a call would cost more than the work.
#define WICK_INLINE [[gnu::always_inline]] inline

namespace wick {

using Bytes = std::span<const uint8_t>;
using MutableBytes = std::span<uint8_t>;
using Gid = std::array<uint8_t, 16>;
using Mac = std::array<uint8_t, 6>;

}  // namespace wick

namespace wick::fw {

static_assert(std::endian::native == std::endian::little, "Wick supports little-endian hosts");

using u8 = uint8_t;
using u16 = uint16_t;
using u32 = uint32_t;
using u64 = uint64_t;
template <size_t N>
using ByteArray = std::array<u8, N>;

constexpr u16 Be16(u16 value) { return __builtin_bswap16(value); }
constexpr u32 Be32(u32 value) { return __builtin_bswap32(value); }
constexpr u64 Be64(u64 value) { return __builtin_bswap64(value); }

// Copies a layout out of, or into, memory of any alignment.
template <class T>
WICK_INLINE T Load(const void* from) {
  T value;
  std::memcpy(static_cast<void*>(&value), from, sizeof(T));
  return value;
}
template <class T>
WICK_INLINE void Store(void* to, const T& value) {
  std::memcpy(to, &value, sizeof(T));
}

template <class T>
Bytes AsBytes(const T& layout) {
  return {reinterpret_cast<const u8*>(&layout), sizeof(T)};
}
template <class T>
MutableBytes AsMutableBytes(T& layout) {
  return {reinterpret_cast<u8*>(&layout), sizeof(T)};
}

struct Layout;

// Bits are counted from the most significant bit of byte 0, as the vendor's headers count them.
struct Field {
  std::string_view name;
  u32 first_bit;
  u32 width;
  const Layout* nested;
};

struct Layout {
  std::string_view name;
  u32 size;
  std::span<const Field> fields;
};

namespace internal {

// Where a value of type T lives: bits kHi:kLo of the big-endian dword at kOffset. Wider values,
// byte arrays and nested layouts give the offset alone, and a bool gives one bit.
template <class T, u32 kOffset, u32 kHi = sizeof(T) * 8 - 1,
          u32 kLo = std::is_same_v<T, bool> ? kHi : 0>
struct Place {
  static constexpr bool kInDword = !std::is_class_v<T> && sizeof(T) <= 4;
  static constexpr u32 kWidth = kHi - kLo + 1;
  static constexpr u32 kFirstBit = kOffset * 8 + (kInDword ? 31 - kHi : 0);
  static_assert(std::is_class_v<T> || kOffset % 4 == 0);
  static_assert(kWidth <= sizeof(T) * 8);

  static constexpr u32 Mask() { return (~0U >> (31 - kHi)) & (~0U << kLo); }

  // A field within one byte needs no byte swap, and the compiler can then follow its value.
  static constexpr bool kInByte = kInDword && kHi / 8 == kLo / 8;
  static constexpr u32 ShiftInMemory() { return 24 - kLo / 8 * 8 + kLo % 8; }

  WICK_INLINE static T Get(const u32* words) {
    if constexpr (kInByte) {
      return static_cast<T>((words[kOffset / 4] & Be32(Mask())) >> ShiftInMemory());
    } else if constexpr (kInDword) {
      return static_cast<T>((Be32(words[kOffset / 4]) & Mask()) >> kLo);
    } else if constexpr (std::is_class_v<T>) {
      return Load<T>(reinterpret_cast<const u8*>(words) + kOffset);
    } else {
      return Be64(Load<u64>(words + kOffset / 4));
    }
  }

  WICK_INLINE static void Set(u32* words, const T& value) {
    if constexpr (kInByte) {
      u32& word = words[kOffset / 4];
      word = (word & Be32(~Mask())) | (static_cast<u32>(value) << ShiftInMemory() & Be32(Mask()));
    } else if constexpr (kInDword) {
      u32& word = words[kOffset / 4];
      word = (word & Be32(~Mask())) | Be32((static_cast<u32>(value) << kLo) & Mask());
    } else if constexpr (std::is_class_v<T>) {
      Store(reinterpret_cast<u8*>(words) + kOffset, value);
    } else {
      Store(words + kOffset / 4, Be64(value));
    }
  }

  static constexpr Field Describe(std::string_view name) {
    if constexpr (requires { T::kLayout; }) {
      return {name, kFirstBit, kWidth, &T::kLayout};
    } else {
      return {name, kFirstBit, kWidth, nullptr};
    }
  }
};

}  // namespace internal
}  // namespace wick::fw

// NOLINTBEGIN(bugprone-macro-parentheses)
// A table is a sequence of rows, (type, name, offset[, hi[, lo]]). Two macros take turns to walk
// it.
#define WICK_FW_PASTE_END(...) __VA_ARGS__##_END
#define WICK_FW_WALK(...) WICK_FW_PASTE_END(__VA_ARGS__)

#define WICK_FW_ACCESS(T, name, ...)                                                         \
  WICK_INLINE T name() const { return ::wick::fw::internal::Place<T, __VA_ARGS__>::Get(w); } \
  WICK_INLINE auto& set_##name(T value) {                                                    \
    ::wick::fw::internal::Place<T, __VA_ARGS__>::Set(w, value);                              \
    return *this;                                                                            \
  }
#define WICK_FW_ACCESS_A(...) WICK_FW_ACCESS(__VA_ARGS__) WICK_FW_ACCESS_B
#define WICK_FW_ACCESS_B(...) WICK_FW_ACCESS(__VA_ARGS__) WICK_FW_ACCESS_A
#define WICK_FW_ACCESS_A_END
#define WICK_FW_ACCESS_B_END

#define WICK_FW_ROW(T, name, ...) ::wick::fw::internal::Place<T, __VA_ARGS__>::Describe(#name),
#define WICK_FW_ROW_A(...) WICK_FW_ROW(__VA_ARGS__) WICK_FW_ROW_B
#define WICK_FW_ROW_B(...) WICK_FW_ROW(__VA_ARGS__) WICK_FW_ROW_A
#define WICK_FW_ROW_A_END
#define WICK_FW_ROW_B_END

#define WICK_FW_BODY(name, bytes, rows)                                              \
  ::wick::fw::u32 w[(bytes) / 4]{};                                                  \
  WICK_FW_WALK(WICK_FW_ACCESS_A rows)                                                \
  static constexpr ::wick::fw::Field kFields[] = {WICK_FW_WALK(WICK_FW_ROW_A rows)}; \
  static constexpr ::wick::fw::Layout kLayout = {name, bytes, kFields};

// Defines a struct of exactly the bytes that the device sees, with name() and set_name() per row.
// A setter keeps the bits that fit, so check ranges before calling it.
#define WICK_LAYOUT(Name, bytes, rows) \
  struct Name {                        \
    WICK_FW_BODY(#Name, bytes, rows)   \
  }
// NOLINTEND(bugprone-macro-parentheses)
