// Send rates: those that a DevX program allocates, and that of a raw-packet QP.
#include "wick/internal/uverbs/raw_packet.h"
#include "wick/internal/uverbs/verbs_adapter.h"

namespace wick::shim {
namespace {

struct Rate final : Object {
  using Object::Object;

  std::unique_ptr<internal::RateLimit> entry;
};

std::unique_ptr<internal::RateLimit> AddRate(Hca& hca, const fw::RateLimitContext& rate,
                                             std::optional<uint16_t> owner) {
  const fw::QosCaps caps = PacingCapsOf(hca);
  Require(caps.packet_pacing(), EOPNOTSUPP, "the adapter does not pace");
  Require(rate.rate_limit() >= caps.packet_pacing_min_rate() &&
              rate.rate_limit() <= caps.packet_pacing_max_rate(),
          "the rate %d is outside the adapter's range", rate.rate_limit());
  auto entry = hca.channel.rates().Add(rate, owner);
  Require(!absl::IsResourceExhausted(entry.status()), ENOSPC,
          "the adapter's table of rates is full");
  return Check(std::move(entry));
}

void NewRate(Request& request) {
  Require(PacingCapsOf(request.hca).packet_pacing_uid(), EPROTONOSUPPORT,
          "the adapter gives programs no rates");
  Require(request.context.uid != 0, "the context was opened without DevX");
  const auto flags = request.InPart<uint64_t>(MLX5_IB_ATTR_PP_OBJ_ALLOC_FLAGS);
  Require((flags & ~MLX5_IB_UAPI_PP_ALLOC_FLAGS_DEDICATED_INDEX) == 0, "flags %#x are unknown",
          flags);
  const auto rate = std::make_shared<Rate>(request.hca);
  rate->entry =
      AddRate(request.hca, request.InPart<fw::RateLimitContext>(MLX5_IB_ATTR_PP_OBJ_ALLOC_CTX, 1),
              flags != 0 ? std::optional(request.context.uid) : std::nullopt);
  request.Out(MLX5_IB_ATTR_PP_OBJ_ALLOC_INDEX, rate->entry->index);
  request.SetValue(MLX5_IB_ATTR_PP_OBJ_ALLOC_HANDLE, request.Add(rate));
}

void FreeRate(Request& request) {
  request.Remove<Rate>(request.Value(MLX5_IB_ATTR_PP_OBJ_DESTROY_HANDLE));
}

constexpr Method kRateMethods[] = {
    {MLX5_IB_OBJECT_PP, MLX5_IB_METHOD_PP_OBJ_ALLOC, {.driver = 4}, NewRate},
    {MLX5_IB_OBJECT_PP, MLX5_IB_METHOD_PP_OBJ_DESTROY, {.driver = 1}, FreeRate, Needs::kContext},
};

}  // namespace

fw::QosCaps PacingCapsOf(const Hca& hca) {
  if (!hca.caps().qos()) return {};
  return Check(internal::QueryCaps<fw::QosCaps>(hca.channel, fw::CapabilityType::kQos));
}

std::unique_ptr<internal::RateLimit> RateForQp(Hca& hca, uint32_t kilobits_per_second) {
  if (kilobits_per_second == 0) return nullptr;
  return AddRate(hca, fw::RateLimitContext().set_rate_limit(kilobits_per_second), std::nullopt);
}

Verbs RateVerbs() { return {kRateMethods, {}}; }

}  // namespace wick::shim
