// AES-XTS, and the keys that it takes.
#pragma once

#include <openssl/types.h>

#include <memory>
#include <vector>

#include "absl/numeric/int128.h"
#include "protection/filter.h"

namespace wick::emu::internal {

class XtsKey {
 public:
  // Both keys of XTS, of 16 or 32 bytes each. They must differ.
  explicit XtsKey(Bytes keys);

  // Encrypts or decrypts a data unit, or the start of one in multiples of 16 bytes.
  void Run(bool encrypts, absl::uint128 tweak, Bytes in, u8* out) const;

 private:
  // OpenSSL's contexts for decrypting and for encrypting, in that order.
  std::array<std::shared_ptr<EVP_CIPHER_CTX>, 2> contexts_;
};

class Cipher final : public Filter {
 public:
  // The key must still exist whenever it runs.
  Cipher(const XtsKey* key, bool encrypts, u32 unit_bytes, absl::uint128 first_tweak)
      : Filter(unit_bytes, unit_bytes), key_(key), encrypts_(encrypts), first_tweak_(first_tweak) {}

  void Run(u64 index, Bytes in, u8* out, std::optional<BadBlock>& bad) const override;

 private:
  u32 YieldOfPart(u32 in) const override;
  u32 NeedOfPart(u32 out) const override;
  // How much of a unit comes before the bytes that ciphertext stealing joins.
  u32 independent_bytes() const;

  const XtsKey* key_;
  bool encrypts_;
  absl::uint128 first_tweak_;
};

// Undoes the key wrapping of RFC 3394, under a key of 32 bytes. Empty if that was not its key.
std::vector<u8> Unwrap(Bytes wrapping_key, Bytes wrapped);

}  // namespace wick::emu::internal
