// The messages of vfio-user, as QEMU's docs/interop/vfio-user.rst defines them. They are in the
// host's byte order. Region numbers, interrupt kinds and flags are those of <linux/vfio.h>.
#pragma once

#include <linux/vfio.h>

#include <cstdint>

namespace wick::emu::internal::vfio_user {

inline constexpr uint16_t kMajorVersion = 0, kMinorVersion = 0;
// The protocol's default limit on the bytes of one read or write.
inline constexpr uint32_t kMaxTransferBytes = 1 << 20;

enum class Command : uint16_t {
  kVersion = 1,
  kDmaMap = 2,
  kDmaUnmap = 3,
  kGetDeviceInfo = 4,
  kGetRegionInfo = 5,
  kGetIrqInfo = 7,
  kSetIrqs = 8,
  kRegionRead = 9,
  kRegionWrite = 10,
  kDeviceReset = 13,
};

struct Header {
  static constexpr uint32_t kTypeMask = 0xf, kRequest = 0, kReply = 1;
  static constexpr uint32_t kNoReply = 1 << 4, kError = 1 << 5;

  uint16_t id;
  Command command;
  uint32_t size;  // With this header.
  uint32_t flags;
  uint32_t error;  // An errno, in a reply with kError.
};

// A JSON text of capabilities may follow.
struct Version {
  uint16_t major;
  uint16_t minor;
};

// Memory that the server may map comes with its descriptor.
struct DmaMap {
  static constexpr uint32_t kReadable = 1 << 0, kWritable = 1 << 1, kByMmap = 1 << 2;

  uint32_t argsz;
  uint32_t flags;
  uint64_t file_offset;
  uint64_t address;
  uint64_t size;
};

struct DmaUnmap {
  uint32_t argsz;
  uint32_t flags;
  uint64_t address;
  uint64_t size;
};

struct DeviceInfo {
  uint32_t argsz;
  uint32_t flags;
  uint32_t regions;
  uint32_t irq_kinds;
};

using RegionInfo = vfio_region_info;
using IrqInfo = vfio_irq_info;

// The eventfds come as descriptors. A byte for each vector follows under VFIO_IRQ_SET_DATA_BOOL.
struct SetIrqs {
  uint32_t argsz;
  uint32_t flags;
  uint32_t index;
  uint32_t start;
  uint32_t count;
};

// The data follows, in a write and in the reply to a read.
struct RegionAccess {
  uint64_t offset;
  uint32_t region;
  uint32_t count;
};

}  // namespace wick::emu::internal::vfio_user
