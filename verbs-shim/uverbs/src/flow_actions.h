// Flow actions: the changes to a frame that a rule of the root tables can make.
#pragma once

#include "wick/internal/uverbs/request.h"

namespace wick::shim {

struct FlowAction final : Object {
  enum class Kind : uint8_t { kRewrite, kReformat, kDecap };

  using Object::Object;
  // Refuses a second action of the same kind.
  void AddTo(internal::FlowRule& rule) const;

  Kind kind = Kind::kDecap;
  std::unique_ptr<FirmwareObject> object;
  uint32_t number = 0;
};

fw::AllFlowTableCaps FlowTableCapsOf(const Hca& hca);
// The firmware's type for a mlx5_ib_uapi_flow_table_type. Refuses one that the adapter lacks.
uint8_t TableTypeOf(const Hca& hca, uint64_t type);

void NewRewriteAction(Request& request);
void NewReformatAction(Request& request);
void FreeFlowAction(Request& request);

}  // namespace wick::shim
