// One emulated PCI function, on a port of a card. It has no thread, clock or socket: a host feeds
// it bus accesses, packets and time, one call at a time.
#pragma once

#include <array>
#include <memory>
#include <optional>

#include "wick/emu/cable.h"
#include "wick/emu/congestion.h"
#include "wick/emu/faults.h"
#include "wick/emu/packet.h"
#include "wick/emu/profile.h"
#include "wick/emu/report.h"
#include "wick/emu/time.h"
#include "wick/emu/transaction.h"
#include "wick/fw/port.h"

namespace wick::trace {
class Writer;
}

namespace wick::emu {
class Extension;
namespace internal {
class Card;
class ConnectionBook;
class PhysicalLayer;
struct AckPromise;
struct AckPromises;
struct Attachment;
}  // namespace internal

// An adapter's view of its host.
class Bus {
 public:
  struct Page {
    uint8_t* bytes = nullptr;  // Null if nothing is mapped there.
    bool writable = false;
    bool has_vanished = false;  // It is mapped, but its memory has been taken away.
  };

  // The adapter remembers the answer for this 4 KiB page until it is told to forget.
  virtual Page Translate(uint64_t page_address) = 0;
  // An MSI-X message.
  virtual void Interrupt(uint64_t address, uint32_t data) = 0;

  // For memory that cannot be pointed to, such as a simulator's. Translate then gives pages of
  // scratch. BeforeDmaRead fills in the bytes of each read, and AfterDmaWrite takes those of each
  // write. As on PCIe, only a read can fail. The adapter asks `copies_dma` once, and is slower with
  // it.
  virtual bool copies_dma() const { return false; }
  virtual bool BeforeDmaRead(uint64_t /*address*/, MutableBytes /*bytes*/) { return true; }
  virtual void AfterDmaWrite(uint64_t /*address*/, Bytes /*bytes*/) {}

