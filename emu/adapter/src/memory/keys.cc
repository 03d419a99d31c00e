#include "memory/keys.h"

#include "memory/stage.h"

namespace wick::emu::internal {
namespace {

WICK_INLINE KeyFault CheckKey(const Mkey* mkey, u64 address, u64 length, const Access& access) {
  if (mkey == nullptr) return KeyFault::kUnknownKey;
  if (mkey->free) return KeyFault::kFree;
  if (mkey->pd.get() != access.pd) return KeyFault::kWrongPd;
  if (mkey->qpn != fw::kNoQpn && mkey->qpn != access.qpn) return KeyFault::kWrongQp;
  if ((mkey->rights & access.right) == 0) return KeyFault::kNoRight;
  const u64 offset = address - mkey->start;
  if ((offset > mkey->length || length > mkey->length - offset) && !mkey->length64) {
    return KeyFault::kOutOfBounds;
  }
  return KeyFault::kNone;
}

WICK_INLINE bool Translate(const Mkey& mkey, u64 address, bool write, u64& bus_address) {
  const u64 index = (address >> mkey.page_shift) - (mkey.start >> mkey.page_shift);
  const u64 entry = mkey.WordAt(index), page_mask = ~u64{0} << mkey.page_shift;
  bus_address = (entry & page_mask) | (address & ~page_mask);
  return (entry & (write ? fw::kMttWritable : fw::kMttReadable)) != 0;
}

// Maps a piece of payload while DMA is observed. It reports a read now, and has `out` report a
// write once it is filled. Null for a DMA fault.
WICK_COLD const u8* MapObserved(Dma& dma, u64 address, u32 length, const Access& access,
                                SpanList& out) {
  const bool write = access.right & right::kAnyWrite;
  u8* const host = dma.is_observed() ? dma.MapUncached(address, write) : nullptr;
  if (host == nullptr) return nullptr;
  const MutableBytes bytes(host, std::min<u32>(length, fw::kPageSize - address % fw::kPageSize));
  if ((!write || access.right == right::kAtomic) &&
      !dma.WillRead(address, bytes, Purpose::kPayload, access.qpn)) {
    return nullptr;
  }
  if (write) out.NewStage().AwaitWrite({&dma, address, bytes, access.qpn});
  return host;
}

WICK_INLINE KeyFault ResolveDirect(Dma& dma, const Mkey& mkey, u64 address, u32 length,
                                   const Access& access, SpanList& out) {
  const bool write = access.right & right::kAnyWrite;
  while (length > 0) {
    u64 bus_address = address;
    if (mkey.mode == fw::AccessMode::kMtt && !Translate(mkey, address, write, bus_address)) {
      return KeyFault::kNoTranslation;
    }
    const u8* host = dma.MapUnobserved(bus_address, write);
    if (host == nullptr) [[unlikely]]
      host = MapObserved(dma, bus_address, length, access, out);
    if (host == nullptr) [[unlikely]] {
      // A kernel would have made the entry absent when the memory went.
      return mkey.was_born_free && dma.HasVanished(bus_address) ? KeyFault::kNoTranslation
                                                                : KeyFault::kDma;
    }
    const u32 piece = std::min<u32>(length, fw::kPageSize - bus_address % fw::kPageSize);
    out.Append(host, piece);
    address += piece;
    length -= piece;
  }
  return KeyFault::kNone;
}

}  // namespace

void Mkey::Apply(const fw::MkeyContext& context, u64 mask) {
  namespace m = fw::umr_mask;
  straight_rights = 0;
  const auto apply_right = [&](u64 bit, u8 which, bool granted) {
    if (mask & bit) rights = granted ? rights | which : rights & ~which;
  };
  apply_right(m::kLocalRead, right::kLocalRead, context.lr());
  apply_right(m::kLocalWrite, right::kLocalWrite, context.lw());
  apply_right(m::kRemoteRead, right::kRemoteRead, context.rr());
  apply_right(m::kRemoteWrite, right::kRemoteWrite, context.rw());
  apply_right(m::kAtomic, right::kAtomic, context.a());
  if (mask & m::kLength) {
    length = context.len();
    length64 = context.length64();
  }
  if (mask & m::kPageSize) page_shift = context.log_page_size();
  if (mask & m::kStartAddress) start = context.start_addr();
  if (mask & m::kRemoteInvalidate) remote_invalidate = context.en_rinval();
  if (mask & m::kKey) variant = context.mkey_7_0();
  if (mask & m::kQpn) qpn = context.qpn();
  if (mask & m::kFree) free = context.free();
  if (mask & m::kRelaxedWrite) relaxed_write = context.relaxed_ordering_write();
  if (mask & m::kRelaxedRead) relaxed_read = context.relaxed_ordering_read();
  if (!protection) return;
  if (mask & m::kLength) protection->memory_length = length;
  if (mask & m::kBsfEnable) protection->is_enabled = context.bsf_en();
  if (mask & m::kSignatureErrors)
    protection->expected_error_count = context.expected_sigerr_count();
  transform = protection->is_enabled ? protection->format.transform.get() : nullptr;
  length = protection->memory_length;
  if (transform != nullptr) length = transform->WireBytes(length);
}

fw::MkeyContext Mkey::ToContext() const {
  return fw::WithMode({}, mode)
      .set_relaxed_ordering_write(relaxed_write)
      .set_relaxed_ordering_read(relaxed_read)
      .set_free(free)
      .set_umr_en(umr_enabled)
      .set_lr(rights & right::kLocalRead)
      .set_lw(rights & right::kLocalWrite)
      .set_rr(rights & right::kRemoteRead)
      .set_rw(rights & right::kRemoteWrite)
      .set_a(rights & right::kAtomic)
      .set_qpn(qpn)
      .set_mkey_7_0(variant)
      .set_length64(length64)
      .set_en_rinval(remote_invalidate)
      .set_pd(pd->number)
      .set_start_addr(device_memory ? device_memory->start + device_offset : start)
      .set_len(protection ? protection->memory_length : length)
      .set_bsf_en(protection && protection->is_enabled)
      .set_bsf_octword_size(protection ? protection->bsf_octwords : 0)
      .set_translations_octword_size(capacity)
      .set_log_page_size(page_shift);
}

void Mkey::StoreEntries(u64 octword, Bytes entries) {
  constexpr u64 kNearWords = 8192;
  straight_rights = 0;
  const u64 first = octword * 2, end = first + entries.size() / 8;
  const u64 near = mode == fw::AccessMode::kKlm ? end : std::min(end, kNearWords);
  if (first < near && table.size() < near) table.resize(near);
  for (u64 index = first; index < end; ++index) {
    const u64 word = fw::Be64(Load<u64>(&entries[(index - first) * 8]));
    if (index < table.size()) {
      table[index] = word;
    } else {
      const bool is_null =
          mode == fw::AccessMode::kKsm && index % 2 == 0 && static_cast<u32>(word) == kNullKey;
      far_table.Set(index, is_null ? 0 : word);
    }
  }
}

void Mkey::Straighten() {
  if (mode != fw::AccessMode::kMtt || free || length64 || length == 0 || table.empty()) return;
  const u64 pages = ((start + length - 1) >> page_shift) - (start >> page_shift) + 1;
  if (pages > table.size()) return;
  for (u64 i = 1; i < pages; ++i) {
    if (table[i] != table[0] + (i << page_shift)) return;
  }
  if (Translate(*this, start, /*write=*/false, bus_start)) straight_rights |= ~right::kAnyWrite;
  if (Translate(*this, start, /*write=*/true, bus_start)) straight_rights |= right::kAnyWrite;
}

const char* Describe(KeyFault fault) {
  switch (fault) {
    case KeyFault::kNone: return "no fault";
    case KeyFault::kUnknownKey: return "no such key exists";
    case KeyFault::kFree: return "the key is free: it was invalidated, or never given memory";
    case KeyFault::kWrongPd: return "the key belongs to another PD";
    case KeyFault::kWrongQp: return "the key is bound to another QP";
    case KeyFault::kNoRight: return "the key lacks the right for this access";
    case KeyFault::kOutOfBounds: return "the range lies outside the key's region";
    case KeyFault::kNoTranslation: return "the key has no page there, or none with that right";
    case KeyFault::kPastEntries: return "the indirect key's entries end before the range does";
    case KeyFault::kTooDeep: return "indirect keys are nested too deeply";
    case KeyFault::kLostInnerKey: return "the key is good, but the region behind it has gone";
    case KeyFault::kDma: return "the page is not mapped for DMA with that right";
    case KeyFault::kNoEncryptionKey: return "its PD has no such encryption key, or no longer";
    case KeyFault::kWrongKeytag: return "the keytag is not that of the encryption key";
    case KeyFault::kMidBlock: return "the write starts within a block, and continues no other";
    case KeyFault::kAbsentUnderTransform: return "a key with a BSF cannot wait for an absent page";
    case KeyFault::kRingNotMapped: return "its ring is not mapped for DMA";
    case KeyFault::kListTooShort: return "the message is longer than the WQE's buffers";
  }
  return "";
}

WICK_COLD std::string Keys::DescribeLastFault(KeyFault fault) const {
  if (fault >= KeyFault::kRingNotMapped) return Describe(fault);
  return absl::StrFormat(
      "%d bytes at %#x by key %#x%s: %s", last_fault_.length, last_fault_.address, last_fault_.key,
      fault > KeyFault::kDma ? absl::StrFormat(", in block %d", last_block_) : "", Describe(fault));
}

void Keys::NoteBadBlock(Mkey& mkey, const BadBlock& block, const Access& access) const {
  if (!dma_.is_peeking() && mkey.protection->TakeArming()) on_bad_block(mkey, block, access);
}

KeyFault Keys::Check(u32 key, u64 address, u64 length, const Access& access) const {
  const KeyFault fault = CheckKey(Find(key), address, length, access);
  if (fault != KeyFault::kNone) last_fault_ = {key, address, length};
  return fault;
}

u8* Keys::ResolveInPage(u32 key, u64 address, u32 length, const Access& access) {
  const Mkey* mkey = Find(key);
  const bool write = access.right & right::kAnyWrite;
  if (CheckKey(mkey, address, length, access) != KeyFault::kNone) return nullptr;
  u64 bus_address = address - mkey->start + mkey->bus_start;
  if ((mkey->straight_rights & access.right) == 0 &&
      (mkey->mode != fw::AccessMode::kMtt || !Translate(*mkey, address, write, bus_address))) {
    return nullptr;
  }
  if (bus_address % fw::kPageSize + length > fw::kPageSize) return nullptr;
  if (length == fw::kPageSize) dma_.ExpectPageAfter(bus_address);
  return dma_.MapUnobserved(bus_address, write);
}

WICK_APART KeyFault Keys::Resolve(u32 key, u64 address, u32 length, const Access& access,
                                  SpanList& out, u32 depth) {
  Mkey* const mkey = Find(key);
  KeyFault fault = CheckKey(mkey, address, length, access);
  if (fault == KeyFault::kNone) [[likely]] {
    if (mkey->mode >= fw::AccessMode::kKlm) [[unlikely]] {
      const u64 offset = address - mkey->start;
      fault = mkey->transform ? ResolveTransformed(*mkey, {offset, length}, access, out, depth)
                              : ResolveIndirect(*mkey, offset, length, access, out, depth);
    } else {
      fault = ResolveDirect(dma_, *mkey, address, length, access, out);
    }
  }
  if (fault != KeyFault::kNone) [[unlikely]] {
    if (key == kDumpFillKey && access.right <= right::kLocalWrite) {
      return ResolveDumpFill(length, access.right == right::kLocalWrite, out);
    }
    last_fault_ = {key, address, length};
    if (depth != 0 && fault <= KeyFault::kFree) return KeyFault::kLostInnerKey;
  }
  return fault;
}

KeyFault Keys::ResolveDumpFill(u32 length, bool write, SpanList& out) {
  static constexpr u8 kZeros[fw::kPageSize] = {};
  dump_.resize(sizeof(kZeros));
  for (u32 piece = 0; length > 0; length -= piece) {
    piece = std::min(length, fw::kPageSize);
    out.Append(write ? dump_.data() : kZeros, piece);
  }
  return KeyFault::kNone;
}

// The memory is resolved now, so that a fault shows before any byte has moved.
WICK_APART KeyFault Keys::ResolveTransformed(Mkey& mkey, Transform::Range range,
                                             const Access& access, SpanList& out, u32 depth) {
  if (access.right == right::kAtomic) return KeyFault::kNoRight;
  if (range.length == 0) return KeyFault::kNone;
  last_block_ = mkey.transform->BlockAt(range.offset);
  const StreamFormat& format = mkey.protection->format;
  if (format.encryption_key && format.encryption_key->expired()) return KeyFault::kNoEncryptionKey;
  if (format.has_wrong_keytag) return KeyFault::kWrongKeytag;
  const auto in_memory = access.right & right::kAnyWrite ? mkey.transform->TargetOf(range)
                                                         : mkey.transform->SourceOf(range);
  if (!in_memory) return KeyFault::kMidBlock;
  Stage& stage = out.NewStage();
  const KeyFault fault =
      ResolveIndirect(mkey, in_memory->offset, in_memory->length, access, stage.Open(), depth);
  if (fault == KeyFault::kNoTranslation) return KeyFault::kAbsentUnderTransform;
  if (fault != KeyFault::kNone) return fault;
  const Bytes staged = stage.Load({this, &mkey, range, access});
  out.Append(staged.data(), staged.size());
  return KeyFault::kNone;
}

WICK_APART KeyFault Keys::ResolveIndirect(const Mkey& mkey, u64 offset, u32 length, Access access,
                                          SpanList& out, u32 depth) {
  if (mkey.device_memory) {
    if (length != 0) out.Append(mkey.device_memory->bytes + mkey.device_offset + offset, length);
    return KeyFault::kNone;
  }
  if (depth == kMaxIndirection) return KeyFault::kTooDeep;
  // The outer key grants remote rights. The inner ones need only the matching local right.
  Access inner = access;
  inner.serves_peer |= access.right > right::kLocalWrite;
  inner.right = access.right & right::kAnyWrite ? right::kLocalWrite : right::kLocalRead;
  if (mkey.mode == fw::AccessMode::kKsm)
    return ResolveFixedSize(mkey, offset, length, inner, out, depth);
  if (mkey.table.size() >= 2 && static_cast<u32>(mkey.table[0]) == fw::kRepeatBlockMark) {
    return ResolveRepeated(mkey, offset, length, inner, out, depth);
  }
  for (size_t i = 0; i + 1 < mkey.table.size() && length > 0; i += 2) {
    const u64 size = SegmentLength(mkey.table[i] >> 32);
    if (offset >= size) {
      offset -= size;
      continue;
    }
    const auto piece = static_cast<u32>(std::min<u64>(length, size - offset));
    const KeyFault fault = Resolve(static_cast<u32>(mkey.table[i]), mkey.table[i + 1] + offset,
                                   piece, inner, out, depth + 1);
    if (fault != KeyFault::kNone) return fault;
    offset = 0;
    length -= piece;
  }
  return length == 0 ? KeyFault::kNone : KeyFault::kPastEntries;
}

// Each entry stands for one page of the key's size, and names a key and an address in that. They
// count from the key's start, aligned or not: UCX shifts a region's addresses that way.
KeyFault Keys::ResolveFixedSize(const Mkey& mkey, u64 offset, u32 length, const Access& access,
                                SpanList& out, u32 depth) {
  const u64 size = u64{1} << mkey.page_shift;
  while (length > 0) {
    const u64 index = offset >> mkey.page_shift;
    if (index >= mkey.capacity) return KeyFault::kPastEntries;
    const auto key = static_cast<u32>(mkey.WordAt(index * 2));
    if (key == 0 || key == kNullKey) return KeyFault::kNoTranslation;
    const auto piece = static_cast<u32>(std::min<u64>(length, size - offset % size));
    const KeyFault fault =
        Resolve(key, mkey.WordAt(index * 2 + 1) + offset % size, piece, access, out, depth + 1);
    if (fault != KeyFault::kNone) return fault;
    offset += piece;
    length -= piece;
  }
  return KeyFault::kNone;
}

// Each cycle takes a piece from every entry in turn, one stride further on than the last did.
KeyFault Keys::ResolveRepeated(const Mkey& mkey, u64 offset, u32 length, const Access& access,
                               SpanList& out, u32 depth) {
  const std::vector<u64>& words = mkey.table;
  const u64 cycle_bytes = words[0] >> 32, cycles = words[1] >> 32;
  const size_t end = 2 + size_t{static_cast<u16>(words[1])} * 2;
  if (cycle_bytes == 0 || end > words.size()) return KeyFault::kPastEntries;
  u64 cycle = offset / cycle_bytes;
  for (offset %= cycle_bytes; length > 0; ++cycle) {
    if (cycle >= cycles) return KeyFault::kPastEntries;
    const u32 length_before = length;
    for (size_t i = 2; i < end && length > 0; i += 2) {
      const u64 stride = words[i] >> 48, size = static_cast<u16>(words[i] >> 32);
      if (offset >= size) {
        offset -= size;
        continue;
      }
      const auto piece = static_cast<u32>(std::min<u64>(length, size - offset));
      const KeyFault fault =
          Resolve(static_cast<u32>(words[i]), words[i + 1] + cycle * stride + offset, piece, access,
                  out, depth + 1);
      if (fault != KeyFault::kNone) return fault;
      offset = 0;
      length -= piece;
    }
    if (length == length_before) return KeyFault::kPastEntries;
  }
  return KeyFault::kNone;
}

WICK_APART KeyFault Keys::Resolve(SegmentList segments, u64 offset, u32 length,
                                  const Access& access, SpanList& out) {
  for (u32 i = 0; length > 0;) {
    if (i >= segments.count) return KeyFault::kListTooShort;
    const u8* at = segments.bytes + size_t{i} * fw::kSegmentBytes;
    const auto header = Load<fw::InlineHeader>(at);
    const auto segment = Load<fw::DataSegment>(at);
    if (segments.is_receive && segment.lkey() == fw::kEndOfListKey) return KeyFault::kListTooShort;
    const bool is_inline = header.is_inline() && !segments.is_receive;
    const u64 size = is_inline ? header.byte_count() : SegmentLength(segment.byte_count());
    i += is_inline ? fw::InlineSegments(header.byte_count()) : 1;
    if (offset >= size) {
      offset -= size;
      continue;
    }
    const auto piece = static_cast<u32>(std::min<u64>(length, size - offset));
    if (is_inline) {
      out.Append(at + sizeof(header) + offset, piece);
    } else if (const KeyFault fault =
                   Resolve(segment.lkey(), segment.addr() + offset, piece, access, out);
               fault != KeyFault::kNone) {
      return fault;
    }
    offset = 0;
    length -= piece;
  }
  return KeyFault::kNone;
}

}  // namespace wick::emu::internal
