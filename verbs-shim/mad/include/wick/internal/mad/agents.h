// What Linux's management core does for a port: it matches answers to requests, repeats those that
// get none, cuts long messages up and joins them, and starts and ends directed routes.
#pragma once

#include <bitset>
#include <list>

#include "wick/internal/mad/management_qp.h"

namespace wick::shim {

namespace mad = wick::internal::mad;

class MadAgents {
 public:
  struct Message {
    mad::Mad head() const;

    Path path;
    uint32_t qpn = 1, qkey = mad::kGeneralQkey;  // The other end's.
    std::vector<uint8_t> bytes{};
  };
  struct Agent {
    uint32_t qpn = 1;
    // The requests that it serves.
    uint8_t management_class = 0, class_version = 0;
    uint32_t oui = 0;
    std::bitset<128> methods{};
    bool uses_rmpp = false;
    // A request that has had no answer comes back with ETIMEDOUT.
    std::function<void(const Message&, int error)> receive;
  };

  // `general` is QP 1, whose owner must pass on what comes for other classes than its own.
  MadAgents(Hca& hca, ManagementQp& general) : hca_(hca), general_(general) {}

  // Register gives the agent's number. It and Send throw their errno.
  uint32_t Register(Agent agent);
  void Send(uint32_t agent, Message message, absl::Duration timeout, uint32_t retries);
  void Unregister(uint32_t agent);

  void Receive(const mad::Mad& mad, const Path& way_back, uint32_t source_qpn);
  void FireTimers(absl::Time now);

 private:
  struct Outgoing {
    uint32_t agent;
    Message message;
    absl::Duration timeout;
    uint32_t retries_left;
    absl::Time deadline{};
    uint32_t segments = 0, sent = 0, acknowledged = 0;  // With RMPP.
  };
  struct Incoming {
    uint32_t agent;
    Message message;
    uint32_t received = 0, window = 1;
    bool is_whole = false;
    absl::Time deadline{};
  };

  void Transmit(const Message& to, mad::Mad mad);
  void SendWindow(Outgoing& outgoing, uint32_t last);
  uint32_t AgentFor(const mad::Mad& mad) const;
  void OnAck(const mad::Mad& ack, const Message& from);
  void OnSegment(uint32_t agent, const mad::Mad& segment, const Message& from);
  void Complete(uint32_t agent, const Message& message);

  Hca& hca_;
  ManagementQp& general_;
  std::unique_ptr<ManagementQp> subnet_;  // QP 0.
  uint32_t registrations_ = 0;
  std::map<uint32_t, Agent> agents_;  // By their half of a transaction id.
  std::list<Outgoing> outgoing_;
  std::map<std::pair<uint16_t, uint64_t>, Incoming> incoming_;  // By LID and transaction.
};

// Asks the port's own agents, as MAD_IFC does.
mad::Mad AskOwnPort(const Hca& hca, const mad::Mad& request);

}  // namespace wick::shim
