#include "wick/emu/virtual_host.h"

#include <linux/pci_regs.h>
#include <poll.h>
#include <sys/eventfd.h>

#include <atomic>
#include <mutex>
#include <thread>

#include "absl/strings/str_format.h"
#include "hosts/iommu.h"
#include "pci/config_space.h"
#include "wick/fw/bar.h"
#include "wick/unique_fd.h"

namespace wick::emu {
namespace {

using namespace std::chrono_literals;

// A poll that finds nothing lets time pass, and more each time in a row. So a program can do
// other things between polls before any timer fires, and still reach a time-out quickly.
constexpr Time kFirstIdleStep = 250ns;
constexpr Time kLongestIdleStep = 1ms;
constexpr uint64_t kMsiAddress = 0xfee00000;

}  // namespace

// Cheaper than a mutex when, as is usual, only one thread is at work.
class VirtualHost::Lock {
 public:
  void lock() {
    while (taken_.exchange(true, std::memory_order_acquire)) std::this_thread::yield();
  }
  void unlock() { taken_.store(false, std::memory_order_release); }

 private:
  std::atomic<bool> taken_ = false;
};

// A PCI slot with an adapter in it.
class VirtualHost::Slot final : public Bus {
 public:
  Slot(Fabric& fabric, uint32_t node, const FunctionOptions& function_options)
      : options(function_options),
        iommu(options.max_mappings, options.memlock_bytes),
        adapter(fabric.AddAdapter(node, options.adapter, *this)) {}

  Page Translate(uint64_t page_address) override { return iommu.Translate(page_address); }

  void Interrupt(uint64_t /*address*/, uint32_t /*data*/) override {
    interrupted = true;
    eventfd_write(interrupt.get(), 1);
  }

  // Resets the function, then sets it up as a kernel would: memory decoding, and one vector.
  void Reset() {
    using internal::ConfigSpace;
    adapter.Reset();
    adapter.ConfigWrite(PCI_COMMAND, 2, PCI_COMMAND_MEMORY);
    const uint32_t vector[] = {kMsiAddress, 0, 0, 0};
    adapter.BarWrite(ConfigSpace::kMsixTable, fw::AsBytes(vector));
    adapter.ConfigWrite(ConfigSpace::kMsixCapability + PCI_MSIX_FLAGS, 2, PCI_MSIX_FLAGS_ENABLE);
  }

  const FunctionOptions options;
  internal::Iommu iommu;
  Adapter& adapter;
  wick::internal::UniqueFd interrupt;  // Valid while the function is open.
  bool interrupted = false;
};

class VirtualHost::Function final : public PciFunction, DataPathObserver {
 public:
  Function(std::shared_ptr<VirtualHost> host, Slot& slot)
      : host_(std::move(host)),
        slot_(slot),
        lock_(*host_->lock_),
        runs_at_doorbell_(slot.options.adapter.fetch != WqeFetch::kLate) {}

  ~Function() override {
    const std::lock_guard guard(lock_);
    slot_.Reset();
    slot_.iommu.Clear();
    slot_.interrupt = {};
  }

  uint32_t ReadConfig(uint32_t offset) override {
    const std::lock_guard guard(lock_);
    return slot_.adapter.ConfigRead(offset, 4);
  }

  void WriteConfig(uint32_t offset, uint32_t value) override {
    const std::lock_guard guard(lock_);
    slot_.adapter.ConfigWrite(offset, 4, value);
  }

  uint32_t ReadRegister(uint32_t offset) override {
    const std::lock_guard guard(lock_);
    uint32_t value = 0;
    slot_.adapter.BarRead(offset, fw::AsMutableBytes(value));
    return fw::Be32(value);
  }

  void WriteRegister(uint32_t offset, uint32_t value) override {
    const std::lock_guard guard(lock_);
    slot_.adapter.BarWrite(offset, fw::AsBytes(fw::Be32(value)));
  }

  absl::StatusOr<UarMapping> MapUar(uint32_t index, bool write_combining) override {
    if (index < Adapter::kFirstUar || index >= Adapter::kBarBytes / fw::kPageSize) {
      return absl::InvalidArgumentError(absl::StrFormat("page %#x of the BAR is not a UAR", index));
    }
    const std::lock_guard guard(lock_);
    std::unique_ptr<UarPage>& page = uars_[index];
    if (!page) page = std::make_unique<UarPage>();
    return UarMapping{page->bytes, write_combining && slot_.options.write_combining};
  }

  std::vector<IovaRange> IovaRanges() override { return internal::Iommu::Ranges(); }

  absl::Status MapDma(void* address, size_t size, uint64_t iova, bool writable) override {
    const std::lock_guard guard(lock_);
    return slot_.iommu.Map(address, size, iova, writable);
  }

  absl::Status UnmapDma(uint64_t iova, size_t size) override {
    const std::lock_guard guard(lock_);
    absl::Status status = slot_.iommu.Unmap(iova, size);
    if (status.ok()) slot_.adapter.OnUnmap(iova, size);
    return status;
  }

  int interrupt_fd() override { return slot_.interrupt.get(); }

