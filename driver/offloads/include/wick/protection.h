// Keys that sign, check and encrypt blocks on their way between memory and the wire.
#pragma once

#include "wick/driver/qp.h"

namespace wick {
namespace internal {
struct BlockKeyState;
struct EncryptionKeyState;
}  // namespace internal

// The field that follows each block.
struct Signature {
  enum class Kind : uint8_t { kT10Dif, kT10DifWithChecksum, kCrc32, kCrc32c, kCrc64 };
  // A T10-DIF block is not checked if these of its tags are all ones.
  enum class Escape : uint8_t { kNone, kApplicationTag, kBothTags };

  uint32_t field_bytes() const { return kind == Kind::kCrc32 || kind == Kind::kCrc32c ? 4 : 8; }

  Kind kind = Kind::kT10Dif;
  uint32_t block_bytes = 512;  // Or 520, 4048, 4096 or 4160.
  // The default is the standard's: zero for T10-DIF, and ones for the CRCs.
  std::optional<bool> seed_is_ones{};
  uint16_t application_tag = 0;
  uint32_t reference_tag = 0;  // Of the first block.
  bool increments_reference_tag = true;
  Escape escape = Escape::kNone;
};

struct EncryptionKeyOptions {
  bool has_keytag = false;  // Eight bytes of it follow the two keys.
  // For an adapter that takes keys only wrapped. The key and this credential are then both wrapped,
  // as RFC 3394 says, by the adapter's import key.
  Bytes wrapped_credential{};
  uint32_t credential_id = 0, import_key_id = 0;
};

// A key for AES-XTS, which stays on the adapter. Any thread may use it.
class EncryptionKey : public internal::Handle<internal::EncryptionKeyState> {
 public:
  // `material` holds the key for data and the key for tweaks, of 16 or 32 bytes each.
  static absl::StatusOr<EncryptionKey> Create(const Pd& pd, Bytes material,
                                              const EncryptionKeyOptions& options = {});

 private:
  using Handle::Handle;
};

struct Encryption {
  const EncryptionKey* key = nullptr;  // It must outlive the transfers.
  uint32_t unit_bytes = 512;           // One of Signature's sizes.
  uint64_t first_tweak = 0;            // It grows by one with each unit.
  bool is_plain_in_memory = true;      // If not, it is the wire that carries plaintext.
  // Whether the fields on the encrypted side are inside the ciphertext, or follow it. In the latter
  // case the plain side has none.
  bool covers_signatures = true;
  std::array<uint8_t, 8> keytag{};
};

// Fields are checked on the side that the data comes from, and made for the other. If both sides
// have like fields, what they have in common is passed on as it came.
struct BlockFormat {
  std::optional<Signature> memory{}, wire{};
  uint8_t checked_bytes = 0xff;  // A bit for each byte of a field, the highest for the first.
  std::optional<Encryption> encryption{};
};

struct SignatureError {
  enum class Part : uint8_t { kGuard, kApplicationTag, kReferenceTag };

  absl::Status status() const;

  Part part = Part::kGuard;
  bool is_in_memory = false;
  uint64_t block = 0;
  uint64_t offset = 0;  // Of that block, on its side and counting fields.
  uint64_t expected = 0, actual = 0;
};

// The QpOptions::request_bytes that BlockKey::Map takes.
constexpr uint32_t BlockKeyRequestBytes(uint32_t pieces) { return KeyRequestBytes(pieces) + 128; }

// An indirect key with a BlockFormat. Its addresses and lengths count from zero, in the wire's
// bytes. One thread at a time may use it.
class BlockKey : public internal::Handle<internal::BlockKeyState> {
 public:
  static absl::StatusOr<BlockKey> Create(const Pd& pd, uint32_t max_pieces);

  // As Qp::Map. It takes up to three places in the QP's queue, and gives one completion.
  PostResult Map(Qp& qp, std::span<const Sge> pieces, const BlockFormat& format, Access access,
                 const PostOptions& options = {});

  // The first bad block since the last Map. The transfer itself succeeds all the same. Poll the
  // QP's CQs first, since the error comes through them.
  std::optional<SignatureError> TakeError();

  uint32_t key() const;
  Sge Slice(uint64_t offset, uint32_t length) const { return {offset, length, key()}; }
  RemoteAddress Remote(uint64_t offset = 0) const { return {offset, key()}; }

 private:
  using Handle::Handle;
};

}  // namespace wick
