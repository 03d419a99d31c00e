// A DC target, which verbs treat as a QP. The adapter first hears of it when it goes to RTR.
#pragma once

#include "wick/internal/uverbs/request.h"

namespace wick::shim {

void PrepareDcTarget(const mlx5_ib_create_qp& wanted, QueuePair& qp);
void ModifyDcTarget(Request& request, const ib_uverbs_modify_qp& in, QueuePair& qp);
void QueryDcTarget(const QueuePair& qp, uint32_t mask, ib_uverbs_query_qp_resp& out);

}  // namespace wick::shim
