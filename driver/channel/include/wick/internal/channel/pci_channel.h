// The control channel that owns a PCI function: it boots the firmware and serves its needs.
#pragma once

#include <deque>

#include "wick/internal/channel/command_queue.h"
#include "wick/internal/channel/event_queue.h"
#include "wick/internal/channel/flow_table.h"
#include "wick/internal/channel/health.h"
#include "wick/internal/channel/object_quotas.h"
#include "wick/internal/channel/page_supplier.h"
#include "wick/internal/channel/port.h"
#include "wick/internal/channel/rate_table.h"
#include "wick/internal/channel/tracer.h"
#include "wick/internal/channel/umr_queue.h"

namespace wick::internal {

class PciChannel final : public ControlChannel {
 public:
  PciChannel(std::unique_ptr<PciFunction> function, DeviceOptions options);
  ~PciChannel() override;

  absl::Status Boot();

  absl::Status Execute(Bytes input, MutableBytes output) override;
  Made<FirmwareObject> Create(Bytes input, MutableBytes output) override;
  Made<Domain> AllocateDomain() override { return AllocateDomainFor(0); }
  Made<Region> Register(const Domain& domain, const void* address, size_t size,
                        Access access) override;
  Made<Region> RegisterAnew(const Domain& domain, const void* address, size_t size,
                            Access access) override;
  Made<Region> RegisterDmaBuf(const Domain& domain, const DmaBuf& range, Access access) override;
  Made<DmaMemory> AllocateDma(size_t size) override {
    return dma_.Allocate(size, options_.numa_node);
  }
  Made<DoorbellPage> AllocateDoorbell(bool write_combining) override {
    return AllocateDoorbellFor(0, write_combining);
  }
  Made<Region> RegisterNull(const Domain& domain) override;
  Made<DeviceBlock> AllocateDeviceMemory(size_t size) override;
  Made<Region> RegisterDeviceMemory(const Domain& domain, const DeviceBlock& block, size_t offset,
                                    size_t size, Access access) override;
  Made<Resource> Steer(const FlowRule& rule) override {
    return (rule.table_type == fw::kNicReceiveTable ? receive_table_ : transmit_table_).Add(rule);
  }
  Made<RateLimit> LimitRate(const fw::RateLimitContext& rate) override { return rates_.Add(rate); }
  bool MayReuseMemory() const override;

  void Identify(DeviceInfo& info) const override;
  absl::StatusOr<PortInfo> QueryPort() override { return port_.Query(*this); }
  bool write_combining_is_tested() const override { return false; }
  absl::StatusOr<uint64_t> ReadTimestamp(bool real_time) override;
  absl::Status AdjustClock(const fw::Mtutc& change) override;
  uint32_t completion_eqn() const override { return completion_queue_->number(); }
  DataPathObserver* observer() const override {
    return tracer_ ? tracer_.get() : function_->observer();
  }

  absl::Status Progress() override;
  int event_fd() const override { return function_->interrupt_fd(); }
  absl::Time Now() override { return function_->Now(); }
  bool has_own_calendar() const override { return function_->has_own_calendar(); }
  void WaitUntil(absl::Time deadline, int wake_fd) override {
    function_->WaitUntil(deadline, wake_fd);
  }

  // For one who manages virtual functions.
  PciFunction& function() const { return *function_; }
  // Takes back all the pages that the firmware will give for a function that has been disabled.
  absl::Status ReclaimPagesOf(uint16_t function_id);

  // For callers who bring their own rings, addresses and user contexts.
  // AllocateDomainFor and AllocateDoorbellFor make the object in the user context `uid`.
  Made<Domain> AllocateDomainFor(uint16_t uid);
  Made<DoorbellPage> AllocateDoorbellFor(uint16_t uid, bool write_combining);
  // If `region` is null, makes one whose keys address its first byte as `start`, which must have
  // the same offset in its page as `address`. Otherwise changes the region to that, and keeps its
  // keys if its table has room. A failure changes nothing.
  absl::Status Reregister(std::unique_ptr<Region>& region, const Domain& domain,
                          const void* address, size_t size, Access access, uint64_t start);
  // Maps the caller's memory for a ring.
  Made<DmaMemory> Pin(uint8_t* bytes, size_t size, bool writable = true);
  Made<DmaMemory> PinDmaBuf(const DmaBuf& range, bool writable);
  uint64_t ReadClock(bool real_time = false) const;
  const fw::GeneralCaps& caps() const { return caps_; }
  OwnRateTable& rates() { return rates_; }