  absl::Status Reset() override {
    const std::lock_guard guard(lock_);
    slot_.Reset();
    if (slot_.adapter.ConfigRead(PCI_VENDOR_ID, 2) == fw::kMellanoxVendorId)
      return absl::OkStatus();
    return absl::UnavailableError("the device did not come back from its reset");
  }

  absl::Time Now() override { return absl::UnixEpoch() + absl::FromChrono(host_->now()); }

  void WaitUntil(absl::Time deadline, int wake_fd) override {
    const std::lock_guard guard(lock_);
    if (slot_.interrupted) {
      pollfd pending[] = {{interrupt_fd(), POLLIN, 0}, {wake_fd, POLLIN, 0}};
      slot_.interrupted = poll(pending, std::size(pending), 0) > 0;
    }
    host_->RunUntil(absl::ToChronoNanoseconds(deadline - absl::UnixEpoch()), slot_.interrupted);
  }

  DataPathObserver* observer() override { return this; }

 private:
  struct alignas(fw::kPageSize) UarPage {
    uint8_t bytes[fw::kPageSize];
  };

  void OnDoorbell(uint32_t uar, const uint8_t* address, uint32_t size) override {
    const std::lock_guard guard(lock_);
    uint64_t offset =
        uint64_t{uar} * fw::kPageSize + reinterpret_cast<uintptr_t>(address) % fw::kPageSize;
    host_->idle_step_ = kFirstIdleStep;
    if (slot_.options.fragments_copies) [[unlikely]] {
      for (; size > 8; size -= 8, offset += 8, address += 8) Write(offset, {address, 8});
    }
    Write(offset, {address, size});
  }

  WICK_INLINE void Write(uint64_t offset, Bytes bytes) {
    slot_.adapter.BarWrite(offset, bytes);
    if (runs_at_doorbell_) host_->fabric_->Run();
  }

  void OnEmptyPoll() override {
    const std::lock_guard guard(lock_);
    if (host_->fabric_->has_work()) {
      host_->fabric_->Run();
      return;
    }
    host_->RunUntil(host_->now_ + host_->idle_step_, false);
    host_->idle_step_ = std::min(host_->idle_step_ * 5 / 4, kLongestIdleStep);
  }

  std::shared_ptr<VirtualHost> host_;
  Slot& slot_;
  Lock& lock_;
  const bool runs_at_doorbell_;
  std::map<uint32_t, std::unique_ptr<UarPage>> uars_;
};

std::shared_ptr<VirtualHost> VirtualHost::Create(FabricOptions options) {
  return std::shared_ptr<VirtualHost>(new VirtualHost(std::move(options)));
}

VirtualHost::VirtualHost(FabricOptions options)
    : lock_(std::make_unique<Lock>()),
      idle_step_(kFirstIdleStep),
      fabric_(std::make_unique<Fabric>(std::move(options))) {}

VirtualHost::~VirtualHost() = default;

uint32_t VirtualHost::AddNode(const FunctionOptions& options) {
  const std::lock_guard guard(*lock_);
  const auto node = static_cast<uint32_t>(slots_.size() + 1);
  slots_.push_back(std::make_unique<Slot>(*fabric_, node, options));
  return node;
}

absl::StatusOr<std::unique_ptr<PciFunction>> VirtualHost::Open(uint32_t node) {
  const std::lock_guard guard(*lock_);
  if (node == 0 || node > slots_.size()) {
    return absl::NotFoundError(absl::StrFormat("the fabric has no node %d", node));
  }
  Slot& slot = *slots_[node - 1];
  if (slot.interrupt.valid()) {
    return absl::UnavailableError(absl::StrFormat("node %d has an owner already", node));
  }
  slot.interrupt = wick::internal::UniqueFd(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (!slot.interrupt.valid()) return absl::ErrnoToStatus(errno, "cannot create an eventfd");
  slot.Reset();
  return std::make_unique<Function>(shared_from_this(), slot);
}

Adapter& VirtualHost::adapter(uint32_t node) { return slots_.at(node - 1)->adapter; }

Time VirtualHost::now() const {
  const std::lock_guard guard(*lock_);
  return now_;
}

void VirtualHost::RunUntil(Time deadline, const bool& stop) {
  for (fabric_->Run(); !stop;) {
    const Time next = fabric_->NextDeadline();
    if (now_ >= deadline && next > now_) return;
    now_ = std::max(now_, std::min(next, deadline));
    fabric_->AdvanceTo(now_);
    fabric_->Run();
  }
}

void VirtualHost::RunFor(Time duration) {
  const std::lock_guard guard(*lock_);
  RunUntil(now_ + std::min(duration, kNever / 2), false);
}

bool VirtualHost::RunUntilIdle(Time limit) {
  const std::lock_guard guard(*lock_);
  const Time end = now_ + std::min(limit, kNever / 2);
  for (Time next = now_; next != kNever; next = fabric_->NextDeadline()) {
    RunUntil(std::min(next, end), false);
    if (next > end) return false;
  }
  return true;
}

}  // namespace wick::emu
