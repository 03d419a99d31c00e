// The host pages that the firmware holds, and its requests for more or fewer.
#pragma once

#include <map>

#include "firmware/call.h"
#include "transport/engine.h"

namespace wick::emu::internal {

class FirmwarePages {
 public:
  explicit FirmwarePages(Engine& engine);
  // Those that a physical function's firmware holds for one of its virtual functions.
  FirmwarePages(Engine& engine, u16 function_id);

  // How many are still needed for booting, or for INIT_HCA.
  u32 Missing(u16 stage) const;
  u32 held() const { return static_cast<u32>(pages_.size()); }

  void Give(const std::vector<u64>& pages, bool running);
  std::vector<u64> Take(u32 wanted, bool running);
  void OnCannotGive();
  void Drop();

  enum class Supply : u8 { kEnough, kAwaited, kDenied };
  // Asks for pages if one more object needs them.
  Supply PrepareForObject();
  void OfferSurplus();
  // Asks for that many more, or with a negative count offers some back.
  void Request(int32_t count);

  void OnUnmap(u64 address, u64 size);

 private:
  u32 Needed() const;
  u64 Mark(u64 page, bool stamps);

  Engine& engine_;
  Core& core_;
  u16 function_id_ = 0;
  u32 boot_pages_ = 0;
  u32 init_pages_ = 0;
  u32 objects_in_init_pages_;
  u32 batch_;
  u64 mark_;
  std::map<u64, u64> pages_;  // In strict mode, each with the word that it must start with.
  bool awaited_ = false;
  bool offered_ = false;
  bool denied_ = false;
};

}  // namespace wick::emu::internal
