// libmlx5 writes a rule into the adapter's memory through a QP whose doorbell it rings itself, and
// does not wait. Silicon has the rule microseconds later, so programs send at once. The helper
// thread would take milliseconds to find that doorbell.
#include "other_libraries.h"
#include "preload.h"

namespace wick::shim {
namespace {

void LetRuleTakeEffect() {
  const int error = errno;
  if (KernelCalls* calls = LoadedKernel()) calls->Settle();
  errno = error;
}

}  // namespace

WICK_WRAPPER(void*, mlx5dv_dr_rule_create, void* matcher, void* value, size_t count,
             void** actions) {
  const auto create = FindAs<decltype(Wrapped_mlx5dv_dr_rule_create)>("mlx5dv_dr_rule_create",
                                                                      __builtin_return_address(0));
  if (create == nullptr) {
    errno = EOPNOTSUPP;
    return nullptr;
  }
  void* rule = create(matcher, value, count, actions);
  LetRuleTakeEffect();
  return rule;
}

WICK_WRAPPER(int, mlx5dv_dr_rule_destroy, void* rule) {
  const auto destroy = FindAs<decltype(Wrapped_mlx5dv_dr_rule_destroy)>(
      "mlx5dv_dr_rule_destroy", __builtin_return_address(0));
  const int result = destroy != nullptr ? destroy(rule) : EOPNOTSUPP;
  LetRuleTakeEffect();
  return result;
}

}  // namespace wick::shim
