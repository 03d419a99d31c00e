#include "wick/internal/devices/reduction_tree.h"

#include "wick/internal/net/reduction_messages.h"
#include "wick/status_macros.h"

namespace wick::internal {

absl::StatusOr<std::vector<Reducer>> ConnectReducers(emu::Switches& switches,
                                                     std::span<const Device* const> devices) {
  std::vector<Reducer> reducers;
  std::vector<emu::Switches::TreeEnd> members;
  for (const Device* device : devices) {
    WICK_ASSIGN_OR_RETURN(Reducer reducer, Reducer::Create(*device));
    WICK_ASSIGN_OR_RETURN(const QpAddress address, reducer.Address());
    members.push_back({address.lid, address.qpn, address.psn});
    reducers.push_back(std::move(reducer));
  }
  WICK_ASSIGN_OR_RETURN(const auto ends, switches.AddReductionTree(members));
  for (size_t i = 0; i < reducers.size(); ++i) {
    WICK_RETURN_IF_ERROR(reducers[i].Connect({.qpn = ends[i].qpn,
                                              .psn = ends[i].psn,
                                              .mtu = reduction::kMtu,
                                              .read_depth = 1,
                                              .lid = ends[i].lid}));
  }
  return reducers;
}

}  // namespace wick::internal
