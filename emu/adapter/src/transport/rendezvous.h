// Carries out the rendezvous that have matched on one QP: reads each one's data, completes it, and
// tells the sender. Such a QP has no send ring of software's, so its requester runs one of ours.
#pragma once

#include <deque>

#include "queues/send_queue.h"
#include "queues/tag_list.h"

namespace wick::emu::internal {

class Qp;

// Lets a requester read memory of the model's own, at its own addresses.
class OwnMemory final : private Bus {
 public:
  OwnMemory() { dma.set_enabled(true); }

 private:
  Page Translate(u64 page_address) override {
    return {reinterpret_cast<u8*>(page_address)};  // NOLINT(performance-no-int-to-ptr)
  }
  void Interrupt(u64 /*address*/, u32 /*data*/) override {}

  const AdapterConfig unobserved_{};
  const Time never_{};

 public:
  Dma dma{*this, unobserved_, never_};
};

class Rendezvous {
 public:
  struct Job {
    fw::TagHeader header;
    fw::RendezvousHeader source;
    TagList::Entry target;
  };

  explicit Rendezvous(std::shared_ptr<OwnMemory> memory);
  Rendezvous(const Rendezvous&) = delete;

  SendQueue queue() const { return {memory_->dma, placement_, 0, kBlocks}; }

  void Add(Qp& qp, const Job& job);
  // The requester calls it at the WQE that follows a read.
  void OnRead(Qp& qp);
  void CancelAll(Qp& qp);
  void Reset() { record_[fw::kSendRecord] = posted_ = 0; }

 private:
  // Room for one job's three WQEs, behind the last two of the job before.
  static constexpr u32 kBlocks = 8;

  void Start(Qp& qp, const Job& job);
  template <class... Segments>
  void Post(const Qp& qp, fw::WqeOpcode opcode, const Segments&... segments);

  alignas(fw::kBlockBytes) std::array<std::array<u8, fw::kBlockBytes>, kBlocks> ring_{};
  std::array<u32, 2> record_{};
  u16 posted_ = 0;
  std::shared_ptr<OwnMemory> memory_;
  Placement placement_;
  std::deque<Job> jobs_;  // Only the first has been started.
};

}  // namespace wick::emu::internal
