#include "qemu/proxy.h"

#include <cstring>
#include <vector>

#include "absl/strings/str_format.h"

namespace wick::emu::internal {
namespace {

using wick::internal::UniqueFd;

constexpr size_t kMaxRegions = 8;

// QEMU sends its own structures, in the host's byte order and with their padding.
enum class Command : int32_t {
  kMemoryMap,
  kReply,
  kConfigWrite,
  kConfigRead,
  kBarWrite,
  kBarRead,
  kInterruptDescriptors,
  kReset,
};

struct Header {
  Command command;
  uint32_t padding;
  uint64_t payload_size;
};

struct MemoryMap {
  uint64_t address[kMaxRegions];
  uint64_t size[kMaxRegions];
  uint64_t file_offset[kMaxRegions];
};

struct ConfigAccess {
  uint32_t offset;
  uint32_t value;
  uint32_t size;
};

struct BarAccess {
  uint64_t address;
  uint64_t value;
  uint32_t size;
};

struct ProxyMessage {
  Header header{};
  uint8_t payload[sizeof(MemoryMap)]{};
  std::vector<UniqueFd> descriptors;
};

struct Reply {
  Header header = {Command::kReply, 0, sizeof(uint64_t)};
  uint64_t value;
};

// Fills `bytes` and collects the descriptors that come with them. False if QEMU has hung up.
bool Receive(Channel& channel, MutableBytes bytes, std::vector<UniqueFd>& descriptors) {
  while (!bytes.empty() && channel.open()) {
    const size_t size = channel.Receive(bytes, descriptors);
    pollfd more = {channel.fd(), POLLIN, 0};
    if (size == 0 && channel.open()) poll(&more, 1, -1);
    bytes = bytes.subspan(size);
  }
  return bytes.empty();
}

absl::Status Malformed(const Header& header) {
  return absl::InternalError(
      absl::StrFormat("QEMU sent a device message that is not understood: command %d, %d bytes",
                      static_cast<int>(header.command), header.payload_size));
}

absl::Status SetMemoryMap(ProxyMessage& message, ProxiedDevice& device) {
  if (message.descriptors.size() > kMaxRegions) return Malformed(message.header);
  const auto map = fw::Load<MemoryMap>(message.payload);
  std::vector<RamRegion> regions;
  for (size_t i = 0; i < message.descriptors.size(); ++i) {
    regions.push_back(
        {map.address[i], map.size[i], map.file_offset[i], std::move(message.descriptors[i])});
  }
  return device.SetMemoryMap(regions);
}

absl::Status Dispatch(ProxyMessage& message, Channel& channel, ProxiedDevice& device) {
  const auto config = fw::Load<ConfigAccess>(message.payload);
  const auto bar = fw::Load<BarAccess>(message.payload);
  Reply reply = {.value = 0};
  switch (message.header.command) {
    case Command::kMemoryMap: return SetMemoryMap(message, device);
    // These descriptors serve INTx under KVM. The adapter has only MSI-X.
    case Command::kInterruptDescriptors: return absl::OkStatus();
    case Command::kConfigWrite: device.ConfigWrite(config.offset, config.size, config.value); break;
    case Command::kConfigRead: reply.value = device.ConfigRead(config.offset, config.size); break;
    case Command::kBarWrite:
      if (bar.size > sizeof(bar.value)) return Malformed(message.header);
      device.MemoryWrite(bar.address, fw::AsBytes(bar.value).first(bar.size));
      break;
    case Command::kBarRead:
      if (bar.size > sizeof(bar.value)) return Malformed(message.header);
      device.MemoryRead(bar.address, fw::AsMutableBytes(reply.value).first(bar.size));
      break;
    case Command::kReset: device.Reset(); break;
    default: return Malformed(message.header);
  }
  channel.Send({reinterpret_cast<const char*>(&reply), sizeof(reply)});
  return absl::OkStatus();
}

}  // namespace

absl::Status ServeProxyMessage(Channel& channel, ProxiedDevice& device) {
  ProxyMessage message;
  if (Receive(channel, fw::AsMutableBytes(message.header), message.descriptors)) {
    if (message.header.payload_size > sizeof(message.payload)) return Malformed(message.header);
    if (Receive(channel, {message.payload, message.header.payload_size}, message.descriptors)) {
      return Dispatch(message, channel, device);
    }
  }
  return absl::OkStatus();
}

}  // namespace wick::emu::internal
