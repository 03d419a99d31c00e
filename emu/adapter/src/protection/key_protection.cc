// Reads BSFs.
#include "protection/key_protection.h"

#include "absl/strings/str_format.h"
#include "protection/signature.h"

namespace wick::emu::internal {
namespace {

using Guard = FieldFormat::Guard;

// Thrown while reading, with the rule that is broken.
struct BadBsf {
  std::string rule;
};

void Expect(bool holds, const char* rule) {
  if (!holds) throw BadBsf{rule};
}

struct Sides {
  std::optional<FieldFormat> memory, wire;
};

void AddSignatures(const std::optional<FieldFormat>& from, const std::optional<FieldFormat>& to,
                   const fw::SignatureBsf& bsf, Transform::Filters& filters) {
  const auto add = [&](const auto& checked, const auto& made, u8 copy_mask) {
    filters.push_back(std::make_unique<Signature>(checked, made, bsf.check_mask(), copy_mask));
  };
  if (bsf.same_blocks()) return add(from, to, bsf.copy_mask());
  if (from) add(from, std::nullopt, 0);
  if (to) add(std::nullopt, to, 0);
}

class BsfReader {
 public:
  BsfReader(const Pd* pd, const ProtectionObjects& objects, const fw::GeneralCaps& caps)
      : pd_(pd), objects_(objects), caps_(caps) {}

  void ReadSignature(const fw::SignatureBsf& bsf) {
    Expect(bsf.bsf_size() >= fw::kBsfAlone, "only BSFs with their formats inline are offered");
    const u8 wire_selector = bsf.same_blocks() ? bsf.memory_selector() : bsf.wire_selector();
    Sides sides = {
        Side(bsf.memory_selector(), bsf.memory_format(), bsf.memory_dif(), bsf.memory_psv()),
        Side(wire_selector, bsf.wire_format(), bsf.wire_dif(), bsf.wire_psv())};
    if (sides.memory) sides.memory->is_in_memory = true;
    Expect(!bsf.same_blocks() ||
               (sides.memory && sides.wire && sides.memory->bytes() == sides.wire->bytes()),
           "the BSF says that both sides have the same blocks, but their fields differ");
    AddSignatures(sides.memory, sides.wire, bsf, to_wire_);
    AddSignatures(sides.wire, sides.memory, bsf, to_memory_);
  }

  void ReadCrypto(const fw::CryptoBsf& bsf) {
    using enum fw::CryptoOrder;
    const fw::CryptoOrder order = bsf.order();
    Expect(bsf.standard() == 0 && order <= kSignThenDecrypt,
           "the crypto BSF has an unknown order, or another standard than AES-XTS");
    const bool encrypts = order == kSignThenEncrypt || order == kEncryptThenSign;
    const bool is_at_wire = order == kSignThenEncrypt || order == kSignThenDecrypt;
    const XtsKey* key = FindKey(bsf);
    const u32 unit = BlockBytes(bsf.unit_selector());
    to_wire_.insert(is_at_wire ? to_wire_.end() : to_wire_.begin(),
                    std::make_unique<Cipher>(key, encrypts, unit, TweakOf(bsf)));
    to_memory_.insert(is_at_wire ? to_memory_.begin() : to_memory_.end(),
                      std::make_unique<Cipher>(key, !encrypts, unit, TweakOf(bsf)));
  }

  StreamFormat Finish() && {
    if (!to_wire_.empty()) {
      format_.transform = std::make_unique<Transform>(std::move(to_wire_), std::move(to_memory_));
    }
    return std::move(format_);
  }

 private:
  static u32 BlockBytes(u8 selector) {
    Expect(selector < std::size(fw::kSelectedBlockBytes) && fw::kSelectedBlockBytes[selector] != 0,
           "the BSF selects a size of block that is not offered");
    return fw::kSelectedBlockBytes[selector];
  }

