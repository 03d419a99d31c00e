#include "wick/emu/vfio_user_server.h"

#include <linux/pci_regs.h>
#include <sys/socket.h>

#include "vfio-user/vfio_user_host.h"
#include "wick/internal/os/socket_file.h"
#include "wick/status_macros.h"

namespace wick::emu {

struct VfioUserServer::Parts {
  void ServeClient(wick::internal::UniqueFd socket) const {
    absl::Status outcome = host->Serve(std::move(socket));
    Adapter& served = host->node().adapter();
    const uint32_t command = served.ConfigRead(PCI_COMMAND, 2);
    if (!host->is_stopped() && command != ~0U && (command & PCI_COMMAND_MASTER) != 0) {
      outcome.Update(
          absl::UnavailableError("the vfio-user client hung up with the adapter still running"));
    }
    // As VFIO does when its device is closed. The rings and buffers have gone with the client.
    served.Reset();
    if (after_client) after_client(outcome);
  }

  std::unique_ptr<internal::VfioUserHost> host;
  wick::internal::SocketFile listener;
  std::function<void(const absl::Status&)> after_client;
};

absl::StatusOr<std::unique_ptr<VfioUserServer>> VfioUserServer::Create(
    const std::string& socket_path, const VfioUserServerOptions& options) {
  WICK_ASSIGN_OR_RETURN(auto listener, wick::internal::SocketFile::Listen(socket_path));
  WICK_ASSIGN_OR_RETURN(auto host,
                        internal::VfioUserHost::Create({.fabric = options.fabric,
                                                        .node = options.node,
                                                        .adapter = options.adapter,
                                                        .shared_fabric = options.shared_fabric,
                                                        .run = options.run}));
  return std::unique_ptr<VfioUserServer>(new VfioUserServer(
      std::make_unique<Parts>(Parts{std::move(host), std::move(listener), options.after_client})));
}

VfioUserServer::VfioUserServer(std::unique_ptr<Parts> parts) : parts_(std::move(parts)) {}

VfioUserServer::~VfioUserServer() = default;

absl::Status VfioUserServer::Serve() {
  const int listener = parts_->listener.fd();
  for (;;) {
    WICK_RETURN_IF_ERROR(parts_->host->RunUntilReadable(listener));
    if (parts_->host->is_stopped()) return absl::OkStatus();
    wick::internal::UniqueFd socket(accept4(listener, nullptr, nullptr, SOCK_CLOEXEC));
    if (socket.valid()) {
      parts_->ServeClient(std::move(socket));
    } else if (errno != EAGAIN && errno != ECONNABORTED) {
      return absl::ErrnoToStatus(errno, "cannot accept a vfio-user client");
    }
  }
}

void VfioUserServer::Stop() { parts_->host->Stop(); }

Fabric& VfioUserServer::fabric() { return parts_->host->node().fabric(); }
Adapter& VfioUserServer::adapter() { return parts_->host->node().adapter(); }

}  // namespace wick::emu
