// Regions on a dma-buf.
#pragma once

#include "wick/internal/uverbs/request.h"

namespace wick::shim {

void NewDmaBufMr(Request& request);
// The context's region on a dma-buf that has this key, or null.
const Mr* FindDmaBufMr(const Context& context, uint32_t lkey);

// The driver's form of the access flags of verbs.
Access AccessOf(uint32_t flags);

}  // namespace wick::shim
