// Finds the fabric of a name, or starts its service.
#pragma once

#include "wick/emu/ethernet_network.h"
#include "wick/emu/topology.h"
#include "wick/internal/os/files.h"
#include "wick/internal/shared_fabric/messages.h"

namespace wick::emu::internal {

// As --link spells it.
inline const char* LinkName(LinkType link) { return link == LinkType::kRoce ? "roce" : "ib"; }
inline LinkType LinkNamed(std::string_view name) {
  return name == "roce" ? LinkType::kRoce : LinkType::kInfiniBand;
}

// What a command asks of a fabric that it starts or joins.
struct FabricWishes {
  // These seven count only if the fabric is started now.
  LinkType link = LinkType::kInfiniBand;
  bool subnet_manager = true;
  uint32_t lmc = 0;  // For the built-in manager.
  std::optional<Topology> topology;
  EthernetNetwork ethernet;
  uint32_t ports_of_node = 1;    // How many cables each has on InfiniBand, if there is no topology.
  bool is_asked_by_wick = true;  // Any other program has the wick on its PATH run the service.
  bool link_was_given = false;   // Then a fabric with another link is an error.
  // These three hold for the command's own processes.
  uint64_t seed = 1;
  std::string fault_spec;
  std::string pcap;
};

// Stands for a fabric's first host, in place of a node's number.
inline constexpr uint32_t kFirstHost = 0;

// A command's hold on a fabric. The fabric lasts at least as long as the hold.
class SharedFabric {
 public:
  // Each starts the service if there is none. An empty name makes a fabric that nobody else finds.
  static absl::StatusOr<SharedFabric> Join(const std::string& name, const FabricWishes& wishes);
  // The fabric stays when its users are gone.
  static absl::Status BringUp(const std::string& name, const FabricWishes& wishes);
  // Fails as kNotFound if it is not up.
  static absl::StatusOr<SharedFabric> Find(const std::string& name);
  // Of this user's fabrics that are up.
  static absl::StatusOr<std::vector<std::string>> Names();

  // Both complete the captures, and wait for a service that exits.
  absl::Status Leave();
  absl::Status BringDown();

  // Gives the node's number, or the first host's for kFirstHost. It fails if there is no such node,
  // and remarks on standard error on an aggregation node.
  absl::StatusOr<uint32_t> ChooseNode(uint32_t wanted) const;

  // Of one run, or of all if that is zero.
  struct Tallies {
    std::map<std::string, uint64_t> faults;  // How often each fired, by its text.
    uint64_t violations = 0;
  };
  absl::StatusOr<Tallies> ReadTallies(uint32_t run) const;

  const fs::path& folder() const { return folder_; }
  uint32_t run() const { return run_; }
  LinkType link() const { return link_; }
  bool has_router() const { return has_router_; }
  const ServiceClient& service() const { return service_; }

 private:
  SharedFabric(fs::path folder, ServiceClient service)
      : folder_(std::move(folder)), service_(std::move(service)) {}

  static absl::StatusOr<SharedFabric> Start(const std::string& name, const FabricWishes& wishes,
                                            bool persists);
  void AwaitOutsiders() const;
  absl::Status End(message::Kind how);

  fs::path folder_;
  ServiceClient service_;
  LinkType link_{};
  bool has_router_ = false;
  uint32_t run_ = 0;
  pid_t started_ = 0;  // The service, if this process started it.
};

absl::Status CheckFabricName(const std::string& name);
// `most` is the number of nodes that the fabric has, where that is known already.
absl::StatusOr<uint32_t> ParseNode(std::string_view word, std::optional<uint32_t> most = {});

// What `wick fabric serve` does. Standard input is the listening socket.
absl::Status ServeFabric(const fs::path& folder, const FabricWishes& wishes);

}  // namespace wick::emu::internal
