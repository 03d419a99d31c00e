// The messages of vfio-user, as QEMU's docs/interop/vfio-user.rst defines them. They are in the
// host's byte order. Region numbers, interrupt kinds and flags are those of <linux/vfio.h>.
#pragma once

#include <linux/vfio.h>

#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"

namespace wick::internal::vfio_user {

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
  kDmaRead = 11,  // These two go from the server to the client.
  kDmaWrite = 12,
  kDeviceReset = 13,
};
// The protocol's name for the command, without its prefix VFIO_USER_.
std::string NameOf(Command command);

struct Header {
  static constexpr uint32_t kTypeMask = 0xf, kRequest = 0, kReply = 1;
  static constexpr uint32_t kNoReply = 1 << 4, kError = 1 << 5;

  bool Answers(const Header& request) const {
    return id == request.id && command == request.command;
  }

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

// What the JSON text after a Version says of its sender, as far as Wick needs it. The defaults are
// the protocol's.
struct Capabilities {
  static absl::StatusOr<Capabilities> Parse(std::span<const uint8_t> text);

  uint64_t max_transfer_bytes = kMaxTransferBytes;  // It is cut down to that.
  uint64_t page_sizes = 4096;                       // A bit for each.
  // Which of the descriptors of a server's reply is a second socket, for its own requests.
  std::optional<uint64_t> twin_socket;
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

// The data follows, in a write and in the reply to a read.
struct DmaAccess {
  uint64_t address;
  uint64_t count;
};

template <class T>
std::string PayloadOf(const T& fixed_part, std::span<const uint8_t> data = {}) {
  std::string payload(reinterpret_cast<const char*>(&fixed_part), sizeof(fixed_part));
  return payload.append(data.begin(), data.end());
}

// How long either side waits for the other. The protocol leaves that open.
inline constexpr char kPatienceVariable[] = "WICK_VFIO_USER_TIMEOUT";
inline constexpr absl::Duration kUsualPatience = absl::Seconds(15);
absl::StatusOr<absl::Duration> Patience();
// The error for what a peer did not do within `patience`.
absl::Status Stalled(std::string_view what, absl::Duration patience);

}  // namespace wick::internal::vfio_user
