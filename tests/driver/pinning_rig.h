// Two endpoints on the device that $WICK_DEVICE names, on which a stale region moves stale bytes.
#pragma once

#include <mutex>

#include "driver/sparse_memory.h"
#include "support/function_proxy.h"
#include "wick/driver/registration_cache.h"

namespace wick::testing {

// The emulator's DMA goes by address, so it reaches whatever is mapped there now, and a stale
// region does no harm. Behind this, it keeps the old pages, as it would behind an IOMMU.
class PinningFunction final : public FunctionProxy {
 public:
  using FunctionProxy::FunctionProxy;

  absl::Status MapDma(void* address, size_t size, uint64_t iova, bool writable) override {
    const std::lock_guard lock(mutex_);
    WICK_RETURN_IF_ERROR(FunctionProxy::MapDma(address, size, iova, writable));
    pieces_[iova] = {static_cast<uint8_t*>(address), size, writable, nullptr};
    return absl::OkStatus();
  }

  absl::Status UnmapDma(uint64_t iova, size_t size) override {
    const std::lock_guard lock(mutex_);
    for (auto each = pieces_.find(iova); each != pieces_.end() && each->first < iova + size;
         each = pieces_.erase(each)) {
      WICK_RETURN_IF_ERROR(FunctionProxy::UnmapDma(each->first, each->second.size));
    }
    return absl::OkStatus();
  }

  // Leads the adapter to copies of these whole pages, which the program is about to lose.
  void KeepOldPages(uint8_t* first, size_t size) {
    const std::lock_guard lock(mutex_);
    for (auto each = pieces_.begin(); each != pieces_.end(); ++each) {
      auto& [iova, piece] = *each;
      if (piece.copy || piece.bytes >= first + size || piece.bytes + piece.size <= first) continue;
      Must(FunctionProxy::UnmapDma(iova, piece.size));
      for (size_t at = sizeof(Page); at < piece.size; at += sizeof(Page)) {
        pieces_[iova + at] = {piece.bytes + at, sizeof(Page), piece.writable, nullptr};
        Must(FunctionProxy::MapDma(piece.bytes + at, sizeof(Page), iova + at, piece.writable));
      }
      piece.size = sizeof(Page);
      if (piece.bytes >= first) {
        piece.copy = std::make_unique<Page>(*reinterpret_cast<Page*>(piece.bytes));
        piece.bytes = piece.copy->bytes;
      }
      Must(FunctionProxy::MapDma(piece.bytes, piece.size, iova, piece.writable));
    }
  }

 private:
  struct alignas(fw::kPageSize) Page {
    uint8_t bytes[fw::kPageSize];
  };
  struct Piece {
    uint8_t* bytes;
    size_t size;
    bool writable;
    std::unique_ptr<Page> copy;
  };

  std::mutex mutex_;
  std::map<uint64_t, Piece> pieces_;
};

class PinningRig {
 public:
  enum Way : uint8_t { kSendFrom, kReadInto, kPeerWrites, kPeerReads, kWays };
  static constexpr Access kRightsFor[] = {Access::kReadOnly, Access::kLocalWrite,
                                          Access::kRemoteWrite, Access::kRemoteRead};

  PinningRig() { Connect(near, far); }

  void BeforeLosing(uint8_t* pages, size_t size) const {
    if (function_ != nullptr) function_->KeepOldPages(pages, size);
  }

  // Moves new bytes to or from a buffer of `near`'s. False if they do not arrive.
  bool Carries(Way way, uint8_t* buffer, Sge local, RemoteAddress remote) {
    const size_t size = local.length;
    const bool is_source = way == kSendFrom || way == kPeerReads;
    uint8_t *from = is_source ? buffer : far.memory.data(),
            *to = is_source ? far.memory.data() : buffer;
    FillRandom({from, size}, ++transfers_);
    *to = ~*from;
    const Sge theirs = far.mr.Slice(0, size);
    Must(way == kSendFrom     ? near.qp.Write(local, far.mr.Remote())
         : way == kReadInto   ? near.qp.Read(local, far.mr.Remote())
         : way == kPeerWrites ? far.qp.Write(theirs, remote)
                              : far.qp.Read(theirs, remote));
    Must((way == kSendFrom || way == kReadInto ? near : far).Wait().status());
    return std::memcmp(from, to, size) == 0;
  }
  bool Carries(const RegistrationCache& cache, Way way, uint8_t* buffer, size_t size) {
    const CachedMr region = Must(cache.Get(buffer, size, kRightsFor[way]));
    return Carries(way, buffer, region.All(), region.Remote());
  }

 private:
  Device Open() {
    if (DeviceName::Default() != "emu") return Must(OpenDevice());
    emu::VirtualHost& host = fabric_.emplace().host();
    auto function = std::make_unique<PinningFunction>(Must(host.Open(host.AddNode())));
    function_ = function.get();
    return Must(Device::Open(std::move(function)));
  }
  static const Device& Ready(const Device& device) {
    Must(device.WaitForPort());
    return device;
  }

  std::optional<Fabric> fabric_;
  PinningFunction* function_ = nullptr;
  uint64_t transfers_ = 0;

 public:
  const Device device = Open();
  Endpoint near{Ready(device), {.memory_bytes = fw::kPageSize}}, far{device};
};

}  // namespace wick::testing
