// Reads traces.
#include "handles.h"
#include "wick/trace.h"

namespace wick::c {
namespace {

struct TraceObject : ObjectOf<TraceObject> {
  static constexpr const char* kKind = "trace";

  explicit TraceObject(const char* path) : reader(Must(trace::Reader::Open(path))) {}
  Facts Describe() override { return {reader.settings().begin(), reader.settings().end()}; }

  trace::Reader reader;
  trace::Record record;
};

}  // namespace
}  // namespace wick::c

using namespace wick::c;

wick_status wick_trace_open(const char* path, wick_trace** trace) {
  return Guard([&] {
    GiveHandle(std::make_shared<TraceObject>(&Given(path, "path")), Given(trace, "trace"));
  });
}

wick_status wick_trace_next(wick_trace* trace, wick_record* record) {
  return GuardUnlessEmpty([&] {
    const Use<TraceObject> own(trace);
    wick_record& out = Given(record, "record");
    const wick::trace::Record& next = own->record;
    const bool has_one = own->reader.Next(own->record);
    Must(own->reader.status());
    if (has_one)
      out = {next.body.data(), next.body.size(), next.nanos, static_cast<uint32_t>(next.kind),
             next.node,        next.queue,       next.index};
    return has_one;
  });
}
