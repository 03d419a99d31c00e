// Large writes through a key that signs or encrypts them, and the libraries' routines alone.
#pragma once

#include <isa-l/crc.h>
#include <openssl/evp.h>

#include <numeric>

#include "wick/protection.h"
#include "workloads.h"

namespace wick::bench {

inline std::vector<uint8_t> XtsKeys() {
  std::vector<uint8_t> keys(64);
  std::iota(keys.begin(), keys.end(), 0);
  return keys;
}

struct ProtectedWrite : Adapters {
  enum Work : uint8_t { kT10Dif, kXts };

  ProtectedWrite(Work work, uint32_t block_bytes)
      : Adapters(emu::LinkType::kInfiniBand, {.request_bytes = BlockKeyRequestBytes(1)}) {
    BlockFormat format;
    if (work == kT10Dif) {
      format.wire = {.block_bytes = block_bytes};
      wire_bytes += kLargeBytes / block_bytes * format.wire->field_bytes();
    } else {
      format.encryption = {.key = &secret, .unit_bytes = block_bytes};
    }
    const Sge source = pair.first.mr.Slice(PageStart(pair.first), kLargeBytes);
    testing::Must(key.Map(pair.first.qp, {&source, 1}, format, Access::kReadOnly));
    testing::Must(pair.first.Wait().status());
  }

  bool Step() {
    if (pair.first.qp.Write(key.Slice(0, wire_bytes), target + PageStart(pair.second)) !=
        PostResult::kOk)
      return false;
    Completion completion;
    return pair.first.cq.Poll(completion) && completion.ok();
  }

  EncryptionKey secret = testing::Must(EncryptionKey::Create(pair.first.pd, XtsKeys()));
  BlockKey key = testing::Must(BlockKey::Create(pair.first.pd, 1));
  uint32_t wire_bytes = kLargeBytes;
};

struct Blocks {
  explicit Blocks(uint32_t size) : block_bytes(size) {}

  uint32_t block_bytes;
  std::vector<uint8_t> data = std::vector<uint8_t>(kLargeBytes), wire = data;
};

// The baseline for T10-DIF: each block's CRC. Unlike a write, it moves no data.
struct GuardsAlone : Blocks {
  using Blocks::Blocks;

  bool Step() {
    for (uint32_t at = 0; at < kLargeBytes; at += block_bytes)
      fw::Store(wire.data(), crc16_t10dif(0, &data[at], block_bytes));
    return true;
  }
};

struct XtsAlone : Blocks {
  explicit XtsAlone(uint32_t size) : Blocks(size) {
    EVP_EncryptInit_ex(context.get(), EVP_aes_256_xts(), nullptr, XtsKeys().data(), nullptr);
  }

  bool Step() {
    bool ok = true;
    for (uint32_t at = 0; at < kLargeBytes; at += block_bytes) {
      const std::array<uint64_t, 2> tweak = {at / block_bytes};
      int size = 0;
      EVP_EncryptInit_ex(context.get(), nullptr, nullptr, nullptr, fw::AsBytes(tweak).data());
      ok &= EVP_EncryptUpdate(context.get(), &wire[at], &size, &data[at],
                              static_cast<int>(block_bytes)) == 1;
    }
    return ok;
  }

  std::unique_ptr<EVP_CIPHER_CTX, decltype(&EVP_CIPHER_CTX_free)> context{EVP_CIPHER_CTX_new(),
                                                                          EVP_CIPHER_CTX_free};
};

}  // namespace wick::bench
