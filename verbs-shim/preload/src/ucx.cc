// UCX rings doorbells and polls CQEs by itself. So each of its workers gets one more progress
// callback, through UCT's public interface, which does the adapters' work. That serves UCP, UCT and
// every MPI above them.
#include <cstdlib>

#include "other_libraries.h"
#include "preload.h"

namespace wick::shim {
namespace {

using UcsStatus = int8_t;
using UcsCallback = unsigned(void* argument);
constexpr UcsStatus kUcsOk = 0, kUcsUnsupported = -22;
constexpr unsigned kUcsFastCallback = 1;
constexpr int kUcsNoCallback = -1;

// Entries are never freed, so that no lock is needed. A vacant one has no worker.
struct HookedWorker {
  std::atomic<void*> worker;
  int callback;
  HookedWorker* next;
};
std::atomic<HookedWorker*> hooked_workers;

// Gives the entry of the worker `from` to the worker `to`. Null if there is none.
HookedWorker* PassEntry(void* from, void* to) {
  for (HookedWorker* each = hooked_workers; each != nullptr; each = each->next) {
    if (void* expected = from; each->worker.compare_exchange_strong(expected, to)) return each;
  }
  return nullptr;
}

HookedWorker* EntryFor(void* worker) {
  if (HookedWorker* vacant = PassEntry(nullptr, worker)) return vacant;
  auto* added = static_cast<HookedWorker*>(calloc(1, sizeof(HookedWorker)));
  if (added == nullptr) return nullptr;
  added->worker = worker;
  while (!hooked_workers.compare_exchange_weak(added->next, added)) continue;
  return added;
}

void HookWorker(void* worker, const void* caller) {
  const auto add = FindAs<void(void*, UcsCallback*, void*, unsigned, int*)>(
      "uct_worker_progress_register_safe", caller);
  HookedWorker* entry = add != nullptr ? EntryFor(worker) : nullptr;
  if (entry == nullptr) return;
  entry->callback = kUcsNoCallback;
  add(
      worker, [](void*) -> unsigned { return LetAdaptersWork(); }, nullptr, kUcsFastCallback,
      &entry->callback);
}

// UCX warns of a callback that is left behind.
void UnhookWorker(void* worker, const void* caller) {
  HookedWorker* entry = PassEntry(worker, worker);
  if (entry == nullptr) return;
  FindAs<void(void*, int*)>("uct_worker_progress_unregister_safe", caller)(worker,
                                                                           &entry->callback);
  entry->worker = nullptr;
}

}  // namespace

WICK_WRAPPER(UcsStatus, uct_worker_create, void* async, int thread_mode, void** worker) {
  const void* caller = __builtin_return_address(0);
  const auto create = FindAs<decltype(Wrapped_uct_worker_create)>("uct_worker_create", caller);
  if (create == nullptr) return kUcsUnsupported;
  const UcsStatus status = create(async, thread_mode, worker);
  if (status == kUcsOk) HookWorker(*worker, caller);
  return status;
}

WICK_WRAPPER(void, uct_worker_destroy, void* worker) {
  const void* caller = __builtin_return_address(0);
  UnhookWorker(worker, caller);
  FindAs<decltype(Wrapped_uct_worker_destroy)>("uct_worker_destroy", caller)(worker);
}

}  // namespace wick::shim
