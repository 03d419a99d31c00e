// Checks, strips and adds the field that follows each block of data.
#pragma once

#include <memory>

#include "protection/filter.h"
#include "wick/fw/protection.h"

namespace wick::emu::internal {

// The fields of one side of a key.
struct FieldFormat {
  enum class Guard : u8 { kDifCrc, kDifChecksum, kCrc32, kCrc32c, kCrc64 };

  u32 bytes() const { return guard == Guard::kCrc32 || guard == Guard::kCrc32c ? 4 : 8; }
  bool is_dif() const { return guard <= Guard::kDifChecksum; }
  // The field that follows a block with this data and index, with its first byte highest.
  u64 FieldFor(Bytes data, u64 index) const;
  // Gives what FieldFor does, and copies the data to `out`. For T10-DIF's CRC one pass does both.
  u64 CopyAndSign(Bytes data, u64 index, u8* out) const;
  u64 TagsFor(u64 index) const;

  Guard guard{};
  bool seed_is_ones = false;
  bool is_in_memory = false;
  u32 data_bytes = 0;
  fw::DifFormat dif{};
  std::shared_ptr<const u32> first_ref_tag{};  // It lies in a PSV, which is set after the BSF.
};

class Signature final : public Filter {
 public:
  // If it has both formats, their blocks are alike. The masks are a BSF's.
  Signature(std::optional<FieldFormat> from, std::optional<FieldFormat> to, u8 check_mask,
            u8 copy_mask);

  void Run(u64 index, Bytes in, u8* out, std::optional<BadBlock>& bad) const override;

 private:
  u32 YieldOfPart(u32 in) const override { return std::min(in, data_bytes_); }
  u32 NeedOfPart(u32 out) const override { return out < data_bytes_ ? out : block_in; }
  std::optional<BadBlock> Check(const FieldFormat& format, Bytes data, u64 index, u64 found) const;

  const std::optional<FieldFormat> from_, to_;
  const u32 data_bytes_;
  const u64 checked_bits_, copied_bits_;
};

}  // namespace wick::emu::internal
