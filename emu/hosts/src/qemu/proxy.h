// The protocol of QEMU's x-pci-proxy-dev, which forwards a PCI device's accesses to a socket.
#pragma once

#include <span>

#include "qemu/guest_memory.h"
#include "real-time/channel.h"
#include "wick/fw/layout.h"

namespace wick::emu::internal {

// What a guest can do to a device.
class ProxiedDevice {
 public:
  virtual absl::Status SetMemoryMap(std::span<const RamRegion> regions) = 0;
  virtual uint32_t ConfigRead(uint32_t offset, uint32_t size) = 0;
  virtual void ConfigWrite(uint32_t offset, uint32_t size, uint32_t value) = 0;
  // These two take addresses on the bus, not offsets.
  virtual void MemoryRead(uint64_t address, MutableBytes bytes) = 0;
  virtual void MemoryWrite(uint64_t address, Bytes bytes) = 0;
  virtual void Reset() = 0;

 protected:
  ~ProxiedDevice() = default;
};

// Waits for one message, acts on it and replies. Closes the channel if QEMU has hung up.
absl::Status ServeProxyMessage(Channel& channel, ProxiedDevice& device);

}  // namespace wick::emu::internal
