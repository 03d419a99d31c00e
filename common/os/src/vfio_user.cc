#include "wick/internal/os/vfio_user.h"

#include <algorithm>
#include <cstdlib>
#include <nlohmann/json.hpp>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "wick/status_macros.h"

namespace wick::internal::vfio_user {
namespace {

using nlohmann::json;

// Leaves `number` as it is if the object lacks the key.
absl::Status ReadNumber(const json& object, const char* key, uint64_t least, uint64_t& number) {
  const auto found = object.find(key);
  if (found == object.end()) return absl::OkStatus();
  if (!found->is_number_unsigned() || found->get<uint64_t>() < least) {
    return absl::InvalidArgumentError(
        absl::StrFormat("its %s is not a whole number from %d up", key, least));
  }
  number = found->get<uint64_t>();
  return absl::OkStatus();
}

absl::StatusOr<std::optional<uint64_t>> TwinSocketIn(const json& capabilities) {
  const auto twin = capabilities.find("twin_socket");
  if (twin == capabilities.end() || !twin->contains("fd_index")) return std::nullopt;
  const auto supported = twin->find("supported");
  if (supported == twin->end() || *supported != true) return std::nullopt;
  uint64_t index = 0;
  WICK_RETURN_IF_ERROR(ReadNumber(*twin, "fd_index", 0, index));
  return index;
}

}  // namespace

std::string NameOf(Command command) {
  using enum Command;
  switch (command) {
    case kVersion: return "VERSION";
    case kDmaMap: return "DMA_MAP";
    case kDmaUnmap: return "DMA_UNMAP";
    case kGetDeviceInfo: return "DEVICE_GET_INFO";
    case kGetRegionInfo: return "DEVICE_GET_REGION_INFO";
    case kGetIrqInfo: return "DEVICE_GET_IRQ_INFO";
    case kSetIrqs: return "DEVICE_SET_IRQS";
    case kRegionRead: return "REGION_READ";
    case kRegionWrite: return "REGION_WRITE";
    case kDmaRead: return "DMA_READ";
    case kDmaWrite: return "DMA_WRITE";
    case kDeviceReset: return "DEVICE_RESET";
  }
  return absl::StrFormat("command %d", static_cast<int>(command));
}

absl::StatusOr<Capabilities> Capabilities::Parse(std::span<const uint8_t> text) {
  // A doorbell must not be cut in two.
  constexpr uint64_t kLeastTransferBytes = 8;
  Capabilities parsed;
  if (text.empty()) return parsed;
  const json root = json::parse(text.begin(), text.end() - 1, nullptr, /*allow_exceptions=*/false);
  if (text.back() != '\0' || !root.is_object()) {
    return absl::InvalidArgumentError("its capabilities are not a JSON object that ends in a NUL");
  }
  const auto listed = root.find("capabilities");
  if (listed == root.end()) return parsed;
  if (!listed->is_object()) return absl::InvalidArgumentError("its capabilities are not an object");
  WICK_RETURN_IF_ERROR(
      ReadNumber(*listed, "max_data_xfer_size", kLeastTransferBytes, parsed.max_transfer_bytes));
  parsed.max_transfer_bytes = std::min<uint64_t>(parsed.max_transfer_bytes, kMaxTransferBytes);
  WICK_RETURN_IF_ERROR(ReadNumber(*listed, "pgsizes", 1, parsed.page_sizes));
  WICK_ASSIGN_OR_RETURN(parsed.twin_socket, TwinSocketIn(*listed));
  return parsed;
}

absl::StatusOr<absl::Duration> Patience() {
  const char* text = std::getenv(kPatienceVariable);
  if (text == nullptr || *text == '\0') return kUsualPatience;
  if (uint32_t seconds = 0; absl::SimpleAtoi(text, &seconds) && seconds != 0) {
    return absl::Seconds(seconds);
  }
  return absl::InvalidArgumentError(absl::StrFormat(
      "%s takes a whole number of seconds from 1 up, not '%s'", kPatienceVariable, text));
}

absl::Status Stalled(std::string_view what, absl::Duration patience) {
  return absl::DeadlineExceededError(
      absl::StrFormat("%s within %s; if it is merely slow, set %s to more seconds", what,
                      absl::FormatDuration(patience), kPatienceVariable));
}

}  // namespace wick::internal::vfio_user
