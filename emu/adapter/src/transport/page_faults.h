// Page faults: accesses that wait until software has put a page into a key.
#pragma once

#include <map>

#include "queues/event_queue.h"
#include "wick/fw/commands.h"

namespace wick::emu::internal {

class Engine;
class Qp;

// The one fault that each half of a QP may have open.
class PageFault {
 public:
  PageFault(Engine& engine, Qp& qp) : engine_(engine), qp_(qp) {}
  PageFault(const PageFault&) = delete;
  PageFault& operator=(const PageFault&) = delete;
  ~PageFault() { Clear(); }

  // The event names a WQE, in which software finds the addresses.
  static fw::Eqe InWqe(u8 type, u32 queue, u16 index, u32 committed, u32 packet_bytes);
  // The event names the range that the peer asked for.
  static fw::Eqe InRange(bool write, u32 rkey, u64 address, u32 length, u32 committed,
                         u32 packet_bytes);

  // True if the packet must wait. False if it must fail, because no EQ takes faults, the
  // capabilities have this kind off, or software has refused this one.
  WICK_COLD bool Raise(fw::Eqe event, u32 psn, bool is_atomic = false);
  // Gives the rule that the command breaks, or null.
  const char* Resume(const fw::PageFaultResume& command);
  void Clear();

  bool is_open() const { return token_ != 0; }
  bool was_refused(u32 psn) const { return refused_ && psn == psn_; }

 private:
  bool IsOffered(u8 type, bool is_atomic) const;

  Engine& engine_;
  Qp& qp_;
  u32 token_ = 0;
  u32 psn_ = 0;
  u32 queue_ = 0;
  u8 type_ = 0;
  bool refused_ = false;
};

struct OpenPageFaults {
  std::map<u32, PageFault*> by_token;
  u32 last_token = 0;
};

}  // namespace wick::emu::internal
