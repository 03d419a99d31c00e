#include "protection/signature.h"

#include <isa-l/crc.h>

#include "wick/internet.h"

namespace wick::emu::internal {
namespace {

constexpr u64 kDifGuardBits = u64{0xffff} << 48, kAppTagBits = u64{0xffff} << 32;
constexpr u64 kRefTagBits = 0xffffffff;

// ISA-L has this polynomial only from version 2.31 on.
u64 Crc64Xp10(u64 seed, Bytes data) {
  static constexpr auto kTable = [] {
    constexpr u64 kReflectedPolynomial = 0x9a6c9329ac4bc9b5;
    std::array<u64, 256> table{};
    for (u64 byte = 0; byte < table.size(); ++byte) {
      u64& crc = table[byte] = byte;
      for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ (crc & 1 ? kReflectedPolynomial : 0);
    }
    return table;
  }();
  for (const u8 byte : data) seed = seed >> 8 ^ kTable[static_cast<u8>(seed ^ byte)];
  return ~seed;
}

// The reflected CRCs are stored with their lowest byte first.
u64 GuardOf(FieldFormat::Guard guard, u64 seed, Bytes data) {
  using enum FieldFormat::Guard;
  switch (guard) {
    case kDifCrc: return u64{crc16_t10dif(seed, data.data(), data.size())} << 48;
    case kDifChecksum: return ~u64{wick::internal::InternetSum(data, seed)} << 48;
    case kCrc32: return u64{crc32_ieee(~seed, data.data(), data.size())} << 32;
    case kCrc32c:
      return u64{fw::Be32(
                 ~crc32_iscsi(const_cast<u8*>(data.data()), static_cast<int>(data.size()), seed))}
             << 32;
    case kCrc64: return fw::Be64(Crc64Xp10(seed, data));
  }
  return 0;
}

u64 BitsOf(u8 byte_mask) {
  u64 bits = 0;
  for (int byte = 0; byte < 8; ++byte) bits |= byte_mask >> byte & 1 ? u64{0xff} << 8 * byte : 0;
  return bits;
}

u32 DataBytes(const std::optional<FieldFormat>& from, const std::optional<FieldFormat>& to) {
  return from ? from->data_bytes : to ? to->data_bytes : 0;
}

u32 FieldBytes(const std::optional<FieldFormat>& format) { return format ? format->bytes() : 0; }

}  // namespace

u64 FieldFormat::TagsFor(u64 index) const {
  if (!is_dif()) return 0;
  const u32 ref_tag = *first_ref_tag + (dif.increments_ref_tag() ? index : 0);
  return u64{dif.app_tag()} << 32 | ref_tag;
}

u64 FieldFormat::FieldFor(Bytes data, u64 index) const {
  return GuardOf(guard, seed_is_ones ? ~u64{0} : 0, data) | TagsFor(index);
}

u64 FieldFormat::CopyAndSign(Bytes data, u64 index, u8* out) const {
  if (guard != Guard::kDifCrc) {
    std::ranges::copy(data, out);
    return FieldFor(data, index);
  }
  const u64 crc = crc16_t10dif_copy(seed_is_ones ? UINT16_MAX : 0, out,
                                    const_cast<u8*>(data.data()), data.size());
  return crc << 48 | TagsFor(index);
}

Signature::Signature(std::optional<FieldFormat> from, std::optional<FieldFormat> to, u8 check_mask,
                     u8 copy_mask)
    : Filter(DataBytes(from, to) + FieldBytes(from), DataBytes(from, to) + FieldBytes(to)),
      from_(std::move(from)),
      to_(std::move(to)),
      data_bytes_(DataBytes(from_, to_)),
      checked_bits_(BitsOf(check_mask)),
      copied_bits_(BitsOf(copy_mask)) {}

std::optional<BadBlock> Signature::Check(const FieldFormat& format, Bytes data, u64 index,
                                         u64 found) const {
  u64 checked = checked_bits_;
  if (format.is_dif()) {
    const u64 escape = format.dif.app_ref_escape() ? kAppTagBits | kRefTagBits
                       : format.dif.app_escape()   ? kAppTagBits
                                                   : 0;
    if (escape != 0 && (found & escape) == escape) return std::nullopt;
    checked &= ~kAppTagBits | u64{format.dif.app_tag_mask()} << 32;
  }
  if (checked == 0) return std::nullopt;
  const u64 expected = format.FieldFor(data, index), wrong = (expected ^ found) & checked;
  if (wrong == 0) return std::nullopt;
  using enum BadBlock::Part;
  const auto part = !format.is_dif() || (wrong & kDifGuardBits) != 0 ? kGuard
                    : (wrong & kAppTagBits) != 0                     ? kApplicationTag
                                                                     : kReferenceTag;
  return BadBlock{part, format.is_in_memory, index, (index + 1) * block_in - 1, expected, found};
}

void Signature::Run(u64 index, Bytes in, u8* out, std::optional<BadBlock>& bad) const {
  for (; in.size() >= block_in; in = in.subspan(block_in), out += block_out, ++index) {
    const Bytes data = in.first(data_bytes_);
    u64 found = 0;
    if (from_) {
      std::memcpy(&found, &in[data_bytes_], from_->bytes());
      found = fw::Be64(found);
      if (!bad) bad = Check(*from_, data, index, found);
    }
    if (!to_) {
      std::ranges::copy(data, out);
      continue;
    }
    const u64 field =
        fw::Be64((to_->CopyAndSign(data, index, out) & ~copied_bits_) | (found & copied_bits_));
    to_->bytes() == sizeof(u64) ? Store(out + data_bytes_, field)
                                : Store(out + data_bytes_, static_cast<u32>(field));
  }
  std::copy_n(in.begin(), YieldOfPart(in.size()), out);
}

}  // namespace wick::emu::internal
