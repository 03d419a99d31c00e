// Posting and polling make no system call, so the shim wraps the provider's function pointers to
// hear of them in the caller's thread. A create command's user handle is by convention the
// library's object. Where it is not, the helper thread finds the doorbells.
#pragma once

#include "wick/internal/uverbs/request.h"

namespace wick::shim {

void HookCq(const Request& request, uint64_t user_handle, Cq& cq);
void HookQp(const Request& request, uint64_t user_handle, Qp& qp);
void HookTagList(const Request& request, uint64_t user_handle, Srq& srq);
// In a forked child, the parent's objects get the provider's functions alone.
void DisarmInheritedHooks();

}  // namespace wick::shim
