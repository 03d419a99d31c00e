// The reads and atomics that a responder has accepted and not yet fully answered, oldest first.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <forward_list>
#include <span>

namespace wick::emu::internal {

inline constexpr uint32_t kMaxReadDepth = 16;

struct Reply {
  uint64_t address = 0;  // For an atomic, this holds the result.
  uint32_t rkey = 0;
  uint32_t length = 0;
  uint32_t psn = 0;
  uint32_t msn = 0;
  uint32_t srqn = 0;
  bool is_atomic = false;
  bool started = false;
  bool is_duplicate = false;
};

// Few QPs have open replies at one time, so each borrows its room from the adapter while it does.
class OpenReplies {
 public:
  using Rooms = std::forward_list<std::array<Reply, kMaxReadDepth>>;

  explicit OpenReplies(Rooms& spare) : spare_(spare) {}

  bool empty() const { return size_ == 0; }
  uint32_t size() const { return size_; }
  std::span<Reply> all() { return {empty() ? nullptr : room_.front().data(), size_}; }
  Reply& oldest() { return room_.front()[0]; }
  Reply& newest() { return room_.front()[size_ - 1]; }

  // There must be fewer than kMaxReadDepth.
  void Add(const Reply& reply) {
    if (empty()) {
      if (spare_.empty()) spare_.emplace_front();
      MoveRoom(spare_, room_);
    }
    room_.front()[size_++] = reply;
  }

  void Remove(Reply& reply) {
    std::copy(&reply + 1, &newest() + 1, &reply);
    if (--size_ == 0) MoveRoom(room_, spare_);
  }

  void Clear() {
    if (!empty()) MoveRoom(room_, spare_);
    size_ = 0;
  }

 private:
  static void MoveRoom(Rooms& from, Rooms& to) {
    to.splice_after(to.before_begin(), from, from.before_begin());
  }

  uint32_t size_ = 0;
  Rooms room_;  // Holds one room while there are replies, and otherwise none.
  Rooms& spare_;
};

}  // namespace wick::emu::internal
