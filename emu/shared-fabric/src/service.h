// The service of a fabric across processes. It seats members, passes their rings to each other,
// stands in for their ports' shared parts, and writes captures. Data does not pass through it.
#pragma once

#include <deque>
#include <list>

#include "cabling.h"
#include "fault_ledger.h"
#include "port_agent.h"
#include "roster.h"
#include "subnet_service.h"
#include "wick/emu/capture.h"
#include "wick/internal/shared_fabric/ethernet_paths.h"

namespace wick::emu::internal {

class FabricService {
 public:
  // Called before the service stops, with a question to ask once no more users can connect. It
  // gives that question's answer, and if that is yes, takes the socket's name away.
  using Retire = std::function<bool(const std::function<bool()>& may_stop)>;

  struct Options {
    LinkType link;
    EthernetNetwork ethernet;
    std::string topology;  // As Topology::Load takes it. Empty for one switch.
    bool has_manager;
    uint32_t lmc;
  };

  FabricService(UniqueFd listener, const Options& options, Retire retire);
  ~FabricService();

  // Returns when the last user has gone, or on request.
  void Run();

 private:
  // All of a run's members send their frames to one socket, which keeps them in order.
  struct Capture {
    uint32_t number;
    std::unique_ptr<CaptureWriter> writer;
    UniqueFd ours, theirs;
    std::string path;
  };
  struct RunOptions {
    uint64_t seed = 1;
    std::string faults;
    std::shared_ptr<Capture> capture;
  };
  struct User {
    UniqueFd socket, inbox, ack_promises;
    uint32_t pid = 0;
    uint32_t run = 0;  // The run that this user began.
    Roster::Entry* entry = nullptr;
    std::deque<Message> undelivered;
    bool has_left = false;
  };

  absl::Status Build(const Options& options);
  Directory& directory() const { return roster_->directory(); }
  void WaitAndServe();
  void Accept();
  void DropTheDeparted();
  void ForgetEndedRuns();
  void Unseat(User& user);
  void PassOnLastAcks(const User& dead);
  void ServeRequest(User& user);
  absl::StatusOr<Message> Answer(User& user, const Message& request);
  absl::StatusOr<Message> FindNode(uint32_t node) const;
  absl::StatusOr<Message> BeginRun(User& user, const Message& request);
  absl::StatusOr<Message> Join(User& user, const message::Join& request);
  absl::StatusOr<Message> Leave(User& user);
  absl::StatusOr<Message> GiveFaults(const std::string& spec);
  absl::StatusOr<Message> ChangeInterface(const message::Interface& change);
  absl::StatusOr<Message> StartCensus(const Message& request);
  // The members of a port that are processes on the fabric's adapters, which leaves guests out.
  std::vector<const Roster::Entry*> ProcessesOf(uint32_t port_id) const;
  void ReadInbox(User& user);
  void CarryManagement(MemberId from, uint32_t port_id, const Packet& packet);
  void Post(MemberId to, Message message);
  void Deliver(User& user);
  void WriteFrames(Capture& capture);
  bool StopIfUnused();

  UniqueFd listener_;
  Retire retire_;
  absl::Status built_;  // If that failed, each request is told why.
  std::unique_ptr<Roster> roster_;
  std::optional<PortAgent> agent_;
  std::unique_ptr<SubnetService> subnet_;  // Null on Ethernet without a topology.
  std::optional<EthernetPaths> paths_;     // Only on Ethernet with one.
  std::vector<uint32_t> hosts_;            // As Topology::Hosts.
  std::optional<Cabling> cabling_;
  FaultLedger faults_;
  std::list<User> users_;
  std::map<uint32_t, RunOptions> runs_;  // Run 0 holds the fabric's own options.
  uint32_t last_run_ = 0;
  bool persists_ = false, is_stopped_ = false;
};

}  // namespace wick::emu::internal
