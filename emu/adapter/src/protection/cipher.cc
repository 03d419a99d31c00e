#include "protection/cipher.h"

#include <openssl/err.h>
#include <openssl/evp.h>

#include <stdexcept>

namespace wick::emu::internal {
namespace {

constexpr u32 kAesBytes = 16;

std::shared_ptr<EVP_CIPHER_CTX> NewContext(const EVP_CIPHER* cipher, Bytes key, bool encrypts) {
  std::shared_ptr<EVP_CIPHER_CTX> context(EVP_CIPHER_CTX_new(), EVP_CIPHER_CTX_free);
  if (!context ||
      EVP_CipherInit_ex(context.get(), cipher, nullptr, key.data(), nullptr, encrypts) != 1) {
    ERR_clear_error();
    throw std::runtime_error(std::string("OpenSSL cannot set up ") + EVP_CIPHER_get0_name(cipher));
  }
  return context;
}

}  // namespace

XtsKey::XtsKey(Bytes keys) {
  const EVP_CIPHER* cipher = keys.size() / 2 == kAesBytes ? EVP_aes_128_xts() : EVP_aes_256_xts();
  contexts_ = {NewContext(cipher, keys, /*encrypts=*/false),
               NewContext(cipher, keys, /*encrypts=*/true)};
}

void XtsKey::Run(bool encrypts, absl::uint128 tweak, Bytes in, u8* out) const {
  EVP_CIPHER_CTX* const context = contexts_[encrypts ? 1 : 0].get();
  const std::array little_endian = {absl::Uint128Low64(tweak), absl::Uint128High64(tweak)};
  int size = 0;
  EVP_CipherInit_ex(context, nullptr, nullptr, nullptr, fw::AsBytes(little_endian).data(),
                    encrypts);
  EVP_CipherUpdate(context, out, &size, in.data(), static_cast<int>(in.size()));
}

u32 Cipher::independent_bytes() const {
  return block_in % kAesBytes == 0 ? block_in : block_in - block_in % kAesBytes - kAesBytes;
}

u32 Cipher::YieldOfPart(u32 in) const { return std::min(in - in % kAesBytes, independent_bytes()); }

u32 Cipher::NeedOfPart(u32 out) const {
  return out > independent_bytes() ? block_in : (out + kAesBytes - 1) / kAesBytes * kAesBytes;
}

void Cipher::Run(u64 index, Bytes in, u8* out, std::optional<BadBlock>& /*bad*/) const {
  absl::uint128 tweak = first_tweak_ + index;
  for (; in.size() >= block_in; in = in.subspan(block_in), out += block_in, ++tweak) {
    key_->Run(encrypts_, tweak, in.first(block_in), out);
  }
  if (const u32 part = YieldOfPart(in.size())) key_->Run(encrypts_, tweak, in.first(part), out);
}

std::vector<u8> Unwrap(Bytes wrapping_key, Bytes wrapped) {
  const auto context = NewContext(EVP_aes_256_wrap(), wrapping_key, /*encrypts=*/false);
  std::vector<u8> plain(wrapped.size());
  int size = 0;
  if (EVP_DecryptUpdate(context.get(), plain.data(), &size, wrapped.data(),
                        static_cast<int>(wrapped.size())) != 1) {
    ERR_clear_error();  // The program may use OpenSSL too, on this thread.
    return {};
  }
  plain.resize(size);
  return plain;
}

}  // namespace wick::emu::internal
