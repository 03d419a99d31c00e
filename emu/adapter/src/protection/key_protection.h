// What a key that was created with bsf_en has beyond others, and the objects that its BSFs name.
#pragma once

#include <string>

#include "core/object_table.h"
#include "protection/cipher.h"
#include "protection/transform.h"
#include "wick/fw/capabilities.h"

namespace wick::emu::internal {

struct Pd;

struct Psv : Object {
  Ref<Pd> pd;
  std::shared_ptr<u32> ref_tag = std::make_shared<u32>();
};

// A data encryption key. Keys that use it do not keep it from being destroyed.
struct Dek : Object {
  Ref<Pd> pd;
  std::shared_ptr<const XtsKey> key;
  std::optional<u64> keytag;
  u64 opaque = 0;
};

struct ProtectionObjects {
  ObjectTable<Psv> psvs;
  ObjectTable<Dek> deks;
  ObjectTable<Object> logins;
};

// What a UMR's BSFs describe.
struct StreamFormat {
  std::unique_ptr<Transform> transform;  // Null if they change nothing.
  // Set if it encrypts. A key that is wrong shows only when data is to pass, as on silicon.
  std::optional<std::weak_ptr<const XtsKey>> encryption_key;
  bool has_wrong_keytag = false;
};

struct KeyProtection {
  // Empty on success. Otherwise it gives the rule that the BSFs break, and has changed nothing.
  std::string Configure(Bytes bsfs, const Pd* pd, const ProtectionObjects& objects,
                        const fw::GeneralCaps& caps);
  // Whether a bad block is to be reported. Software arms a key by setting the error count that it
  // expects next, which has one bit, and each report uses that up.
  bool TakeArming() {
    return std::exchange(error_count, expected_error_count) != expected_error_count;
  }

  u32 bsf_octwords = 0;
  bool may_encrypt = false;
  bool is_enabled = false;
  bool error_count = false, expected_error_count = false;
  u64 memory_length = 0;
  StreamFormat format{};
};

}  // namespace wick::emu::internal
