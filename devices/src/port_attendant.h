// Serves the Ethernet ports of a test's fabric, which has no thread for each of them.
#pragma once

#include "wick/emu/virtual_host.h"
#include "wick/internal/objects/state.h"

namespace wick::internal {

class PortAttendant final : public Attendant {
 public:
  explicit PortAttendant(std::shared_ptr<emu::VirtualHost> host) : host_(std::move(host)) {}

  void Add(std::weak_ptr<Chore> chore) override;
  absl::Time Serve() override;
  bool has_ports() { return !Ports().empty(); }
  // Lets the time pass, and serves the ports after all that happens. With `until_idle` it stops
  // once nothing is pending, and then gives true.
  bool Run(absl::Duration duration, bool until_idle);

 private:
  std::vector<std::shared_ptr<Chore>> Ports();

  const std::shared_ptr<emu::VirtualHost> host_;
  std::mutex mutex_;
  std::vector<std::weak_ptr<Chore>> ports_;
};

}  // namespace wick::internal
