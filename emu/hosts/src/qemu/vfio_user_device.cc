// The vfio-user host as a device of one QEMU, on a socket that no other process can find.
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <filesystem>

#include "absl/strings/str_format.h"
#include "qemu/qemu_device.h"
#include "vfio-user/vfio_user_host.h"
#include "wick/status_macros.h"

namespace wick::emu::internal {
namespace {

using wick::internal::UniqueFd;

// QEMU gives up on a reply after 5 s by default, which a stopped or starved host would exceed.
constexpr std::chrono::milliseconds kReplyTimeout = std::chrono::hours(24);

// QEMU can only connect to a path. It inherits `file` and connects to /proc/self/fd/FILE, which
// still leads to the socket once its name is gone, so that nothing is left behind.
struct NamelessListener {
  UniqueFd socket;
  UniqueFd file;
};

absl::StatusOr<NamelessListener> ListenWithoutName() {
  std::error_code error;
  std::string folder = std::filesystem::temp_directory_path(error) / "wick-XXXXXX";
  if (error || mkdtemp(folder.data()) == nullptr) {
    return absl::FailedPreconditionError(
        "cannot create a folder for QEMU's socket; set TMPDIR to a writable folder");
  }
  // Through a descriptor, since the folder's own path may be too long for a socket address.
  const UniqueFd opened(open(folder.c_str(), O_PATH | O_CLOEXEC));
  sockaddr_un address = {AF_UNIX, {}};
  absl::SNPrintF(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d/socket",
                 opened.get());
  NamelessListener listener = {UniqueFd(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)), {}};
  if (bind(listener.socket.get(), reinterpret_cast<sockaddr*>(&address), sizeof(address)) == 0 &&
      listen(listener.socket.get(), 1) == 0) {
    listener.file = UniqueFd(open(address.sun_path, O_PATH | O_CLOEXEC));
  }
  const int cause = errno;
  std::filesystem::remove_all(folder, error);
  if (listener.file.valid()) return listener;
  return absl::ErrnoToStatus(cause, "cannot create a socket for QEMU in " + folder);
}

class VfioUserDevice final : public QemuDevice {
 public:
  struct Function {
    std::unique_ptr<VfioUserHost> host;
    NamelessListener listener;
    GuestPlace place;
  };

  VfioUserDevice(std::vector<Function> functions, Channel lifeline, bool iommu)
      : functions_(std::move(functions)), lifeline_(std::move(lifeline)), iommu_(iommu) {}

  RealTimeNode& node() override { return functions_[0].host->node(); }

  std::vector<std::string> Arguments() override {
    std::vector<std::string> arguments;
    // Caching mode makes the guest announce each new mapping, so that QEMU can pass it on.
    if (iommu_) arguments = {"-device", "intel-iommu,intremap=on,aw-bits=48,caching-mode=on"};
    for (const auto& [host, listener, place] : functions_) {
      arguments.emplace_back("-device");
      arguments.push_back(absl::StrFormat(
          R"({"driver":"vfio-user-pci","id":"%s","addr":"%s","multifunction":%s,"x-msg-timeout":%d,)"
          R"("socket":{"type":"unix","path":"/proc/self/fd/%d"}})",
          place.id, place.address, place.is_multifunction ? "true" : "false", kReplyTimeout.count(),
          listener.file.get()));
    }
    return arguments;
  }

  std::vector<int> Descriptors() override {
    std::vector<int> descriptors = {lifeline_.qemu_fd()};
    for (const Function& each : functions_) descriptors.push_back(each.listener.file.get());
    return descriptors;
  }

  // QEMU connects to each function only once it has set up the one before, so those that have
  // their client are served while the rest wait for theirs.
  absl::Status Serve() override {
    lifeline_.CloseQemuEnd();
    absl::Status served;
    size_t connected = 0;
    for (; connected < functions_.size() && served.ok(); ++connected) {
      Function& next = functions_[connected];
      pollfd ready[] = {{next.listener.socket.get(), POLLIN, 0}, lifeline_.Interest()};
      if (connected != 0) {
        for (Function& later : std::span(functions_).subspan(connected + 1)) {
          later.host->Await(later.listener.socket.get());
        }
        served = next.host->RunUntilReadable(ready[0].fd);
      }
      if (TEMP_FAILURE_RETRY(poll(ready, std::size(ready), served.ok() ? -1 : 0)) < 0) {
        served.Update(absl::ErrnoToStatus(errno, "cannot wait for QEMU"));
      }
      if (ready[0].revents == 0) break;
      UniqueFd connection(accept4(ready[0].fd, nullptr, nullptr, SOCK_CLOEXEC));
      if (!connection.valid()) return absl::ErrnoToStatus(errno, "cannot accept QEMU's connection");
      next.listener = {};
      next.host->Connect(std::move(connection));
    }
    if (connected == functions_.size() && served.ok()) served = node().Serve();
    for (Function& each : std::span(functions_).first(connected))
      served.Update(each.host->Disconnect());
    return served;
  }

 private:
  std::vector<Function> functions_;
  // QEMU inherits this and never uses it. It hangs up if QEMU exits without connecting.
  Channel lifeline_;
  const bool iommu_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<QemuDevice>> CreateVfioUserDevice(const RealTimeOptions& options,
                                                                 bool iommu) {
  WICK_ASSIGN_OR_RETURN(auto hosts, VfioUserHost::CreateAll(options));
  std::vector<VfioUserDevice::Function> functions;
  for (auto& host : hosts) {
    WICK_ASSIGN_OR_RETURN(NamelessListener listener, ListenWithoutName());
    functions.push_back(
        {std::move(host), std::move(listener), GuestPlace::Of(options, functions.size())});
  }
  WICK_ASSIGN_OR_RETURN(Channel lifeline, Channel::Create());
  return std::make_unique<VfioUserDevice>(std::move(functions), std::move(lifeline), iommu);
}

}  // namespace wick::emu::internal
