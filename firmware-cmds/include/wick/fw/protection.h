// Signatures and encryption on keys. A UMR gives a key its byte stream format, or BSF, which says
// what happens to each block between memory and the wire.
#pragma once

#include "wick/fw/commands.h"

namespace wick::fw {

inline constexpr u8 kBsfAlone = 2, kBsfOfTwo = 3;
inline constexpr u8 kSignatureBsf = 0, kCryptoBsf = 1;
// A side whose format is zero has T10-DIF, if its DifFormat is valid.
inline constexpr u8 kCrc32Format = 0x20, kCrc32cFormat = 0x40, kCrc64Format = 0x50;
inline constexpr u8 kCrcFromZero = 1, kCrcOfEachBlock = 2;
inline constexpr u8 kDifCrc = 1, kDifChecksum = 2;
// Bytes by block size selector. Zero stands for none.
inline constexpr u32 kSelectedBlockBytes[] = {0, 512, 520, 4096, 4160, 0, 4048};

// What happens on the way from memory to the wire.
enum class CryptoOrder : u8 {
  kSignThenEncrypt = 0,
  kDecryptThenSign = 1,
  kEncryptThenSign = 2,
  kSignThenDecrypt = 3
};

inline constexpr u8 kKeyOf128Bits = 0, kKeyOf256Bits = 1, kKeyForXts = 3;
inline constexpr u32 kKeytagBytes = 8;
inline constexpr u32 kWrappingBytes = 8;  // What RFC 3394 adds.

// clang-format off
WICK_LAYOUT(DifFormat, 0x10,
  (bool, valid,              0x00, 31)
  (bool, refresh,            0x00, 30)
  (u16,  app_tag,            0x00, 15, 0)
  (u32,  ref_tag,            0x04)
  (u8,   guard_type,         0x08, 31, 24)
  (bool, repeats,            0x08, 23)
  (bool, seed_is_ones,       0x08, 19)
  (bool, increments_ref_tag, 0x0c, 22)
  (bool, app_ref_escape,     0x0c, 17)
  (bool, app_escape,         0x0c, 16)
  (u16,  app_tag_mask,       0x0c, 15, 0));

// The two masks have a bit for each byte of a block's field, the highest for the first.
WICK_LAYOUT(SignatureBsf, 0x40,
  (u8,        bsf_size,        0x00, 31, 30)
  (bool,      same_blocks,     0x00, 28)
  (u8,        check_mask,      0x00, 23, 16)
  (u8,        wire_selector,   0x00, 15, 8)
  (u8,        copy_mask,       0x00, 15, 8)  // In its place, with same_blocks.
  (u8,        memory_selector, 0x00, 7, 0)
  (u32,       raw_data_size,   0x04)
  (u8,        wire_format,     0x08, 31, 24)
  (u32,       wire_psv,        0x08, 23, 0)
  (u8,        memory_format,   0x0c, 31, 24)
  (u32,       memory_psv,      0x0c, 23, 0)
  (DifFormat, wire_dif,        0x20)
  (DifFormat, memory_dif,      0x30));

// It follows the SignatureBsf of a key that has both.
WICK_LAYOUT(CryptoBsf, 0x40,
  (u8,            bsf_size,      0x00, 31, 30)
  (u8,            bsf_type,      0x00, 27, 24)
  (CryptoOrder,   order,         0x00, 23, 16)
  (u8,            standard,      0x00, 7, 0)  // Zero is AES-XTS.
  (u32,           raw_data_size, 0x04)
  (u8,            unit_selector, 0x08, 31, 24)
  (ByteArray<16>, tweak,         0x10)
  (u32,           dek_id,        0x20, 23, 0)
  (u64,           keytag,        0x28));

// A PSV holds the state of one side's signatures. This request sets it.
WICK_LAYOUT(PsvSegment, 0x10,
  (u32, psvn,          0x00)
  (u32, transient_sig, 0x08)
  (u32, ref_tag,       0x0c));

// A CQE with the opcode kSignatureError. Both values are a block's field, from its first byte on.
WICK_LAYOUT(SignatureCqe, 0x40,
  (u32,  expected_high, 0x10)
  (u32,  actual_high,   0x14)
  (u32,  expected_low,  0x18)
  (u32,  actual_low,    0x1c)
  (bool, bad_guard,     0x20, 29)
  (bool, bad_app_tag,   0x20, 28)
  (bool, bad_ref_tag,   0x20, 27)
  (bool, is_in_memory,  0x20, 0)
  (u32,  lkey,          0x24)
  (u64,  err_offset,    0x28));  // Of the block's last byte.

WICK_COMMAND(CreatePsv, CREATE_PSV, 0x600,
  0x10, (u8, num_psv, 0x08, 31, 28) (u32, pd, 0x08, 23, 0),
  0x20, (u32, psv0_index, 0x10, 23, 0) (u32, psv1_index, 0x14, 23, 0));
WICK_COMMAND(DestroyPsv, DESTROY_PSV, 0x601, 0x10, (u32, psvn, 0x08, 23, 0), 0x10, );

// No trace or report shows a field that is named key_material.
WICK_GENERAL_OBJECT(Dek, DEK, 0xc, dek_id,
  0x110, (u8,             key_size,     0x18, 11, 8)
         (bool,           has_keytag,   0x18, 7)
         (u8,             key_purpose,  0x18, 3, 0)
         (u32,            pd,           0x1c, 23, 0)
         (u64,            opaque,       0x40)
         (ByteArray<128>, key_material, 0x50));
WICK_GENERAL_QUERY(Dek, DEK, dek_id,
  0x110, (u8, state, 0x18, 31, 24) (u64, opaque, 0x40));  // State zero is ready.

// Wrapped keys are taken only during a login, whose material is a wrapped credential.
WICK_GENERAL_OBJECT(CryptoLogin, CRYPTO_LOGIN, 0x1f, login_id,
  0x110, (u32,           credential_pointer,     0x20, 23, 0)
         (u32,           session_import_kek_ptr, 0x24, 23, 0)
         (ByteArray<48>, key_material,           0x50));
WICK_GENERAL_QUERY(CryptoLogin, CRYPTO_LOGIN, login_id,
  0x110, (u8, state, 0x20, 27, 24));  // Zero is valid.
// clang-format on

}  // namespace wick::fw
