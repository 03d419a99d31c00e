// A QP's state by verbs' numbers, which differ from the adapter's from SQD on.
#pragma once

#include <infiniband/verbs.h>

#include "wick/fw/contexts.h"

namespace wick::shim {

inline ibv_qp_state VerbsState(fw::QpState state) {
  switch (state) {
    case fw::QpState::kSendError: return IBV_QPS_SQE;
    case fw::QpState::kDrained: return IBV_QPS_SQD;
    case fw::QpState::kError: return IBV_QPS_ERR;
    default: return static_cast<ibv_qp_state>(state);
  }
}

}  // namespace wick::shim
