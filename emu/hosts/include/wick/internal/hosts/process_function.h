// A process's own PCI function of a node's adapter, on a fabric across processes. The thread that
// rings or polls does the adapter's work. A helper thread does the rest, by calling Serve.
#pragma once

#include <setjmp.h>

#include "wick/internal/adapter/card.h"
#include "wick/internal/hosts/core_sharing.h"
#include "wick/internal/hosts/doorbell_merger.h"
#include "wick/internal/hosts/quick_clock.h"
#include "wick/internal/hosts/slot.h"
#include "wick/internal/shared_fabric/member.h"
#include "wick/mutex.h"

namespace wick::emu::internal {

// The first base, so that the slot and its lock exist before the function that uses them.
struct ProcessSlot : Slot {
  ProcessSlot() : Slot(0, 0) {}
  wick::internal::Mutex mutex;
};

class ProcessFunction : private ProcessSlot,
                        public SlotFunction<wick::internal::Mutex>,
                        private DataPathObserver,
                        private Link {
 public:
  struct Options {
    std::string folder;  // The fabric's.
    uint32_t run = 0;
    uint32_t port_id = 1;
    AdapterOptions adapter{};  // Its profile is the function's own, so a virtual one's for that.
    ReportSink report{};
    bool can_bond = false;  // It may use its card's second port too, once it has sent CREATE_LAG.
  };
  static absl::StatusOr<std::unique_ptr<ProcessFunction>> Open(const Options& options);

  // The helper's work. Gives true once there is an interrupt, or Wake has been called. Gives false
  // when the time is up, or with `until_input` at the first packet.
  bool Serve(Time limit, bool until_input) ABSL_LOCKS_EXCLUDED(mutex);
  void Wake();
  // Gives packets that wait in this process a while to leave, as it is about to exit.
  void Flush();

  // No thread does the adapter's work while the caller holds this.
  std::unique_lock<std::mutex> Pause() { return std::unique_lock<std::mutex>(mutex); }

  // For a handler of SIGSEGV and SIGBUS. If the adapter's DMA caused it, this does not return,
  // and the work ends in an error completion.
  static void OnMemoryFault(const void* address);

  // Whether the fabric's service has gone, which fails every QP.
  bool is_lost() const { return is_lost_; }
  // The same for its card. If that comes back, another function must be opened.
  bool is_removed() const { return is_removed_; }
  // Forwards to Adapter::PlaceDeviceMemory, under the function's lock.
  void PlaceDeviceMemory(uint64_t bar_offset, uint8_t* bytes);
  const Member& member() const { return *member_; }
  // Serve returns when one has come, and when a network device or a cable has changed.
  std::vector<Message> TakeCensusQuestions();

  absl::Time Now() override;
  void WaitUntil(absl::Time deadline, int wake_fd) override;
  DataPathObserver* observer() override { return this; }

 protected:
  static absl::StatusOr<std::unique_ptr<Member>> TakeSeat(const Options& options);
  ProcessFunction(std::unique_ptr<Member> member, const Options& options);
  absl::Status Start();

 private:
  void Interrupt(uint64_t address, uint32_t data) override;
  void BeforeRegister() override ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex);
  void AfterRegisterWrite() override ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex);
  void OnDoorbell(uint32_t uar, uint32_t offset, Bytes bytes) override;
  bool OnEmptyPoll() override;

  [[gnu::flatten, gnu::noinline]] void Send(const Packet& packet) override;
  [[gnu::flatten]] void SendLikeLast(const Packet& packet) override;
  bool IsReceiverStopped(const Packet& packet) override {
    return member_->IsReceiverStopped(packet);
  }
  void OnWork() override { has_work_.store(true, std::memory_order_relaxed); }
  void OnCarrier(bool up) override;
  void OnMulticastJoin() override { seat_.has_groups = true; }
  void SendFrame(const PlainFrame& frame) override { member_->SendFrame(frame); }
  void LoopFrame(const PlainFrame& frame) override {
    member_->SendFrameTo(member_->port_id(), frame);
  }
  void OnTakesFrames(bool takes) override { member_->OnTakesFrames(takes); }

  template <class Action>
  void Guarded(Action action) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex);
  void Transmit() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex);
  void RingHeld(Time now) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex);
  void Ring(uint64_t bar_offset, Bytes bytes) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex);
  bool Work(bool fires_timers) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex);
  void TakeInput() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex);

  bool IsBusy() const { return has_work_.load(std::memory_order_relaxed) || member_->HasInput(); }
  bool SpinForInput();
  void Sleep(Time limit) ABSL_LOCKS_EXCLUDED(mutex);

  std::unique_ptr<Member> member_;
  Directory& directory_;
  Seat& seat_;
  const std::shared_ptr<Card> card_;
  Adapter adapter_;
  std::unique_ptr<Adapter> second_;  // Of a bond. It never boots, and only lends its port.
  QuickClock clock_{directory_};
  CoreSharing core_sharing_{*member_};
  DoorbellMerger merger_ ABSL_GUARDED_BY(mutex);
  uint32_t timers_put_off_ ABSL_GUARDED_BY(mutex) = 0;
  // While a program answers each message at once, the ACK waits to travel with the answer.
  bool has_fresh_input_ ABSL_GUARDED_BY(mutex) = false;
  bool answers_at_once_ ABSL_GUARDED_BY(mutex) = false;
  std::atomic<bool> has_work_ = false, wants_caller_ = false, is_lost_ = false, is_removed_ = false;
  std::vector<Message> census_questions_ ABSL_GUARDED_BY(mutex);
  std::atomic<bool> has_census_questions_ = false;
  // Pollers may lose each other's counts, which does no harm.
  std::atomic<uint32_t> polls_ = 0, idle_polls_ = 0, quiet_until_poll_ = 0;

  // Only the helper thread uses these.
  uint32_t polls_seen_ = 0;
  Backoff spins_{/*growth=*/2, /*longest=*/1024};
};

}  // namespace wick::emu::internal
