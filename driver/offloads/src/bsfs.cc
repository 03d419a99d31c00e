#include "bsfs.h"

namespace wick::internal {
namespace {

// The adapter's code for a size of block. Zero if it has none.
uint8_t SelectorOf(uint32_t block_bytes) {
  const auto* found = std::ranges::find(fw::kSelectedBlockBytes, block_bytes);
  return found != std::end(fw::kSelectedBlockBytes) ? found - fw::kSelectedBlockBytes : 0;
}

bool SeedIsOnes(const Signature& side) { return side.seed_is_ones.value_or(!IsDif(side)); }

bool IsOffered(const std::optional<Signature>& side, const fw::GeneralCaps& caps) {
  return !side || (SelectorOf(side->block_bytes) != 0 && side->kind <= Signature::Kind::kCrc64 &&
                   (side->block_bytes != 4048 || caps.sig_block_4048()) &&
                   (side->kind != Signature::Kind::kCrc32c || caps.sig_crc32c()) &&
                   (side->kind != Signature::Kind::kCrc64 || caps.sig_crc64_xp10()));
}

uint8_t CrcFormatOf(const Signature& side) {
  if (IsDif(side)) return 0;
  const uint8_t kind = side.kind == Signature::Kind::kCrc32    ? fw::kCrc32Format
                       : side.kind == Signature::Kind::kCrc32c ? fw::kCrc32cFormat
                                                               : fw::kCrc64Format;
  return kind | fw::kCrcOfEachBlock | (SeedIsOnes(side) ? 0 : fw::kCrcFromZero);
}

fw::DifFormat DifFormatOf(const Signature& side) {
  if (!IsDif(side)) return {};
  return fw::DifFormat()
      .set_valid(true)
      .set_refresh(true)
      .set_repeats(true)
      .set_guard_type(side.kind == Signature::Kind::kT10Dif ? fw::kDifCrc : fw::kDifChecksum)
      .set_seed_is_ones(SeedIsOnes(side))
      .set_app_tag(side.application_tag)
      .set_app_tag_mask(UINT16_MAX)
      .set_ref_tag(side.reference_tag)
      .set_increments_ref_tag(side.increments_reference_tag)
      .set_app_escape(side.escape == Signature::Escape::kApplicationTag)
      .set_app_ref_escape(side.escape == Signature::Escape::kBothTags);
}

bool HaveLikeFields(const Signature& a, const Signature& b) {
  return a.block_bytes == b.block_bytes && (a.kind == b.kind || (IsDif(a) && IsDif(b)));
}

// The bytes that like fields have in common.
uint8_t CommonBytes(const Signature& a, const Signature& b) {
  const bool same_guard = a.kind == b.kind && SeedIsOnes(a) == SeedIsOnes(b);
  if (!IsDif(a)) return same_guard ? 0xff00 >> a.field_bytes() : 0;
  const bool same_references = a.reference_tag == b.reference_tag &&
                               a.increments_reference_tag == b.increments_reference_tag;
  return (same_guard ? 0xc0 : 0) | (a.application_tag == b.application_tag ? 0x30 : 0) |
         (same_references ? 0x0f : 0);
}

}  // namespace

bool IsDif(const Signature& signature) {
  return signature.kind <= Signature::Kind::kT10DifWithChecksum;
}

std::optional<fw::SignatureBsf> SignatureBsfOf(const BlockFormat& format,
                                               const fw::GeneralCaps& caps, uint32_t memory_psv,
                                               uint32_t wire_psv) {
  const auto& memory = format.memory;
  const auto& wire = format.wire;
  if (!IsOffered(memory, caps) || !IsOffered(wire, caps)) return std::nullopt;
  auto bsf = fw::SignatureBsf()
                 .set_bsf_size(format.encryption ? fw::kBsfOfTwo : fw::kBsfAlone)
                 .set_raw_data_size(UINT32_MAX)
                 .set_check_mask(memory || wire ? format.checked_bytes : 0);
  if (memory) {
    bsf.set_memory_selector(SelectorOf(memory->block_bytes))
        .set_memory_format(CrcFormatOf(*memory))
        .set_memory_dif(DifFormatOf(*memory))
        .set_memory_psv(memory_psv);
  }
  if (wire) {
    bsf.set_wire_selector(SelectorOf(wire->block_bytes))
        .set_wire_format(CrcFormatOf(*wire))
        .set_wire_dif(DifFormatOf(*wire))
        .set_wire_psv(wire_psv);
  }
  if (memory && wire && HaveLikeFields(*memory, *wire))
    bsf.set_same_blocks(true).set_copy_mask(CommonBytes(*memory, *wire));
  return bsf;
}

std::optional<fw::CryptoBsf> CryptoBsfOf(const BlockFormat& format, const Encryption& encryption,
                                         uint32_t dek) {
  using enum fw::CryptoOrder;
  const bool encrypts = encryption.is_plain_in_memory, covers = encryption.covers_signatures;
  if (SelectorOf(encryption.unit_bytes) == 0 ||
      (!covers && (encrypts ? format.memory : format.wire)))
    return std::nullopt;
  return fw::CryptoBsf()
      .set_bsf_size(fw::kBsfOfTwo)
      .set_bsf_type(fw::kCryptoBsf)
      .set_order(encrypts ? (covers ? kSignThenEncrypt : kEncryptThenSign)
                          : (covers ? kDecryptThenSign : kSignThenDecrypt))
      .set_raw_data_size(UINT32_MAX)
      .set_unit_selector(SelectorOf(encryption.unit_bytes))
      .set_tweak(std::bit_cast<fw::ByteArray<16>>(
          std::array{uint64_t{0}, fw::Be64(encryption.first_tweak)}))
      .set_dek_id(dek)
      .set_keytag(fw::Be64(std::bit_cast<uint64_t>(encryption.keytag)));
}

fw::PsvSegment PsvSegmentOf(const Signature& signature, uint32_t psv) {
  const uint32_t seed = SeedIsOnes(signature) ? UINT32_MAX : 0;
  auto segment = fw::PsvSegment().set_psvn(psv);
  if (IsDif(signature))
    return segment.set_transient_sig(seed << 16 | signature.application_tag)
        .set_ref_tag(signature.reference_tag);
  return segment.set_transient_sig(seed).set_ref_tag(
      signature.kind == Signature::Kind::kCrc64 ? seed : 0);
}

}  // namespace wick::internal
