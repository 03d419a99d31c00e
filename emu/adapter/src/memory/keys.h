// Memory keys: who may touch what, and where it is.
#pragma once

#include "core/core.h"
#include "core/object_table.h"
#include "memory/device_memory.h"
#include "memory/span_list.h"
#include "memory/sparse_table.h"
#include "protection/key_protection.h"
#include "wick/fw/contexts.h"
#include "wick/fw/wqe.h"

namespace wick::emu::internal {

struct Pd : Object {};

// User memory that the kernel pinned for rings and keys.
struct Umem : Object {
  std::vector<u64> entries;  // Page addresses, with their access bits.
  u32 page_shift = 0;
  u32 page_offset = 0;
};

namespace right {
inline constexpr u8 kLocalRead = 1, kLocalWrite = 2, kRemoteRead = 4, kRemoteWrite = 8,
                    kAtomic = 16;
inline constexpr u8 kAnyWrite = kLocalWrite | kRemoteWrite | kAtomic;
}  // namespace right

// Stands in a fixed-size indirect key where there is no memory yet. No key has the value.
inline constexpr u32 kNullKey = 0x200;
// A local buffer of any address and size, which reads as zeros and discards what is written.
inline constexpr u32 kDumpFillKey = 0x700;

struct Mkey : Object {
  // Takes from a context the parts that a UMR mask names. The caller sees to the PD.
  void Apply(const fw::MkeyContext& context, u64 mask);
  fw::MkeyContext ToContext() const;
  // Copies big-endian entries to a position counted in 16-byte units.
  void StoreEntries(u64 octword, Bytes entries);
  // Sets straight_rights, if the table's pages are contiguous. Apply and StoreEntries clear it.
  void Straighten();
  WICK_INLINE u64 WordAt(u64 index) const {
    return index < table.size() ? table[index] : far_table.At(index);
  }

  u64 start = 0;
  u64 length = 0;
  u64 bus_start = 0;
  Ref<Pd> pd;
  u32 qpn = fw::kNoQpn;
  u8 variant = 0;
  u8 rights = 0;
  // An access with one of these rights may skip the table, since the pages follow each other from
  // bus_start on.
  u8 straight_rights = 0;
  u8 page_shift = 0;
  fw::AccessMode mode = fw::AccessMode::kMtt;
  bool free = false;
  bool length64 = false;
  bool umr_enabled = false;
  // A key that was created free gets and loses its pages by UMR, as an on-demand one does.
  bool was_born_free = false;
  bool remote_invalidate = false;
  // Only stored, since the model never reorders its accesses.
  bool relaxed_write = false, relaxed_read = false;
  u32 capacity = 0;  // In 16-byte units.
  // One word for each MTT entry, or two for each indirect one. Entries never written are absent.
  std::vector<u64> table;
  // The words beyond `table`, which UMRs have written far into a large key.
  SparseTable far_table;
  Ref<Umem> umem;
  // A key on device memory counts its addresses from zero, at this offset in the block.
  Ref<DeviceMemoryBlock> device_memory;
  u32 device_offset = 0;
  // Only an indirect key may have protection, which owns the transform. While there is a transform,
  // the key's length and addresses count the bytes on the wire.
  std::unique_ptr<KeyProtection> protection;
  Transform* transform = nullptr;
};

enum class KeyFault : u8 {
  kNone,
  kUnknownKey,
  kFree,
  kWrongPd,
  kWrongQp,
  kNoRight,
  kOutOfBounds,
  kNoTranslation,
  kPastEntries,
  kTooDeep,
  kLostInnerKey,
  kDma,
  kNoEncryptionKey,
  kWrongKeytag,
  kMidBlock,
  kAbsentUnderTransform,
  kRingNotMapped,
  kListTooShort,
};

const char* Describe(KeyFault fault);

// Who wants memory, and for what.
struct Access {
  const Pd* pd;
  u32 qpn;
  u8 right;
  bool serves_peer = false;  // Set where a local right stands for a receive, or for a remote right.
};

// The data segments of a WQE, copied out of its ring.
struct SegmentList {
  const u8* bytes = nullptr;
  u32 count = 0;
  bool is_receive = false;  // It may end early, and holds nothing inline.
};

class Keys {
 public:
  static constexpr u32 kMaxIndirection = 4;

  Keys(Dma& dma, const Numbering& numbering) : table("mkey", numbering), dma_(dma) {}

  // Null unless the key byte matches too.
  Mkey* Find(u32 key) const {
    Mkey* mkey = table.Find(key >> 8);
    return mkey != nullptr && mkey->variant == static_cast<u8>(key) ? mkey : nullptr;
  }

  KeyFault Check(u32 key, u64 address, u64 length, const Access& access) const;
  // A short cut for a range within one page of an ordinary key. If it gives null, Resolve has
  // the answer.
  u8* ResolveInPage(u32 key, u64 address, u32 length, const Access& access);
  // Checks a range and appends its host memory to `out`.
  KeyFault Resolve(u32 key, u64 address, u32 length, const Access& access, SpanList& out,
                   u32 depth = 0);
  // Resolves `length` bytes, from `offset` on, of what a WQE's segments describe.
  KeyFault Resolve(SegmentList segments, u64 offset, u32 length, const Access& access,
                   SpanList& out);

  // The key and range behind the latest fault, for reports.
  std::string DescribeLastFault(KeyFault fault) const;

  WICK_COLD void NoteBadBlock(Mkey& mkey, const BadBlock& block, const Access& access) const;

  ObjectTable<Mkey> table;
  // Told of a key's first bad block after each arming.
  std::function<void(const Mkey&, const BadBlock&, const Access&)> on_bad_block;

 private:
  WICK_COLD KeyFault ResolveDumpFill(u32 length, bool write, SpanList& out);
  KeyFault ResolveTransformed(Mkey& mkey, Transform::Range range, const Access& access,
                              SpanList& out, u32 depth);
  KeyFault ResolveIndirect(const Mkey& mkey, u64 offset, u32 length, Access access, SpanList& out,
                           u32 depth);
  KeyFault ResolveFixedSize(const Mkey& mkey, u64 offset, u32 length, const Access& access,
                            SpanList& out, u32 depth);
  KeyFault ResolveRepeated(const Mkey& mkey, u64 offset, u32 length, const Access& access,
                           SpanList& out, u32 depth);

  struct Range {
    u32 key;
    u64 address;
    u64 length;
  };

  Dma& dma_;
  mutable Range last_fault_{};
  u64 last_block_ = 0;  // That of the latest range through a transform.
  std::vector<u8> dump_;
};

constexpr u64 SegmentLength(u32 byte_count) { return byte_count == 0 ? u64{1} << 31 : byte_count; }

}  // namespace wick::emu::internal
