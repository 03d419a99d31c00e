// Finds the fabric of a name, or starts its service.
#pragma once

#include "hosts/shared/messages.h"
#include "options.h"
#include "vm/files.h"

namespace wick::tool {

namespace message = emu::internal::message;

// A command's hold on a fabric, which lasts at least as long.
class SharedFabric {
 public:
  // Each starts the service if there is none. An empty name makes a fabric that nobody else finds.
  // `emulator` gives the run's faults and capture.
  static absl::StatusOr<SharedFabric> Join(const std::string& name,
                                           const EmulatorOptions& emulator);
  // The fabric stays when its users are gone.
  static absl::Status BringUp(const std::string& name, const EmulatorOptions& emulator);
  // Fails as kNotFound if it is not up.
  static absl::StatusOr<SharedFabric> Find(const std::string& name);
  // Of this user's fabrics that are up.
  static absl::StatusOr<std::vector<std::string>> Names();

  // Both complete the captures, and wait for a service that exits.
  absl::Status Leave();
  absl::Status BringDown();

  // Of one run, or of all if that is zero.
  struct Tallies {
    FaultCounts faults;
    uint64_t violations = 0;
  };
  absl::StatusOr<Tallies> ReadTallies(uint32_t run) const;

  const fs::path& folder() const { return folder_; }
  uint32_t run() const { return run_; }
  emu::LinkType link() const { return link_; }
  const emu::internal::ServiceClient& service() const { return service_; }

 private:
  SharedFabric(fs::path folder, emu::internal::ServiceClient service)
      : folder_(std::move(folder)), service_(std::move(service)) {}

  static absl::StatusOr<SharedFabric> Start(const std::string& name,
                                            const EmulatorOptions& emulator, bool persists);
  void AwaitOutsiders() const;
  absl::Status End(message::Kind how);

  fs::path folder_;
  emu::internal::ServiceClient service_;
  emu::LinkType link_{};
  uint32_t run_ = 0;
  pid_t started_ = 0;  // The service, if this process started it.
};

absl::Status CheckFabricName(const std::string& name);

// What `wick fabric serve` does. Standard input is the listening socket.
absl::Status ServeFabric(const fs::path& folder, const EmulatorOptions& emulator);

}  // namespace wick::tool
