// Finds buffers that software changes or deregisters while they are the adapter's.
#pragma once

#include <deque>
#include <unordered_map>

#include "transport/engine.h"

namespace wick::emu::internal {

class BufferChecker {
 public:
  explicit BufferChecker(Engine& engine) : engine_(engine) {}

  void OnDoorbell(const Qp& qp);
  void OnCompleted(const Qp& qp, u16 index);
  void OnFailed(const Qp& qp) { watches_[qp.number].sums.clear(); }
  void Forget(u32 qpn) { watches_.erase(qpn); }
  void BeforeDestroying(const Mkey& key) const;

 private:
  struct Watch {
    u16 next = 0;
    std::deque<std::pair<u16, u32>> sums;  // Of the signalled requests, by their index.
  };

  bool Load(const Qp& qp, u16 index, WqeBytes& bytes, SendWqe& wqe) const;
  // The CRC of the bytes that a WQE sends. Nothing if it has no buffer to send from, or that cannot
  // be read.
  std::optional<u32> SumOf(const Qp& qp, const SendWqe& wqe);
  std::optional<u16> FindSend(const Qp& qp, u32 key) const;

  Engine& engine_;
  std::unordered_map<u32, Watch> watches_;
  SpanList pieces_;
};

}  // namespace wick::emu::internal
