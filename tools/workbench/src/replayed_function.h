// A driver that has no objects of its own: it gives a function the commands and work of a trace.
// Rings and buffers get fresh memory at their recorded bus addresses.
#pragma once

#include <deque>

#include "wick/internal/channel/command_queue.h"
#include "wick/internal/channel/page_supplier.h"
#include "wick/internal/workbench/renumbering.h"
#include "wick/trace/queues.h"

namespace wick::tool {

class ReplayedFunction {
 public:
  // `recorded` is the trace's function, whose numbers it teaches to `numbers`.
  ReplayedFunction(std::unique_ptr<PciFunction> function, uint32_t recorded, Renumbering& numbers);
  ~ReplayedFunction();

  absl::Status Boot();
  // Gives the command as it was sent, with its reply. A trace's page commands are not replayed: at
  // each QUERY_PAGES, GivePages supplies what this function asks for.
  absl::StatusOr<trace::Record> RunCommand(const trace::Record& recorded);
  absl::Status GivePages(const trace::Record& query);
  // These take renumbered records: a send or its table, a receive, and a send doorbell.
  void WriteSend(const trace::Record& record);
  void PostReceive(const trace::Record& record);
  absl::Status Ring(const trace::Record& doorbell);
  std::optional<fw::Cqe> Poll(uint32_t cqn);
  // Pairs a recorded page fault with the next real one. False if there is none yet.
  bool TakeFault(const fw::Eqe& recorded);

  absl::Status ResumeFaults();
  // Empties the event queues, and answers requests for pages.
  absl::Status Serve();
  PciFunction& function() { return *function_; }

  // Faults race with each other and with evictions, so no two runs have the same. With this, a page
  // that has been mapped on demand stays, and any fault can simply be resumed.
  bool keeps_pages = false;

 private:
  struct Key {
    fw::MkeyContext context;
    // Its first pages, through which a UMR's table is written.
    internal::PageRun pages;
    // For `keeps_pages`: the last entry at each place of its table that was not zero.
    std::unordered_map<uint64_t, uint64_t> kept{};
  };

  uint8_t* At(uint64_t address);
  void Touch(uint64_t address, uint64_t size);
  void TouchBuffers(const trace::Record& record);
  void Write(const internal::WatchedRing& ring, uint32_t index, Bytes bytes);
  void SetRecord(const internal::WatchedRing& ring);
  absl::StatusOr<uint8_t*> Uar(uint32_t index);
  absl::Status RingUar(uint32_t index, uint32_t offset, Bytes bytes);
  absl::Status DrainEvents();
  absl::Status Execute(internal::CommandQueue::Lane lane, Bytes input, MutableBytes output);
  absl::Status Prepare(trace::Record& command);
  void PrepareTable(const fw::MkeyContext& key, MutableBytes table);
  void KeepPages(MutableBytes table);
  void PrepareRings(Bytes input);
  void Learn(const trace::Record& recorded, const trace::Record& actual);

  const uint32_t recorded_;
  Renumbering& numbers_;
  std::map<uint64_t, internal::Mapping> chunks_;  // They outlive the function's DMA.
  std::vector<internal::Mapping> parked_;
  std::unique_ptr<PciFunction> function_;
  internal::DmaSpace dma_;
  internal::CommandQueue commands_;
  internal::PageSupplier pages_;
  internal::WatchedQueues queues_;
  std::map<uint32_t, Key> keys_;
  // By index: each UAR's page, and its count of send doorbells.
  std::map<uint32_t, std::pair<uint8_t*, uint32_t>> uars_;
  std::deque<fw::Eqe> page_requests_, faults_;
  std::map<uint32_t, fw::Eqe> faults_by_recorded_token_;
  // These describe the latest UMR, whose table may follow in a record of its own.
  fw::MkeyContext table_key_;
  fw::DataSegment table_place_;
  fw::UmrSegment table_change_;
  uint32_t table_key_index_ = 0;
};

}  // namespace wick::tool
