// The named fields of a record, and what each stands for.
#pragma once

#include <string>
#include <vector>

#include "wick/internal/firmware_cmds/command_table.h"
#include "wick/trace.h"

namespace wick::tool {

using fw::internal::Meaning;

struct NamedField {
  // Such as "reply.qpc.mtu".
  std::string Path() const;
  uint64_t ValueIn(Bytes body) const;
  // A wide field is given as its bytes.
  std::string TextIn(Bytes body) const;
  bool IsZeroIn(Bytes body) const;

  std::string_view part;
  std::array<std::string_view, 3> groups;  // Those that it is nested in.
  fw::Field field;                         // Its bits count from the start of the body.
  Meaning meaning;
  bool is_whole_key = false;  // It has the key's low byte too.
  bool is_remote = false;     // It is a number of the peer's.
};

std::vector<NamedField> FieldsOf(const trace::Record& record);

// "command", "send" and so on.
std::string_view NameOf(trace::Kind kind);
// "CREATE_QP", "write on QP 0x11a", and the like.
std::string TitleOf(const trace::Record& record);
// What the queue in a record's header is.
Meaning MeaningOfQueue(const trace::Header& header);

}  // namespace wick::tool
