#include "wick/internal/channel/object_quotas.h"

#include "absl/strings/str_format.h"
#include "wick/fw/commands.h"
#include "wick/fw/ethernet.h"
#include "wick/fw/steering.h"
#include "wick/internal/channel/control_channel.h"

namespace wick::internal {
namespace {

struct Quota {
  const char* things;
  const char* capability;
  uint64_t most;
};

// QPs have none, since no command tells how many of them the firmware keeps back.
Quota QuotaOf(uint16_t creator, const fw::GeneralCaps& caps) {
#define WICK_LOG_QUOTA(things, name) \
  { things, #name, uint64_t{1} << caps.name() }
  switch (creator) {
    case fw::AllocPd::kOpcode: return WICK_LOG_QUOTA("PDs", log_max_pd);
    case fw::AllocXrcd::kOpcode: return WICK_LOG_QUOTA("XRC domains", log_max_xrcd);
    case fw::CreateMkey::kOpcode: return WICK_LOG_QUOTA("keys", log_max_mkey);
    case fw::CreateCq::kOpcode: return WICK_LOG_QUOTA("CQs", log_max_cq);
    case fw::CreateRmp::kOpcode: return WICK_LOG_QUOTA("SRQs", log_max_rmp);
    case fw::CreateXrcSrq::kOpcode: return WICK_LOG_QUOTA("SRQs", log_max_srq);
    case fw::CreateSq::kOpcode: return WICK_LOG_QUOTA("send queues", log_max_sq);
    case fw::CreateRq::kOpcode: return WICK_LOG_QUOTA("receive queues", log_max_rq);
    case fw::CreateTis::kOpcode: return WICK_LOG_QUOTA("TISs", log_max_tis);
    case fw::CreateTir::kOpcode: return WICK_LOG_QUOTA("TIRs", log_max_tir);
    case fw::CreateRqt::kOpcode: return WICK_LOG_QUOTA("tables of queues", log_max_rqt);
    case fw::AllocTransportDomain::kOpcode:
      return WICK_LOG_QUOTA("transport domains", log_max_transport_domain);
    case fw::CreateEq::kOpcode: return {"event queues", "max_num_eqs", fw::MostEventQueues(caps)};
    case fw::AllocQCounter::kOpcode: return {"counter sets", "max_qp_cnt", caps.max_qp_cnt()};
    case fw::AllocFlowCounter::kOpcode:
      return {"flow counters", "max_flow_counter", fw::MostFlowCounters(caps)};
    default: return {"", "", UINT64_MAX};
  }
#undef WICK_LOG_QUOTA
}

}  // namespace

uint64_t& ObjectQuotas::CountOf(uint16_t creator) {
  // Both kinds of SRQ share one space of numbers.
  return counts_[creator == fw::CreateXrcSrq::kOpcode ? fw::CreateRmp::kOpcode : creator];
}

absl::Status ObjectQuotas::CheckRoom(uint16_t creator) {
  const Quota quota = QuotaOf(creator, caps_);
  if (CountOf(creator) < quota.most) return absl::OkStatus();
  WICK_RETURN_IF_ERROR(CheckCapability(quota.capability, quota.most, 1, quota.things));
  return absl::ResourceExhaustedError(
      absl::StrFormat("all %d %s that the adapter's %s allows are in use", quota.most, quota.things,
                      quota.capability));
}

}  // namespace wick::internal
