// The addresses by which steering entries lead to each other, and to the firmware's objects.
// Software learns them from capabilities and replies, so their values are the model's choice.
#pragma once

#include "wick/internal/wire/vocabulary.h"

namespace wick::emu::internal {

// A range of the memory that software fills.
struct SteeringRange {
  bool Holds(u64 address, u64 size) const {
    const u64 offset = address - start, all = u64{1} << log_size;
    return offset < all && size <= all - offset;
  }

  u64 start;
  u8 log_size;
};

// The sizes are the least that libmlx5 takes, but that of the action lists is the most that an
// entry can point into.
inline constexpr SteeringRange kEntryRange = {0x1'0000'0000, 26};
inline constexpr SteeringRange kActionRange = {0x1'1000'0000, 22};
inline constexpr SteeringRange kPatternRange = {0x1'2000'0000, 15};
inline constexpr u8 kLogSteeringBlock = 12;

// What a steering address leads to. An address that is of no other kind is a steering entry's.
enum class Station : u8 { kEntry, kDrop, kAllow, kMiss, kTir, kTable, kMeter, kSampler };

inline constexpr u64 kFirstStation = 0x2'0000'0000;
inline constexpr u32 kStationShift = 24, kLogEntryBytes = 6;

constexpr u64 AddressOf(Station station, u32 number = 0) {
  return kFirstStation | u64{static_cast<u8>(station)} << kStationShift | number << kLogEntryBytes;
}
constexpr Station StationAt(u64 address) {
  const u64 kind = (address - kFirstStation) >> kStationShift;
  return kind <= static_cast<u8>(Station::kSampler) ? static_cast<Station>(kind) : Station::kEntry;
}
constexpr u32 NumberAt(u64 address) { return address % (1U << kStationShift) >> kLogEntryBytes; }

}  // namespace wick::emu::internal
