#include "timeline/timeline.h"

#include <nlohmann/json.hpp>

#include "absl/strings/str_format.h"
#include "wick/fw/bar.h"
#include "wick/fw/decode.h"
#include "wick/internal/workbench/fields.h"

namespace wick::tool {
namespace {

using trace::Kind;

// A viewer ties an arrow to whichever mark covers its time, so marks must have a length and must
// not touch.
constexpr uint64_t kMarkNanos = 1, kMarkPitchNanos = 2;
// No send ring holds more.
constexpr size_t kMostInFlight = 1 << 15;

double Microseconds(uint64_t nanos) { return static_cast<double>(nanos) / 1000; }

// A ring's indexes wrap.
bool IsLater(uint16_t index, uint16_t other) { return static_cast<int16_t>(index - other) > 0; }

bool RingsForSends(const trace::Record& doorbell) { return doorbell.index >= fw::uar::kBlueFlame; }

bool EndsRequest(const fw::Cqe& cqe) {
  return cqe.opcode() == fw::CqeOpcode::kRequest || cqe.opcode() == fw::CqeOpcode::kRequestError;
}

std::string LabelOf(const trace::Record& record) {
  switch (record.kind) {
    case Kind::kCommand: {
      const fw::CommandStatus status = fw::Peek<fw::ReplyHeader>(record.output()).status();
      if (status == fw::CommandStatus::kOk) return TitleOf(record);
      return absl::StrFormat("%s failed: %s", TitleOf(record), fw::Explain(status).name);
    }
    case Kind::kEvent: return TitleOf(record);
    case Kind::kDoorbell:
      return RingsForSends(record)                ? "doorbell"
             : record.index == fw::uar::kUpdateEq ? "update"
                                                  : "arm";
    case Kind::kSend: return fw::NameOf(fw::Peek<fw::ControlSegment>(record.body).opcode());
    case Kind::kCompletion: {
      const auto cqe = fw::Peek<fw::Cqe>(record.body);
      const std::string work = EndsRequest(cqe) ? fw::NameOf(cqe.wqe_opcode()) : "receive";
      if (cqe.opcode() < fw::CqeOpcode::kRequestError) return work + " completed";
      return absl::StrFormat("%s failed: %s", work, fw::Explain(cqe.syndrome()).name);
    }
    default: return std::string(NameOf(record.kind));
  }
}

}  // namespace

// An earlier doorbell may have made the adapter read the request that this one rings for. Both then
// lead to its completion.
void Timeline::SendQueue::Ring(uint16_t index, std::optional<Mark> doorbell) {
  last_doorbell = doorbell;
  const auto latest = std::find_if(in_flight.rbegin(), in_flight.rend(), [&](const Request& each) {
    return !IsLater(each.index, index);
  });
  if (latest != in_flight.rend() && latest->index == index && in_flight.size() < kMostInFlight)
    in_flight.insert(latest.base(), {index, doorbell});
}

void Timeline::SendQueue::Post(uint16_t index) {
  if (in_flight.size() == kMostInFlight) in_flight.pop_front();
  in_flight.push_back({index, last_doorbell});
}

std::string Timeline::Process::NameOfQueue(uint32_t queue) const {
  return absl::StrFormat("%s %#x", raw_queues.contains(queue) ? "SQ" : "QP", queue);
}

std::string Timeline::Process::NameOfTrack(const trace::Record& record) const {
  switch (record.kind) {
    case Kind::kEvent: return "events";
    case Kind::kDoorbell:
      if (RingsForSends(record))
        return NameOfQueue(fw::Peek<fw::ControlSegment>(record.body).qpn()) + " sends";
      if (record.index != fw::uar::kArmCq) return "events";
      return absl::StrFormat("CQ %#x", fw::Peek<fw::CqDoorbell>(record.body).cqn());
    case Kind::kSend:
    case Kind::kTable:
    case Kind::kPayload: return NameOfQueue(record.queue) + " sends";
    case Kind::kReceive:
      return absl::StrFormat("%s %#x receives",
                             record.flags == trace::kOfSharedQueue     ? "SRQ"
                             : record.flags == trace::kOfEthernetQueue ? "RQ"
                                                                       : "QP",
                             record.queue);
    case Kind::kCompletion: return absl::StrFormat("CQ %#x", record.queue);
    default: return "commands";
  }
}

// A queue that is new, reset or gone has nothing in flight, and counts its requests from zero.
void Timeline::Process::Follow(const trace::Record& command) {
  using Role = fw::internal::CommandFacts::Role;
  const fw::internal::CommandFacts* facts = fw::internal::FactsOf(command.input());
  if (facts == nullptr ||
      (facts->creator != fw::CreateQp::kOpcode && facts->creator != fw::CreateSq::kOpcode) ||
      fw::Peek<fw::ReplyHeader>(command.output()).status() != fw::CommandStatus::kOk) {
    return;
  }
  const bool creates = facts->role == Role::kCreates;
  const uint32_t queue =
      fw::internal::NumberIn(facts->number, creates ? command.output() : command.input())
          .value_or(0);
  const bool resets =
      facts->code == fw::QpToReset::kOpcode ||
      (facts->code == fw::ModifySq::kOpcode &&
       fw::Peek<fw::ModifySq>(command.input()).ctx().state() == fw::QueueState::kReset);
  if (creates || resets || facts->role == Role::kDestroys) send_queues.erase(queue);
  if (creates) raw_queues.erase(queue);
  if (facts->code == fw::CreateSq::kOpcode) raw_queues.insert(queue);
}

// Many records share one time, and are drawn side by side in the order in which they were written.
uint64_t Timeline::Place(Process& process, const trace::Record& record) {
  const uint64_t nanos = record.nanos - std::min(record.nanos, origin_nanos_);
  // A step back in time is the start of another process's block.
  if (nanos < std::exchange(last_nanos_, nanos)) free_from_ = 0;
  const uint64_t place = std::max({nanos, process.free_from, free_from_});
  free_from_ = process.free_from = place + kMarkPitchNanos;
  return place;
}

uint32_t Timeline::TrackOf(Process& process, const trace::Record& record) {
  const auto describe = [&](const char* what, uint32_t track, const Json& args) {
    emit_({{"ph", "M"}, {"name", what}, {"pid", process.id}, {"tid", track}, {"args", args}});
  };
  if (process.id == 0) {
    process.id = ++last_id_;
    std::string name = absl::StrFormat("node %d", record.node);
    if (record.process != 0) absl::StrAppendFormat(&name, ".%d", record.process);
    describe("process_name", process.id, {{"name", name}});
    describe("process_sort_index", process.id, {{"sort_index", record.node}});
  }
  const auto [track, is_new] = process.tracks.try_emplace(process.NameOfTrack(record));
  if (is_new) describe("thread_name", track->second = ++last_id_, {{"name", track->first}});
  return track->second;
}

Json Timeline::Event(const char* phase, const std::string& name, std::string_view category,
                     const Process& process, Mark mark) {
  return {{"ph", phase},       {"name", name},      {"cat", category},
          {"pid", process.id}, {"tid", mark.track}, {"ts", Microseconds(mark.nanos)}};
}

// A completion ends the unsignalled requests before its own too, so their doorbells lead to it.
void Timeline::Retire(Process& process, const fw::Cqe& cqe, std::optional<Mark> completion) {
  const auto queue = process.send_queues.find(cqe.qpn());
  if (queue == process.send_queues.end()) return;
  std::deque<Request>& requests = queue->second.in_flight;
  std::set<uint64_t> drawn;  // The doorbells, by their times.
  while (!requests.empty() && !IsLater(requests[0].index, cqe.wqe_counter())) {
    const std::optional<Mark> doorbell = requests[0].doorbell;
    requests.pop_front();
    if (!doorbell || !completion || !drawn.insert(doorbell->nanos).second) continue;
    const auto draw = [&](const char* phase, const std::string& name, const char* category,
                          Mark mark) {
      Json event = Event(phase, name, category, process, mark);
      event["id"] = last_arrow_;
      if (*phase == 'f') event["bp"] = "e";  // It ends at the mark of this time, not at the next.
      emit_(event);
    };
    ++last_arrow_;
    draw("s", "doorbell to completion", "arrow", *doorbell);
    draw("f", "doorbell to completion", "arrow", *completion);
    const std::string bar = process.NameOfQueue(cqe.qpn()) + " in flight";
    draw("b", bar, "flight", *doorbell);
    draw("e", bar, "flight", {doorbell->track, completion->nanos});
  }
}

void Timeline::Add(const trace::Record& record, Json details) {
  Process& process = processes_[{record.node, record.process}];
  const uint64_t nanos = Place(process, record);
  std::optional<Mark> mark;
  if (!details.is_null()) {
    mark = {TrackOf(process, record), nanos};
    Json event = Event("X", LabelOf(record), NameOf(record.kind), process, *mark);
    event["dur"] = Microseconds(kMarkNanos);
    event["args"] = std::move(details);
    emit_(event);
  }
  if (record.kind == Kind::kStart) {
    process.send_queues.clear();
  } else if (record.kind == Kind::kCommand) {
    process.Follow(record);
  } else if (record.kind == Kind::kDoorbell && RingsForSends(record)) {
    const auto control = fw::Peek<fw::ControlSegment>(record.body);
    process.send_queues[control.qpn()].Ring(control.index(), mark);
  } else if (record.kind == Kind::kSend) {
    process.send_queues[record.queue].Post(record.index);
  } else if (record.kind == Kind::kCompletion) {
    if (const auto cqe = fw::Peek<fw::Cqe>(record.body); EndsRequest(cqe))
      Retire(process, cqe, mark);
  }
}

}  // namespace wick::tool
