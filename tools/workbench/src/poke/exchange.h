// One command or one access to a register, given as named fields or hex, and its reply.
#pragma once

#include "wick/internal/options/options.h"
#include "wick/internal/workbench/fields.h"

namespace wick::tool {

// A field may be named by its whole path, or by the end of it.
absl::StatusOr<NamedField> FieldCalled(const std::string& given_name,
                                       const std::vector<NamedField>& fields);

class Exchange {
 public:
  static absl::StatusOr<Exchange> OfCommand(const PokeOptions& options);
  static absl::StatusOr<Exchange> OfRegister(const PokeOptions& options);

  // The reply is all zeros until this has been called.
  absl::Status Send(const Device& device);
  bool was_refused() const { return record_.output()[0] != 0; }

  // Of a register, its own fields. Of a refusal, only the status and the syndrome.
  std::vector<NamedField> ReplyFields() const;
  // Adds the reply to `result`, and without `json` prints it too.
  void ShowReply(bool json, Json& result) const;
  // The command and then the reply, in which the fields lie.
  Bytes bytes() const { return record_.body; }

 private:
  Exchange(trace::Record command, size_t reply_bytes, size_t from_byte);

  trace::Record record_;
  size_t from_byte_;  // Where the part of the reply that is shown starts.
};

}  // namespace wick::tool