 protected:
  ~Bus() = default;
};

enum class WqeFetch : uint8_t {
  kAtDoorbell,  // Reads the doorbell record when the doorbell rings.
  kEager,       // Also whenever a send queue runs dry, so work may start before its doorbell.
  kLate,        // Starts only what a doorbell has named, and only when a program polls or waits.
};

struct AdapterOptions {
  Profile profile{};
  // Enforces rules that real drivers break, and varies slot counts, numbers and timings by seed.
  bool strict = false;
  WqeFetch fetch = WqeFetch::kAtDoorbell;
  // Real adapters treat any ACK time-out below 16 as 16, unless that floor is switched off.
  bool ack_timeout_floor = true;
  // How long a physical function's link stays down after INIT_HCA, unless PAOS raises it sooner.
  Time link_training{};
  // How much faster than its nominal frequency the clock behind timestamps runs.
  double clock_drift_ppm = 0;
  // Also reports what takes watching: buffers in flight, peers that disagree, and leaks.
  bool check = false;
  // Adapters may share one if they take turns, as those of one host do.
  std::shared_ptr<trace::Writer> trace{};
  // With `check`, also watches the last word of an RDMA write, where some programs keep a flag.
  bool check_last_word = false;
  std::shared_ptr<const Extension> extension{};  // See wick/emu/extension.h.
  // Told of every DMA, interrupt and packet, in order. The adapter then takes no short cuts.
  TransactionSink transactions{};
  // How many virtual functions each physical one can enable: SR-IOV's TotalVFs, up to 16.
  uint32_t virtual_functions = 0;
  DcqcnSettings dcqcn{};  // After each reset, until a driver changes them.
  // In place of DCQCN on Ethernet, and of the congestion control table on InfiniBand.
  RateControlMaker rate_control{};
};

// One of the sets that QUERY_Q_COUNTER reads.
struct QueueCounters {
  uint64_t writes, reads, atomics;
  uint64_t out_of_buffer, out_of_sequence, duplicates;
  uint64_t rnr_naks, sequence_naks, implied_naks, timeouts;
  uint64_t request_errors, request_flushes, remote_invalid, remote_denied;
  uint64_t receive_errors, receive_flushes, receive_too_long, denied;
  // Messages that succeeded, which only a host can read.
  uint64_t sent, received;
};
using CounterSets = std::array<QueueCounters, 256>;

struct AdapterConfig {
  AdapterOptions options{};
  LinkType link = LinkType::kInfiniBand;
  uint32_t node = 1;  // The host that it is plugged into, as reports and traces name it.
  uint64_t seed = 1;
  ReportSink report{};
  // For functions that share a port: this one's QP numbers, and a place where others can read its
  // counters, which must start out zero and outlive the adapter.
  uint32_t first_qp = 0x100, qp_limit = 0xffffff;
  CounterSets* counter_sets = nullptr;
  uint16_t process = 0;  // Tells the functions of one node apart in a trace.
  // Where the checkers of one fabric meet.
  std::shared_ptr<internal::ConnectionBook> connections{};
  // For a host that may die: where the ACKs that it owes are noted. It must outlive the adapter.
  internal::AckPromises* ack_promises = nullptr;
  // If a CQ is armed again while the one completion of its last event is still unpolled, the second
  // event waits this long. That stands in for the time that interrupts take, in which a program
  // polls the completion.
  Time repeated_event_delay{};
  // Its card, and which of that card's ports it serves, counting from zero. Without a card it gets
  // one of a single port, whose GUID and MAC address follow from `node`.
  std::shared_ptr<internal::Card> card{};
  uint32_t port = 0;
  // Which of that port's virtual functions it is, counting from zero. Nothing for the physical one.
  std::optional<uint32_t> virtual_function{};
};

// Totals since the adapter was made.
struct AdapterCounters {
  uint64_t packets_sent = 0;
  uint64_t packets_received = 0;
  uint64_t retransmits = 0;  // Packets sent a second time.
  uint64_t discarded = 0;    // Not sent because the port was not active.
  uint64_t bad_frames = 0;   // Malformed, or with a bad CRC.
  uint64_t blueflame_wqes = 0;
  uint64_t error_completions = 0;
  uint64_t commands = 0;
  uint64_t refused_commands = 0;
  uint64_t page_faults = 0;
  uint64_t page_faults_resumed = 0;
  uint64_t page_requests = 0;
  uint64_t compressed_completions = 0;
  uint64_t firmware_pages = 0;  // Held now.
  uint64_t qps = 0;             // That exist now, QP 0 and QP 1 aside.
  uint64_t umrs = 0;            // Those on QPs.
  uint64_t tag_matches = 0;     // Messages that found their buffer in a tag list.
  uint64_t signature_errors = 0;
  uint64_t early_packets = 0;  // Kept, though an earlier one had yet to come.
  // Packets that came with ECN's mark or with FECN, and the notifications that answered them.
  uint64_t marked_packets = 0, notifications_sent = 0;
  // Notifications that came. One is ignored if its QP is gone, or has no congestion control.
  uint64_t notifications_handled = 0, notifications_ignored = 0;
};

// Any thread may call, but only one at a time. It calls its bus, its link and its report sink on
// that thread, in the middle of its work.
class Adapter {
 public:
  static constexpr uint32_t kBarBytes = 32 << 20;
  static constexpr uint32_t kFirstUar = 16;                 // The pages below hold registers.
  static constexpr uint32_t kDeviceMemoryStart = 24 << 20;  // The UARs end here.

  // The bus and the link must outlive it.
  Adapter(AdapterConfig config, Bus& bus, Link& link);
  ~Adapter();