  Guard CrcOf(u8 format) const {
    Expect(format & fw::kCrcOfEachBlock, "a CRC of a whole transfer is not offered");
    const u8 kind = format & ~(fw::kCrcFromZero | fw::kCrcOfEachBlock);
    if (kind == fw::kCrc32cFormat && caps_.sig_crc32c()) return Guard::kCrc32c;
    if (kind == fw::kCrc64Format && caps_.sig_crc64_xp10()) return Guard::kCrc64;
    Expect(kind == fw::kCrc32Format, "the BSF selects a format that is not offered");
    return Guard::kCrc32;
  }

  std::optional<FieldFormat> Side(u8 selector, u8 format, const fw::DifFormat& dif,
                                  u32 psvn) const {
    if (format == 0 && !dif.valid()) return std::nullopt;
    Expect(caps_.sho(), "signatures need the capability sho");
    const Psv* psv = objects_.psvs.Find(psvn);
    if (psv == nullptr || psv->pd.get() != pd_) {
      throw BadBsf{
          absl::StrFormat("the BSF names PSV %#x, which the key's PD does not have", psvn)};
    }
    FieldFormat side = {
        .data_bytes = BlockBytes(selector), .dif = dif, .first_ref_tag = psv->ref_tag};
    Expect(side.data_bytes != 4048 || caps_.sig_block_4048(), "that size needs sig_block_4048");
    if (format != 0) {
      side.guard = CrcOf(format);
      side.seed_is_ones = (format & fw::kCrcFromZero) == 0;
    } else {
      Expect(dif.guard_type() == fw::kDifCrc || dif.guard_type() == fw::kDifChecksum,
             "the guard of T10-DIF is neither a CRC nor a checksum");
      side.guard = dif.guard_type() == fw::kDifCrc ? Guard::kDifCrc : Guard::kDifChecksum;
      side.seed_is_ones = dif.seed_is_ones();
    }
    return side;
  }

  const XtsKey* FindKey(const fw::CryptoBsf& bsf) {
    format_.encryption_key.emplace();
    const Dek* dek = objects_.deks.Find(bsf.dek_id());
    if (dek == nullptr || dek->pd.get() != pd_) return nullptr;
    format_.encryption_key = dek->key;
    format_.has_wrong_keytag = dek->keytag.value_or(bsf.keytag()) != bsf.keytag();
    return dek->key.get();
  }

  absl::uint128 TweakOf(const fw::CryptoBsf& bsf) const {
    const auto [first, second] = std::bit_cast<std::array<u64, 2>>(bsf.tweak());
    return caps_.aes_xts_multi_block_be_tweak()
               ? absl::MakeUint128(fw::Be64(first), fw::Be64(second))
               : absl::MakeUint128(second, first);
  }

  const Pd* pd_;
  const ProtectionObjects& objects_;
  const fw::GeneralCaps& caps_;
  Transform::Filters to_wire_, to_memory_;
  StreamFormat format_;
};

}  // namespace

std::string KeyProtection::Configure(Bytes bsfs, const Pd* pd, const ProtectionObjects& objects,
                                     const fw::GeneralCaps& caps) try {
  constexpr size_t kBsfBytes = sizeof(fw::SignatureBsf);
  Expect(bsfs.size() == kBsfBytes || bsfs.size() == 2 * kBsfBytes, "a BSF has 64 bytes");
  Expect(bsfs.size() <= size_t{bsf_octwords} * fw::kSegmentBytes,
         "the BSFs are longer than the key's bsf_octword_size");
  BsfReader reader(pd, objects, caps);
  const auto last = Load<fw::CryptoBsf>(bsfs.last(kBsfBytes).data());
  const bool encrypts = last.bsf_type() == fw::kCryptoBsf;
  Expect(encrypts || bsfs.size() == kBsfBytes, "the second of two BSFs must be for encryption");
  Expect(!encrypts || may_encrypt, "the key was created without crypto_en");
  if (!encrypts || bsfs.size() > kBsfBytes)
    reader.ReadSignature(Load<fw::SignatureBsf>(bsfs.data()));
  if (encrypts) reader.ReadCrypto(last);
  format = std::move(reader).Finish();
  return {};
} catch (BadBsf& bad) {
  return std::move(bad.rule);
}

}  // namespace wick::emu::internal
