// Gets at libmlx5's own data path under `wick run`, which then only sets the objects up.
#pragma once

#include <infiniband/mlx5dv.h>

#include "shim/verbs.h"

namespace verbs {

// Throws unless the function lies in libmlx5, as a hook of the shim's would not.
void RequireLibrarysOwn(void* function);
// Returns only in a child process, where the QP's rings and doorbell have no adapter behind them.
void CutOffFromAdapter(const mlx5dv_qp& queue);

}  // namespace verbs
