// What the verbs keep for each adapter, across its contexts.
#pragma once

#include "wick/internal/uverbs/clock_pages.h"
#include "wick/internal/uverbs/devx_objects.h"
#include "wick/internal/uverbs/doorbell_watcher.h"
#include "wick/internal/uverbs/xrc.h"

namespace wick::shim {

struct VerbsAdapter {
  explicit VerbsAdapter(const Hca& hca) : doorbells(hca), clock(hca), xrc(hca) {}

  DoorbellWatcher doorbells;
  ClockPages clock;
  XrcDomains xrc;
  std::vector<const Context*> contexts;
  std::vector<Subscription> port_subscriptions;
  uint8_t last_window_key = 0;
};

inline VerbsAdapter& VerbsOf(const Hca& hca) { return hca.layers.Get<VerbsAdapter>(hca); }

}  // namespace wick::shim
