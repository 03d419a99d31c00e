// A file of commands and registers, in which a line may use the replies to earlier ones.
// docs/workbench.md has the format.
#pragma once

#include <functional>

#include "poke/exchange.h"
#include "wick/settings_text.h"

namespace wick::tool {

class Script {
 public:
  // Sends one line's exchange, and fails if the script is to stop.
  using Sender = std::function<absl::Status(const internal::TextLine&, Exchange&)>;

  // "-" is standard input. It finds every mistake that does not depend on a reply.
  static absl::StatusOr<Script> Load(const std::string& path);

  // Stops at the first failure, and names its line.
  absl::Status Run(const Sender& send) const;

 private:
  std::string name_;
  std::vector<internal::TextLine> lines_;
};

}  // namespace wick::tool
