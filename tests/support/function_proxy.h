// Passes everything on to a PCI function. A test overrides what it wants to watch.
#pragma once

#include "wick/pci_function.h"

namespace wick::testing {

class FunctionProxy : public PciFunction {
 public:
  explicit FunctionProxy(std::unique_ptr<PciFunction> inner) : inner_(std::move(inner)) {}

  uint32_t ReadConfig(uint32_t offset) override { return inner_->ReadConfig(offset); }
  void WriteConfig(uint32_t offset, uint32_t value) override { inner_->WriteConfig(offset, value); }
  uint32_t ReadRegister(uint32_t offset) override { return inner_->ReadRegister(offset); }
  void WriteRegister(uint32_t offset, uint32_t value) override {
    inner_->WriteRegister(offset, value);
  }
  absl::StatusOr<UarMapping> MapUar(uint32_t index, bool wc) override {
    return inner_->MapUar(index, wc);
  }
  std::vector<IovaRange> IovaRanges() override { return inner_->IovaRanges(); }
  absl::Status MapDma(void* address, size_t size, uint64_t iova, bool writable) override {
    return inner_->MapDma(address, size, iova, writable);
  }
  absl::Status UnmapDma(uint64_t iova, size_t size) override {
    return inner_->UnmapDma(iova, size);
  }
  absl::Status Reset() override { return inner_->Reset(); }
  int interrupt_fd() override { return inner_->interrupt_fd(); }
  absl::Time Now() override { return inner_->Now(); }
  void WaitUntil(absl::Time deadline, int wake_fd) override {
    inner_->WaitUntil(deadline, wake_fd);
  }
  DataPathObserver* observer() override { return inner_->observer(); }

 private:
  std::unique_ptr<PciFunction> inner_;
};

}  // namespace wick::testing