  // The PCI side. Sizes in config space are 1, 2 or 4 bytes.
  uint32_t ConfigRead(uint32_t offset, uint32_t size);
  void ConfigWrite(uint32_t offset, uint32_t size, uint32_t value);
  uint64_t bar_address() const;
  void BarRead(uint64_t offset, MutableBytes bytes);
  void BarWrite(uint64_t offset, Bytes bytes);
  // For a host that would call Transmit straight after a BlueFlame copy. If the adapter is idle and
  // the WQE makes one packet, this does the work of both. If not, it does nothing and gives false.
  // The bytes must be aligned to eight.
  bool SendAtOnce(uint64_t offset, Bytes bytes);
  // Whether the last write may be the start of a BlueFlame copy that comes in pieces.
  bool awaits_blueflame_piece() const;
  // The bytes behind a range of allocated device memory, or null. A host may move a whole block to
  // memory of its own, which it must keep until the block is deallocated.
  uint8_t* DeviceMemoryAt(uint64_t bar_offset, uint64_t size);
  void PlaceDeviceMemory(uint64_t bar_offset, uint8_t* bytes);
  void Reset();
  // Takes the function off its bus, as when its card is pulled, or puts it back with no state.
  void SetPresent(bool is_present);
  void ForgetTranslations();
  // Forgets the translations, and reports a range that the firmware still needs.
  void OnUnmap(uint64_t address, uint64_t size);

  // The wire side.
  void Receive(const Packet& packet);
  void CountBadFrame();
  // The receive queues that would drop this Ethernet frame for want of a buffer: each one's number,
  // and how many buffers it has used.
  std::vector<std::pair<uint32_t, uint32_t>> FindFullQueues(Bytes frame) const;
  // Gives up to `turns` QPs a burst each. True if work remains.
  bool Transmit(uint32_t turns);
  // A link calls HoldSender from within Send, when its queue to one receiver is full. `way` is its
  // number for that queue. The QP that was sending then waits for ReleaseSenders with the same
  // number.
  void HoldSender(uint32_t way);
  void ReleaseSenders(uint32_t way);
  // Holds what a QP sends to a rate, headers included. Zero lifts the limit. False if there is no
  // such QP.
  bool LimitRate(uint32_t qpn, uint64_t bits_per_second);
  // For a host that has cut a call short in mid-DMA. What was being sent is sent again.
  void RestartWork();
  // Takes the ACK that a dead peer had promised. It applies only if `is_to_the_dead` is true of a
  // packet from the QP that the promise names.
  void Redeem(const internal::AckPromise& promise,
              const std::function<bool(const Packet&)>& is_to_the_dead);
  // Whether QP 1 would drop a datagram now, because all its receives are used.
  bool IsManagementQpFull() const;
  // Switches the port off and fails every QP.
  void LoseFabric();
  // What a subnet manager does. It is ignored while the port is switched off.
  void ConfigurePort(uint16_t lid, uint16_t manager_lid, fw::PortState state);
  // From now on the port is what a subnet says, as of the last SyncPort. It must outlive the work.
  void AttachPort(internal::Attachment& attachment);
  // On Ethernet, the same for a cable that others share.
  void AttachCable(internal::PhysicalLayer& cable);
  // Tells congestion control that the link's rate is not the model's.
  void SetLineRate(double bits_per_second);
  void SyncPort();
  // For a port that is attached to neither. The change must be one that Fabric::ChangeCable takes.
  void ChangeCable(const CableChange& change);
  CableCounters cable_counters() const;
  Mac mac() const;
  // The MAC address that goes with an address in the RoCE table.
  std::optional<Mac> FindMac(const Gid& address) const;

  // Time only goes forward. Call this at each deadline, and every few milliseconds besides:
  // receives posted to a QP in error are found by a sweep that has no deadline.
  void AdvanceTo(Time now);
  Time NextDeadline();
  // Moves the clock, and leaves the timers for later.
  void SetClock(Time now);
  // Spares the host those calls until the next deadline, or until Link::OnWake tells of other work.
  // False if the adapter cannot do without them now.
  bool Sleep();
  bool is_asleep() const;

  // Gives a handle for `times_fired`.
  size_t Inject(const DeviceFault& fault);
  // The faults that have yet to strike count their time from `start`.
  void RestartFaults(Time start);
  // Ends the faults that have yet to strike.
  void ClearFaults();
  uint64_t times_fired(size_t fault) const;
  void FlushTrace();
  AdapterCounters counters() const;
  // The RDMA packets that have passed its port, in a bond also those of the other function.
  struct Traffic {
    uint64_t packets_sent, octets_sent, packets_received, octets_received;
  };
  Traffic traffic() const;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace wick::emu
