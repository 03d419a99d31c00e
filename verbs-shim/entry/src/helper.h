// The thread that does for one adapter what the kernel would do in interrupts and work queues.
#pragma once

#include <deque>
#include <thread>

#include "wick/internal/uverbs/verbs_adapter.h"

namespace wick::shim {

class Helper {
 public:
  // Starts the adapter's thread, the first time.
  static Helper& Of(Hca& hca) { return hca.layers.Get<Helper>(hca); }

  explicit Helper(Hca& hca);
  Helper(const Helper&) = delete;

  // Applies what programs have set on the network device, and tells those who listen for it.
  void FollowInterface();

 private:
  [[noreturn]] void Run();
  absl::Duration Serve(bool may_have_events);
  void FollowPortState();
  void Dispatch(const fw::Eqe& event);
  void Broadcast(uint64_t element, uint32_t type);

  Hca& hca_;
  VerbsAdapter& verbs_ = VerbsOf(hca_);
  std::atomic<std::thread::id> thread_;
  std::optional<LinkState> announced_ = hca_.backend().link_state();
  bool was_active_ = !announced_ || announced_->has_carrier();
  bool has_returned_ = false;  // Its card has, after a removal.
  std::deque<fw::Eqe> events_;
  absl::Time next_checkup_, next_sweep_;
};

}  // namespace wick::shim
