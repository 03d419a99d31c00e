// Compares two runs, seeing through object numbers, addresses and times. Commands must agree in
// order, and so must the work of each queue, but not how the queues take turns.
#pragma once

#include <deque>
#include <set>

#include "wick/fw/cqe.h"
#include "wick/internal/workbench/renumbering.h"

namespace wick::tool {

struct Difference {
  // "record 7, node 1: QUERY_HCA_CAP reply.log_max_qp is 0x11, against 0x12"
  std::string ToString() const;

  uint64_t record;  // The record's number in the first run, unless only the second run has it.
  uint16_t node;
  std::string subject;  // A command's name, or a kind of record.
  std::string field;    // Empty if one run lacks the record.
  std::string first, second;
};

// Whether a CQE completes a NOP. Such CQEs are not compared: Linux's test of write combining asks
// for them only in BlueFlame copies, which a trace does not hold.
bool IsOfNop(const fw::Cqe& cqe);
// False for what varies with timing alone: the firmware's pages, interrupts, and polls of a port
// that is not yet up.
bool IsSignificant(const trace::Record& record);

class Comparison {
 public:
  enum Side : uint8_t { kFirst, kSecond };

  void Add(Side side, const trace::Record& record);
  // Reports what only one run has.
  void Finish();

  std::vector<Difference> differences;

 private:
  struct Entry {
    trace::Record original, renumbered;
  };
  struct Stream {
    Side side = kFirst;  // Which is ahead.
    std::deque<Entry> waiting;
  };
  struct Run {
    Renumbering numbers;
    std::set<std::pair<uint32_t, std::vector<uint8_t>>> port_queries;
    std::map<std::pair<uint32_t, Meaning>, uint32_t> created;
    std::map<uint16_t, std::vector<uint16_t>> processes;  // Of each node, as they appear.
  };

  static trace::Record Renumber(Run& run, trace::Record record);
  void Compare(const Entry& first, const Entry& second);

  Run runs_[2];
  std::map<std::tuple<uint32_t, trace::Kind, bool, uint32_t>, Stream> streams_;
};

}  // namespace wick::tool
