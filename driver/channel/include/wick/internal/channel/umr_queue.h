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
  static constexpr size_t kMaxWords = 1 << 16;

  struct Change {
    uint32_t key;
    uint64_t first_word = 0;
    std::span<const uint64_t> words{};  // In host byte order. A last unit is padded with zeros.
    uint64_t mask = 0;                  // The parts of the context that apply.
    fw::MkeyContext context{};
  };

  // Fails, naming the capability, if the adapter cannot give a key its pages by UMR.
  static absl::Status CheckOffered(const fw::GeneralCaps& caps);
  // The channel must outlive it.
  static absl::StatusOr<std::unique_ptr<UmrQueue>> Create(PciChannel& channel);

  // Once it has returned, the adapter no longer uses what the key had before.
  absl::Status Apply(const Change& change);
  // Notes a change of whole units of a key's table, which is made by the end of the next Flush or
  // Apply. It joins the previous change's request if that is near and the words between are all
  // zero. `zeros_before` is how many words before `first_word` the caller knows to be zero.
  absl::Status Queue(uint32_t key, uint64_t first_word, std::span<const uint64_t> words,
                     uint64_t zeros_before = 0);
  absl::Status Flush();

 private:
  explicit UmrQueue(PciChannel& channel) : channel_(channel) {}

  absl::Status CreateObjects();
  absl::Status Start();
  // Starts a request, with room in the source buffer for this many words.
  absl::Status Open(const Change& change, size_t words);
  void Append(std::span<const uint64_t> words, size_t zeros_before);
  void Post();
  absl::StatusOr<fw::Cqe> AwaitCompletion();

  PciChannel& channel_;
  std::unique_ptr<DmaMemory> memory_;
  std::unique_ptr<DoorbellPage> page_;
  std::unique_ptr<Domain> domain_;
  std::unique_ptr<Region> source_;
  std::unique_ptr<FirmwareObject> cq_, qp_;
  uint32_t qpn_ = 0, cqn_ = 0;
  uint32_t posted_ = 0;  // Blocks.
  uint32_t requests_ = 0, consumed_ = 0;
  // The request being built. Its words lie in the source buffer, from `open_start_` to
  // `source_end_`.
  std::optional<Change> open_;
  size_t open_start_ = 0, source_end_ = 0;
  absl::Status stuck_;
};

// The rights that a UMR may change on this adapter.
inline uint64_t RightsMask(const fw::GeneralCaps& caps) {
  return fw::umr_mask::kLocalWrite | fw::umr_mask::kRemoteRead | fw::umr_mask::kRemoteWrite |
         (caps.atomic() && !caps.umr_modify_atomic_disabled() ? fw::umr_mask::kAtomic : 0);
}

// All that a key's context gives a region, but its key byte and its state.
inline uint64_t RegionMask(const fw::GeneralCaps& caps) {
  return fw::umr_mask::kLength | fw::umr_mask::kPageSize | fw::umr_mask::kStartAddress |
         fw::umr_mask::kPd | fw::umr_mask::kLocalRead | RightsMask(caps);
}

}  // namespace wick::internal