  // For on-demand paging.
  DmaSpace& dma() { return dma_; }
  absl::StatusOr<UmrQueue*> Umr();
  // What every region's key has in common.
  fw::MkeyContext RegionContext(uint32_t pd, Access access);
  // Makes a key whose table is this many words, each pair of them `empty`. Gives the key.
  absl::StatusOr<uint32_t> CreateEmptyKey(fw::MkeyContext context, uint64_t words,
                                          std::array<uint64_t, 2> empty,
                                          std::unique_ptr<FirmwareObject>& object);
  absl::Status ListenForPageFaults();
  std::vector<fw::Eqe> TakePageFaults() {
    wants_progress_ = false;
    return std::exchange(page_faults_, {});
  }
  // Makes event_fd readable until TakePageFaults.
  void AskForProgress();
  // Call it after a wait, which may have consumed the signal of AskForProgress or of a page fault.
  void RenewRequestForProgress() const;

 private:
  class Object;
  struct MemicBlock;
  enum class Phase : uint8_t { kOff, kEnabled, kRunning };

  // Start-up and teardown: pci_boot.cc.
  absl::Status CheckFunction();
  absl::Status AwaitFirmware(absl::Duration timeout);
  absl::Status StartCommands();
  absl::Status Enable();
  absl::Status SetCapabilities();
  absl::StatusOr<uint64_t> ChooseEvents();
  absl::Status Initialize();
  absl::Status CreateEventQueues();
  absl::Status TearDown();
  bool TearDownFast();
  void SetBusMaster(bool on);

  // Keys: pci_keys.cc.
  absl::Status CheckRegion(uint64_t size) const;
  Made<Region> RegisterLeased(const Domain& domain, std::unique_ptr<DmaSpace::Lease> lease,
                              const void* address, size_t size, Access access, uint64_t start);
  absl::StatusOr<std::unique_ptr<DmaSpace::Lease>> LeaseDmaBuf(const DmaBuf& range, bool writable,
                                                               uint8_t*& bytes);

  absl::Status ExecuteIn(CommandQueue::Lane lane, Bytes input, MutableBytes output);
  absl::Status ServeEvents();
  void ServePages();
  void Destroy(Bytes command);
  absl::Status Drain(const fw::DestroyDct& target);
  absl::Status Fail(absl::Status cause);

  const DeviceOptions options_;
  absl::Status failure_;
  bool destroy_failed_ = false;
  bool device_stopped_ = false;  // It is known to make no more DMA.
  Phase phase_ = Phase::kOff;
  bool touched_ = false;
  bool closing_ = false;
  absl::Duration command_timeout_;
  uint32_t pci_ids_ = 0;
  std::string firmware_version_;
  fw::GeneralCaps caps_;
  ObjectQuotas quotas_{caps_};
  uint8_t next_key_byte_ = 0;
  std::map<uint64_t, uint64_t> memic_ranges_;  // The starts and ends of those in use.

  std::vector<Mapping> parked_;
  std::unique_ptr<PciFunction> function_;
  DmaSpace dma_;
  std::unique_ptr<Tracer> tracer_;
  HealthMonitor health_;
  CommandQueue commands_;
  PageSupplier pages_;
  std::deque<fw::Eqe> page_requests_;
  std::unique_ptr<DoorbellPage> event_page_;
  std::unique_ptr<EventQueue> async_queue_, completion_queue_, fault_queue_;
  std::vector<fw::Eqe> page_faults_;
  bool wants_progress_ = false;
  std::unique_ptr<UmrQueue> umr_;
  OwnedPort port_{options_};
  OwnFlowTable receive_table_{*this, fw::kNicReceiveTable, [this](Bytes in) { Destroy(in); }};
  OwnFlowTable transmit_table_{*this, fw::kNicTransmitTable, [this](Bytes in) { Destroy(in); }};
  OwnRateTable rates_{*this, [this](Bytes command) { Destroy(command); }};
};

}  // namespace wick::internal
