// A vfio-user server on a thread, for trying a client. Its device is all zeros.
#pragma once

#include <functional>
#include <thread>

#include "wick/internal/os/sockets.h"
#include "wick/internal/os/vfio_user_connection.h"
#include "wick/internal/os/waiting.h"

namespace wick::testing {

class ScriptedVfioServer {
 public:
  using Connection = internal::vfio_user::Connection;
  using Message = internal::vfio_user::Message;
  // Sees each message first, replies too. With false, a request gets its usual answer.
  using Script = std::function<bool(const Message&, Connection&)>;

  explicit ScriptedVfioServer(Script script) : script_(std::move(script)) {
    auto ends = *internal::MakeSocketPair(SOCK_STREAM);
    clients_end = std::move(ends.first);
    thread_ = std::jthread(&ScriptedVfioServer::Serve, this, Connection(std::move(ends.second)));
  }

  static std::string UsualAnswer(const Message& request) {
    using namespace internal::vfio_user;
    using enum Command;
    switch (request.header.command) {
      case kVersion: return PayloadOf(Version{kMajorVersion, kMinorVersion});
      case kGetDeviceInfo:
        return PayloadOf(
            internal::vfio_user::DeviceInfo{16, VFIO_DEVICE_FLAGS_PCI | VFIO_DEVICE_FLAGS_RESET,
                                            VFIO_PCI_NUM_REGIONS, VFIO_PCI_NUM_IRQS});
      case kGetRegionInfo: return PayloadOf(RegionInfo{sizeof(RegionInfo), 0, 0, 0, 1 << 20, 0});
      case kGetIrqInfo: return PayloadOf(IrqInfo{sizeof(IrqInfo), 0, VFIO_PCI_MSIX_IRQ_INDEX, 1});
      case kRegionRead: {
        const auto access = *request.FixedPart<RegionAccess>();
        return PayloadOf(access) + std::string(access.count, '\0');
      }
      default: return "";
    }
  }

  // The server ends when this is closed, which must happen before it is destroyed.
  internal::UniqueFd clients_end;

 private:
  void Serve(Connection connection) {
    while (connection.open()) {
      pollfd ready[] = {connection.Interest()};
      internal::WaitFor(ready, absl::Seconds(1));
      const std::optional<Message> message = *connection.Next();
      if (message && !script_(*message, connection) && !message->is_reply()) {
        connection.Reply(message->header, UsualAnswer(*message));
      }
      connection.Flush();
    }
  }

  Script script_;
  std::jthread thread_;
};

}  // namespace wick::testing
