// The layouts of what software writes into steering memory, in the ConnectX-6 Dx's format.
#pragma once

#include "ethernet/steering_lookups.h"

namespace wick::emu::internal {

// An entry of format 0 or 1 has a mask, and its format is the high byte of its lookup. One of
// kWideFormat has a tag of 32 bytes, and the model knows only the lookup kAnyFrame for it.
inline constexpr u8 kLastMaskedFormat = 1, kWideFormat = 4;
inline constexpr u8 kAnyFrame = 0x0f;
// Where an entry's actions start. They end with its first half.
inline constexpr u32 kMaskedActionsOffset = 0x18, kWideActionsOffset = 0x14, kActionsEnd = 0x20;

enum class EntryAction : u8 {
  kNothing = 0x00,
  kCopy = 0x05,
  kSet = 0x06,
  kAdd = 0x07,
  kRemoveBytes = 0x08,
  kRemoveHeaders = 0x09,
  kInsertInline = 0x0a,
  kInsertReformat = 0x0b,
  kTag = 0x0c,
  kRunList = 0x0f,
};

namespace anchor {
inline constexpr u8 kStart = 0x00, kFirstVlan = 0x02, kNetwork = 0x07;
inline constexpr u8 kInnerLink = 0x13, kInnerNetwork = 0x19;
}  // namespace anchor

// A shift counts within 64 bits, of which the word that it names is the upper half.
inline constexpr u32 kShiftOfWord = 32;
inline constexpr u8 kInsertsTunnel = 1;

// clang-format off
// A frame that hits goes on to a hash table, whose address has its size as the lowest set bit.
// The entry says which bytes of which lookup pick the place in that table.
WICK_LAYOUT(SteeringEntry, 0x40,
  (u8,        format,         0x00, 31, 24)
  (u32,       counter,        0x00, 23, 0)
  (u8,        lookup,         0x04, 15, 8)
  (u8,        miss_39_32,     0x04, 7, 0)
  (u32,       miss_31_6,      0x08, 31, 6)
  (u8,        hashed_lookup,  0x0c, 15, 8)
  (u8,        hit_39_32,      0x0c, 7, 0)
  (u32,       hit_31_5,       0x10, 31, 5)
  (u16,       hashed_bytes,   0x14, 31, 16)
  (u8,        hashed_format,  0x14, 15, 15)
  (LookupTag, mask,           0x20)
  (LookupTag, tag,            0x30));

// An action has one word or two. Its offsets and sizes count pairs of bytes.
WICK_LAYOUT(ActionWords, 8,
  (EntryAction, action,        0, 31, 24)
  (u32,         flow_tag,      0, 23, 0)
  (u8,          list_length,   0, 23, 16)
  (u16,         list_index,    0, 15, 0)   // In units of 64 bytes.
  (u8,          start_anchor,  0, 21, 16)
  (u8,          end_anchor,    0, 13, 8)
  (u8,          remove_offset, 0, 13, 7)
  (u8,          remove_size,   0, 5, 0)
  (u8,          insert_offset, 0, 15, 9)
  (u8,          insert_size,   0, 8, 3)
  (u8,          insert_kind,   0, 2, 0)
  (u8,          target_word,   0, 23, 16)
  (u8,          target_shift,  0, 13, 8)
  (u8,          length,        0, 5, 0)    // In bits.
  (u32,         data,          4)
  (u8,          source_word,   4, 23, 16)
  (u8,          source_shift,  4, 13, 8));
// clang-format on

}  // namespace wick::emu::internal
