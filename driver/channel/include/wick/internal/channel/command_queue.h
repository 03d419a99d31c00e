// The command queue: entries, mailbox chains, deadlines, and both statuses.
#pragma once

#include "wick/fw/bar.h"
#include "wick/internal/channel/dma_space.h"

namespace wick::internal {

class CommandQueue {
 public:
  // Called over and over while a command is awaited. An error ends the wait.
  using WhileWaiting = std::function<absl::Status()>;

  CommandQueue(PciFunction& function, DmaSpace& dma) : function_(function), dma_(dma) {}

  // Gives the device the queue's address.
  absl::Status Start();

  // A command may wait for pages, so the commands that give them have a slot to themselves.
  enum class Lane : uint8_t { kOrdinary, kPages };
  absl::Status Execute(Lane lane, Bytes input, MutableBytes output, absl::Duration timeout,
                       const WhileWaiting& while_waiting);

  // Whether the device still owns a command whose wait was given up.
  bool HasAbandoned() const;
  bool ever_abandoned() const { return ever_abandoned_; }

 private:
  struct Slot {
    uint8_t* entry = nullptr;
    std::unique_ptr<DmaMemory> mailboxes;
  };

  static bool DeviceOwns(const Slot& slot);
  absl::StatusOr<size_t> FindSlot(Lane lane) const;
  absl::Status Post(size_t index, Bytes input, size_t output_size);
  absl::Status Await(const Slot& slot, absl::Duration timeout, const WhileWaiting& while_waiting);
  static absl::Status Collect(const Slot& slot, Bytes input, MutableBytes output);

  PciFunction& function_;
  DmaSpace& dma_;
  std::unique_ptr<DmaMemory> page_;
  std::vector<Slot> slots_;
  uint8_t token_ = 0;
  uint32_t awaited_ = 0;  // The slots that a caller is waiting on.
  bool ever_abandoned_ = false;
};

}  // namespace wick::internal
