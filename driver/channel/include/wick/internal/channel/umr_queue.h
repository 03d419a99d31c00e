// A QP with no peer, whose requests change keys and their tables.
#pragma once

#include "wick/fw/contexts.h"
#include "wick/internal/channel/control_channel.h"

namespace wick::internal {

class PciChannel;

class UmrQueue {
 public:
  // Tables change in whole units of this many words, each 64 bits.
  static constexpr size_t kWordsPerUnit = 8;
  static constexpr size_t kMaxWords = 2048;

  struct Change {
    uint32_t key;
    uint64_t first_word = 0;
    std::span<const uint64_t> words{};  // In host byte order. A last unit is padded with zeros.
    uint64_t mask = 0;                  // The parts of the context that apply.
    fw::MkeyContext context{};
  };

  // The channel must outlive it.
  static absl::StatusOr<std::unique_ptr<UmrQueue>> Create(PciChannel& channel);

  // Once it has returned, the adapter no longer uses what the key had before.
  absl::Status Apply(const Change& change);

 private:
  explicit UmrQueue(PciChannel& channel) : channel_(channel) {}

  absl::Status CreateObjects();
  absl::Status Start();
  void Post(const Change& change);
  absl::StatusOr<fw::Cqe> AwaitCompletion();

  PciChannel& channel_;
  std::unique_ptr<DmaMemory> memory_;
  std::unique_ptr<DoorbellPage> page_;
  std::unique_ptr<Domain> domain_;
  std::unique_ptr<Region> source_;
  std::unique_ptr<FirmwareObject> cq_, qp_;
  uint32_t qpn_ = 0;
  uint32_t posted_ = 0, consumed_ = 0;
  absl::Status stuck_;
};

// All that a key's context gives a region, but its key byte and its state.
inline constexpr uint64_t kRegionMask =
    fw::umr_mask::kLength | fw::umr_mask::kPageSize | fw::umr_mask::kStartAddress |
    fw::umr_mask::kPd | fw::umr_mask::kLocalRead | fw::umr_mask::kLocalWrite |
    fw::umr_mask::kRemoteRead | fw::umr_mask::kRemoteWrite | fw::umr_mask::kAtomic;

}  // namespace wick::internal
