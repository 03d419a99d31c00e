#include "wick/internal/mad/management_port.h"

namespace wick::shim {

ManagementPort& ManagementPort::Of(Hca& hca) {
  Require(!hca.has_failed(), ENODEV, "the adapter has failed");
  return hca.layers.Get<ManagementPort>(hca);
}

ManagementPort::ManagementPort(Hca& hca)
    : qp(hca, wire::kManagementQpn, std::bind_front(&ManagementPort::Receive, this)),
      agents(hca, qp),
      hca_(hca) {}

void ManagementPort::Receive(const mad::Mad& mad, const Path& way_back, uint32_t source_qpn) {
  const auto header = std::bit_cast<wire::Header>(mad);
  if (!wire::IsMessage(header)) return agents.Receive(mad, way_back, source_qpn);
  if (hca_.has_failed() || (take_cm_message && take_cm_message(header, way_back))) return;
  if (const auto answer = wire::AnswerUnwanted(header)) qp.Send(way_back, *answer);
}

}  // namespace wick::shim
