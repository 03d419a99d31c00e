#include "firmware/pages.h"

#include <set>

namespace wick::emu::internal {
namespace {

constexpr u32 kObjectsPerPage = 16;
// Of those that one command gives. A page that is only read costs the host no memory.
constexpr u32 kStampedPages = 16;

}  // namespace

// Strict mode runs short early, and asks for more than fits one MANAGE_PAGES of 512.
FirmwarePages::FirmwarePages(Engine& engine)
    : engine_(engine),
      core_(engine.core),
      objects_in_init_pages_(core_.strict() ? core_.random.Between(1, 6) : 2048),
      batch_(core_.strict() ? core_.random.Between(1, 3) : 64),
      mark_(core_.random.Next()) {
  // A virtual function's pages come from the driver of its physical function.
  if (core_.config.options.profile.virtual_function) return;
  boot_pages_ = core_.strict() ? core_.random.Between(1, 9) : 6;
  init_pages_ = core_.strict() ? core_.random.Between(1, 600) : 256;
}

FirmwarePages::FirmwarePages(Engine& engine, u16 function_id) : FirmwarePages(engine) {
  function_id_ = function_id;
}

u32 FirmwarePages::Missing(u16 stage) const {
  const u32 needed = stage == fw::kBootPages   ? boot_pages_
                     : stage == fw::kInitPages ? boot_pages_ + init_pages_
                                               : Needed();
  return needed - std::min(needed, held());
}

// Counts room for one object more than there are.
u32 FirmwarePages::Needed() const {
  if (boot_pages_ == 0 || function_id_ != 0) return boot_pages_ + init_pages_;
  const u32 objects = 1 + engine_.objects.qps.size() + engine_.objects.cqs.size() +
                      engine_.objects.srqs.size() + engine_.objects.keys.table.size();
  const u32 extra = objects - std::min(objects, objects_in_init_pages_);
  return boot_pages_ + init_pages_ + (extra + kObjectsPerPage - 1) / kObjectsPerPage;
}

void FirmwarePages::Give(const std::vector<u64>& pages, bool running) {
  const bool asked = std::exchange(awaited_, false);
  Require(!(running && asked && core_.strict() && core_.random.Chance(0.125)),
          CommandStatus::kResourceBusy, "the firmware declines these pages, and will ask again");
  std::set<u64> given;
  for (const u64 page : pages) {
    RequireParameter(page % fw::kPageSize == 0, "page %#x is not aligned", page);
    RequireParameter(!pages_.contains(page) && given.insert(page).second,
                     "page %#x was given twice", page);
    RequireParameter(core_.dma.MapToWrite(page) != nullptr, "page %#x is not mapped for DMA", page);
  }
  for (u32 index = 0; const u64 page : given) {
    pages_[page] = core_.strict() ? Mark(page, index++ < kStampedPages) : 0;
  }
  core_.counters.firmware_pages += given.size();
}

// Gives the page's first word, having first overwritten it if `stamps`.
u64 FirmwarePages::Mark(u64 page, bool stamps) {
  if (!stamps) {
    const u8* bytes = core_.dma.MapToRead(page, sizeof(u64), Purpose::kFirmwarePage);
    return bytes != nullptr ? Load<u64>(bytes) : 0;
  }
  u8* const bytes = core_.dma.MapToWrite(page);
  Store(bytes, page ^ mark_);
  core_.dma.Wrote(page, {bytes, sizeof(u64)}, Purpose::kFirmwarePage);
  return page ^ mark_;
}

std::vector<u64> FirmwarePages::Take(u32 wanted, bool running) {
  offered_ = false;
  u32 count = std::min(wanted, running ? held() - std::min(held(), Needed()) : held());
  if (core_.strict() && count > 1) count = core_.random.Between(count / 2, count);
  std::vector<u64> taken;
  while (taken.size() < count) {
    const auto [page, mark] = *pages_.begin();
    pages_.erase(pages_.begin());
    taken.push_back(page);
    const u8* bytes =
        core_.strict() ? core_.dma.MapToRead(page, sizeof(u64), Purpose::kFirmwarePage) : nullptr;
    if (bytes != nullptr && Load<u64>(bytes) != mark) {
      core_.Violation({"firmware"}, "the host wrote to page %#x while the firmware held it", page);
    }
  }
  core_.counters.firmware_pages -= taken.size();
  return taken;
}

void FirmwarePages::OnCannotGive() { denied_ = std::exchange(awaited_, false); }

void FirmwarePages::Drop() {
  core_.counters.firmware_pages -= held();
  pages_.clear();
}

void FirmwarePages::Request(int32_t count) {
  ++core_.counters.page_requests;
  engine_.objects.events.Raise(fw::Eqe()
                                   .set_type(fw::EventType::kPageRequest)
                                   .set_function_id(function_id_)
                                   .set_num_pages(count));
}

FirmwarePages::Supply FirmwarePages::PrepareForObject() {
  const u32 missing = Missing(fw::kRuntimePages);
  if (missing == 0 || !engine_.objects.events.Wanted(fw::EventType::kPageRequest))
    return Supply::kEnough;
  if (std::exchange(denied_, false)) return Supply::kDenied;
  if (!std::exchange(awaited_, true)) {
    Request(static_cast<int32_t>(missing + batch_));
    if (core_.strict() && core_.random.Chance(0.5)) Request(static_cast<int32_t>(batch_));
  }
  return Supply::kAwaited;
}

void FirmwarePages::OfferSurplus() {
  const u32 surplus = held() - std::min(held(), Needed());
  if (offered_ || surplus <= 2 * batch_ ||
      !engine_.objects.events.Wanted(fw::EventType::kPageRequest)) {
    return;
  }
  offered_ = true;
  Request(-static_cast<int32_t>(surplus - batch_));
}

void FirmwarePages::OnUnmap(u64 address, u64 size) {
  const auto first = pages_.lower_bound(address);
  if (first == pages_.end() || first->first - address >= size || core_.halted()) return;
  core_.Violation({"firmware"}, "page %#x was unmapped before it was taken back", first->first);
  core_.Halt(fw::HealthSyndrome::kPageFetch);
}

}  // namespace wick::emu::internal
