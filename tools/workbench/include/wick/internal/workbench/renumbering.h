// Gives the objects of a trace other numbers: another run's, or their order of creation.
#pragma once

#include <map>
#include <optional>

#include "wick/internal/workbench/fields.h"

namespace wick::tool {

// Tells the functions of a trace apart.
inline uint32_t FunctionOf(const trace::Header& header) {
  return header.node << 16 | header.process;
}

// The field of a reply that holds a new object's number, if the command made one.
std::optional<NamedField> NewNumberIn(const trace::Record& record);

class Renumbering {
 public:
  void Learn(uint32_t function, Meaning meaning, uint32_t from, uint32_t to);
  // A number that it has not learnt stays as it is. One of a peer's is looked for in the other
  // functions first.
  uint32_t Find(uint32_t function, Meaning meaning, uint32_t number, bool is_remote = false) const;
  uint32_t FindKey(uint32_t function, uint32_t key, bool is_remote = false) const;
  void Apply(trace::Record& record) const;

 private:
  // By meaning and number, and then by function.
  std::map<std::pair<Meaning, uint32_t>, std::map<uint32_t, uint32_t>> numbers_;
};

}  // namespace wick::tool
