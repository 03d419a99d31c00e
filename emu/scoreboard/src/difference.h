// What the matchers share: transactions that own their bytes, and the naming of a difference.
#pragma once

#include <set>
#include <vector>

#include "absl/strings/str_format.h"
#include "wick/emu/scoreboard.h"

namespace wick::emu::internal {

using MaybeDifference = std::optional<Difference>;
using IgnoredFields = std::set<std::string, std::less<>>;

// It is not copied, since its view would then be of the other's bytes.
struct KeptTransaction : Transaction {
  explicit KeptTransaction(const Transaction& given)
      : Transaction(given), kept(given.bytes.begin(), given.bytes.end()) {
    bytes = kept;
  }
  KeptTransaction(const KeptTransaction&) = delete;

  std::vector<uint8_t> kept;
};

inline Difference WrongValue(const std::string& field, uint64_t design, uint64_t model,
                             const std::string& place = "") {
  return {field,
          absl::StrFormat("%s%s is %#x, where the model has %#x", field, place, design, model)};
}

inline Difference Missing(const Transaction& model) {
  return {"missing", "the design lacks the model's " + model.ToString()};
}

}  // namespace wick::emu::internal
