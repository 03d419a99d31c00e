// Compares what a design does on its bus and its cable with what the model does.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "wick/emu/packet.h"
#include "wick/emu/transaction.h"

namespace wick::emu {

struct Difference {
  // Such as "cqe.byte_cnt", "bth.psn" or "payload". It is "order" for what came too soon,
  // "address" for a write that the model never made, and "missing" for what never came.
  std::string field;
  // The whole story, with both values and the design's transaction.
  std::string text;
};

// It is for one adapter. docs/reference-model.md lists the orders that it allows. One thread at a
// time may use it.
class Scoreboard {
 public:
  explicit Scoreboard(LinkType link = LinkType::kInfiniBand);
  Scoreboard(Scoreboard&&) noexcept;
  Scoreboard& operator=(Scoreboard&&) noexcept;
  ~Scoreboard();

  // Leaves a field out of the comparison. It is named as in a Difference.
  absl::Status Ignore(std::string_view field);

  // Both copy the bytes, and the two streams may come in any mixture. Of the design's
  // transactions, only the kind, the address and the bytes count.
  void FromModel(const Transaction& transaction);
  void FromDesign(const Transaction& transaction);

  // Call it when both are idle. It compares all that has come since the last call, and forgets it.
  std::optional<Difference> Compare();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace wick::emu
