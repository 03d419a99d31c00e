// An adapter's QP 1, which the connection manager shares with the agents of other classes.
#pragma once

#include "wick/internal/mad/agents.h"

namespace wick::shim {

class ManagementPort {
 public:
  // Opens the QP the first time. Throws ENODEV once the adapter has failed.
  static ManagementPort& Of(Hca& hca);

  explicit ManagementPort(Hca& hca);

  ManagementQp qp;
  MadAgents agents;
  // Gives false for a message of the CM's that nobody wants, which is then refused as Linux would.
  std::function<bool(const wire::Header& message, const Path& way_back)> take_cm_message;

 private:
  void Receive(const mad::Mad& mad, const Path& way_back, uint32_t source_qpn);

  const Hca& hca_;
};

}  // namespace wick::shim
