// Ids as `rdma resource` lists them.
#include "wick/internal/cm/manager.h"

namespace wick::shim::cm {

std::optional<Id::Summary> Id::SummaryOn(const Hca& hca) const {
  const bool listens_everywhere = hca_ == nullptr && state_ == State::kListening;
  if (hca_ != &hca && !listens_everywhere) return std::nullopt;
  using enum Summary::State;
  const auto state = [&] {
    switch (state_) {
      case State::kIdle: return kIdle;
      case State::kBound: return kAddressBound;
      case State::kResolvingAddress: return kAddressQuery;
      case State::kAddressResolved: return kAddressResolved;
      case State::kResolvingRoute: return kRouteQuery;
      case State::kRouteResolved: return kRouteResolved;
      case State::kListening: return kListen;
      default: return connection_.has_ended() ? kDisconnect : kConnect;
    }
  };
  return Summary{handle, state(), port_space_, qp_type_, qpn_, local_, peer_};
}

std::vector<Id::Summary> Manager::Summarize(const Hca& hca) const {
  std::vector<Id::Summary> all;
  for (const auto& [handle, id] : ids_) {
    if (const auto summary = id->SummaryOn(hca)) all.push_back(*summary);
  }
  return all;
}

}  // namespace wick::shim::cm
