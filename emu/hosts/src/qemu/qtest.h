// Reads and writes the guest's physical address space through QEMU's test socket. The proxy
// device has no MSI-X and no view of the IOMMU, so both go this way.
#pragma once

#include <optional>

#include "real-time/channel.h"

namespace wick::emu::internal {

class Qtest {
 public:
  explicit Qtest(Channel channel) : channel_(std::move(channel)) {}

  // Does not wait for QEMU.
  void Write32(uint64_t address, uint32_t value);
  // These give nothing if QEMU does not answer.
  std::optional<uint64_t> Read32(uint64_t address) { return Read("readl", address); }
  std::optional<uint64_t> Read64(uint64_t address) { return Read("readq", address); }

  // Call it when the channel is ready.
  void Exchange();
  Channel& channel() { return channel_; }

 private:
  std::optional<uint64_t> Read(std::string_view verb, uint64_t address);

  Channel channel_;
  uint64_t unanswered_ = 0;
  std::string last_answer_;
};

}  // namespace wick::emu::internal
