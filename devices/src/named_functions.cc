#include "wick/internal/devices/named_functions.h"

#include <map>
#include <mutex>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "wick/internal/channel/control_channel.h"
#include "wick/internal/channel/remote_function.h"

namespace wick {
namespace {

struct Registry {
  std::mutex mutex;
  std::map<std::string, FunctionOpener, std::less<>> openers;
};

// Made on first use and never destroyed, so that the constructors and destructors of globals may
// use it.
Registry& TheRegistry() {
  static auto& registry = *new Registry;
  return registry;
}

// A copy, so that it runs without the lock. It is empty if the name is not registered.
FunctionOpener OpenerOf(std::string_view name) {
  const std::lock_guard lock(TheRegistry().mutex);
  const auto found = TheRegistry().openers.find(name);
  return found != TheRegistry().openers.end() ? found->second : nullptr;
}

absl::Status NotRegistered(std::string_view name) {
  return absl::NotFoundError(absl::StrFormat("no device is registered as '%s'", name));
}

absl::StatusOr<std::unique_ptr<PciFunction>> OpenRegistered(const DeviceName& name) {
  const FunctionOpener open = OpenerOf(name.registered);
  if (!open) return NotRegistered(name.registered);
  auto function = open(name.address);
  if (function.ok() && *function == nullptr) {
    return absl::InternalError("its opener gave a null function");
  }
  return function;
}

}  // namespace

absl::Status RegisterDevice(std::string_view name, FunctionOpener open) {
  const auto is_allowed = [](char each) {
    return absl::ascii_isalnum(each) || each == '-' || each == '_';
  };
  if (name.empty() || !std::ranges::all_of(name, is_allowed)) {
    return absl::InvalidArgumentError(
        absl::StrFormat("'%s' cannot name a device; use letters, digits, '-' and '_'", name));
  }
  if (!open) return absl::InvalidArgumentError("a device needs a function that opens it");
  const bool is_free = !DeviceName::Parse(std::string(name) + ":any").ok();
  const std::lock_guard lock(TheRegistry().mutex);
  if (is_free && TheRegistry().openers.emplace(name, std::move(open)).second)
    return absl::OkStatus();
  return absl::AlreadyExistsError(absl::StrFormat("the device name '%s' is taken", name));
}

absl::Status UnregisterDevice(std::string_view name) {
  const std::lock_guard lock(TheRegistry().mutex);
  return TheRegistry().openers.erase(std::string(name)) != 0 ? absl::OkStatus()
                                                             : NotRegistered(name);
}

namespace internal {

bool IsRegistered(std::string_view name) { return OpenerOf(name) != nullptr; }

absl::StatusOr<std::unique_ptr<PciFunction>> OpenNamedFunction(const DeviceName& name,
                                                               const DeviceOptions& options) {
  const bool is_remote = name.kind == DeviceName::Kind::kVfioUser;
  auto function = is_remote ? OpenVfioUserFunction(name.address, options) : OpenRegistered(name);
  WICK_RETURN_IF_ERROR(
      FinishStage(options, is_remote ? "vfio-user" : name.registered, function.status()));
  return function;
}

}  // namespace internal
}  // namespace wick
