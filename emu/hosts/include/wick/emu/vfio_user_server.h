// Offers one adapter as a vfio-user device on a Unix socket, on the real clock. See
// docs/vfio-user.md.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "wick/emu/fabric.h"

namespace wick::emu {

struct VfioUserServerOptions {
  AdapterOptions adapter{};
  FabricOptions fabric{};
  uint32_t node = 1;
  // To be a node of a fabric across processes: that fabric's folder, and a run begun on it.
  std::string shared_fabric{};
  uint32_t run = 0;
  // Runs on the thread of Serve when a client has gone. An error says what it did wrong.
  std::function<void(const absl::Status&)> after_client{};
};

// Owns its fabric, its adapter and its socket, which it removes at the end.
class VfioUserServer {
 public:
  // Clients may connect as soon as this returns. It replaces a socket on which nobody listens, and
  // fails if anything else has the path.
  static absl::StatusOr<std::unique_ptr<VfioUserServer>> Create(
      const std::string& socket_path, const VfioUserServerOptions& options = {});
  ~VfioUserServer();

  // Does all the work on this thread until Stop, for one client after another. Each finds the
  // adapter freshly reset. Nothing that a client does makes it fail.
  absl::Status Serve();
  // Any thread or signal handler may call it, even before Serve. It holds for good.
  void Stop();

  // Not safe while another thread is in Serve.
  Fabric& fabric();
  Adapter& adapter();

 private:
  struct Parts;
  explicit VfioUserServer(std::unique_ptr<Parts> parts);

  std::unique_ptr<Parts> parts_;
};

}  // namespace wick::emu
