// Turns a trace's records into the events of the Trace Event format, which Perfetto and Chromium
// show as a timeline.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <set>

#include "wick/fw/cqe.h"
#include "wick/internal/options/options.h"
#include "wick/trace.h"

namespace wick::tool {

// It remembers only the tracks and the work in flight, so a trace may have any length.
class Timeline {
 public:
  // Time zero is at `origin_nanos`.
  Timeline(uint64_t origin_nanos, std::function<void(const Json&)> emit)
      : origin_nanos_(origin_nanos), emit_(std::move(emit)) {}

  // Takes every record, so that a filter moves no mark and no arrow. One whose `details` are null
  // is not drawn, and nor are its arrows.
  void Add(const trace::Record& record, Json details);

 private:
  // Where a record is drawn.
  struct Mark {
    uint32_t track;
    uint64_t nanos;
  };
  struct Request {
    uint16_t index;
    std::optional<Mark> doorbell;
  };
  struct SendQueue {
    void Ring(uint16_t index, std::optional<Mark> doorbell);
    void Post(uint16_t index);

    std::optional<Mark> last_doorbell;
    std::deque<Request> in_flight;
  };
  // One process's share of a node's adapter.
  struct Process {
    uint32_t id = 0;
    uint64_t free_from = 0;  // The time at which its last mark leaves room for the next.
    std::map<std::string, uint32_t> tracks;
    std::map<uint32_t, SendQueue> send_queues;
    std::set<uint32_t> raw_queues;  // Ethernet's send queues, which are not QPs.

    std::string NameOfQueue(uint32_t queue) const;
    std::string NameOfTrack(const trace::Record& record) const;
    void Follow(const trace::Record& command);
  };

  uint64_t Place(Process& process, const trace::Record& record);
  uint32_t TrackOf(Process& process, const trace::Record& record);
  void Retire(Process& process, const fw::Cqe& cqe, std::optional<Mark> completion);
  static Json Event(const char* phase, const std::string& name, std::string_view category,
                    const Process& process, Mark mark);

  const uint64_t origin_nanos_;
  const std::function<void(const Json&)> emit_;
  std::map<std::pair<uint16_t, uint16_t>, Process> processes_;
  uint32_t last_id_ = 0;  // Of processes and tracks, which a viewer takes for Linux's ids.
  uint64_t last_arrow_ = 0;
  uint64_t last_nanos_ = 0, free_from_ = 0;  // Of the latest record of any process.
};

}  // namespace wick::tool
