#include "replay.h"

#include <set>

#include "absl/strings/str_format.h"
#include "replayed_function.h"
#include "wick/fw/bar.h"
#include "wick/fw/decode.h"

namespace wick::tool {
namespace {

using trace::Kind;
using trace::Record;

// Longer than eight ACK time-outs at their usual settings.
constexpr absl::Duration kWorkPatience = absl::Seconds(30);
constexpr size_t kLongestBatch = 4096;

// Processes write a trace in blocks, so its records are put back in order of time.
class TimeOrder {
 public:
  absl::Status Open(const std::string& path) {
    WICK_ASSIGN_OR_RETURN(trace::Reader survey, trace::Reader::Open(path));
    std::map<uint16_t, uint16_t> processes;
    for (Record record; survey.Next(record);) {
      const auto resume = fw::Peek<fw::PageFaultResume>(record.body);
      has_failed_faults |= record.kind == Kind::kCommand &&
                           resume.opcode() == fw::PageFaultResume::kOpcode && resume.error();
      if (processes.emplace(record.node, record.process).first->second == record.process) continue;
      return absl::UnimplementedError(
          absl::StrFormat("several processes of the trace share node %d, and a replay takes one "
                          "for each node; give each its own --node",
                          record.node));
    }
    damage = survey.status();
    for (const auto& [node, process] : processes) {
      WICK_ASSIGN_OR_RETURN(trace::Reader reader, trace::Reader::Open(path));
      if (Cursor cursor = {std::move(reader), node, {}}; cursor.Advance())
        cursors_.push_back(std::move(cursor));
    }
    return absl::OkStatus();
  }

  bool Next(Record& record) {
    const auto first = std::ranges::min_element(cursors_, {}, [](const Cursor& each) {
      return std::pair(each.record.nanos, each.record.number);
    });
    if (first == cursors_.end()) return false;
    std::swap(record, first->record);
    if (!first->Advance()) cursors_.erase(first);
    return true;
  }

  absl::Status damage;
  bool has_failed_faults = false;

 private:
  struct Cursor {
    bool Advance() {
      while (reader.Next(record)) {
        if (record.node == node) return true;
      }
      return false;
    }

    trace::Reader reader;
    uint16_t node;
    Record record;
  };

  std::vector<Cursor> cursors_;
};

class Replayer {
 public:
  Replayer(const ReplayOptions& options, ReplayCounts& counts)
      : options_(options), counts_(counts) {}

  absl::Status Run(TimeOrder& records) {
    // A page fault that failed must happen again, so the pages of such a trace are unmapped just as
    // they were.
    keeps_pages_ = !records.has_failed_faults;
    for (Record record; goes_on_ && records.Next(record);) {
      const bool rings = record.kind == Kind::kDoorbell && record.index >= fw::uar::kBlueFlame;
      const bool stands_alone = record.kind == Kind::kCommand || record.kind == Kind::kStart;
      if (rings || stands_alone ||
          (batch_.size() >= kLongestBatch && record.kind == Kind::kCompletion)) {
        WICK_RETURN_IF_ERROR(RunBatch());
      }
      if (stands_alone) WICK_RETURN_IF_ERROR(SettleAll());
      if (record.kind == Kind::kStart) {
        WICK_RETURN_IF_ERROR(Start(record));
      } else if (!functions_.contains(record.node)) {
        continue;  // It happened before the function's first command.
      } else if (stands_alone && goes_on_) {
        WICK_RETURN_IF_ERROR(RunCommand(record));
      } else if (rings || (record.kind != Kind::kDoorbell && record.kind != Kind::kPayload)) {
        batch_.push_back(record);
      }
    }
    WICK_RETURN_IF_ERROR(RunBatch());
    return SettleAll();
  }

 private:
  absl::Status Start(const Record& record) {
    functions_.erase(record.node);
    WICK_ASSIGN_OR_RETURN(auto function, options_.open(record.node));
    if (!start_) start_ = function->Now() - absl::Nanoseconds(record.nanos);
    auto& replayed = functions_[record.node];
    replayed =
        std::make_unique<ReplayedFunction>(std::move(function), FunctionOf(record), numbers_);
    replayed->keeps_pages = keeps_pages_;
    return replayed->Boot();
  }

  // False if the time ran out. Every function is served meanwhile.
  absl::StatusOr<bool> Await(PciFunction& clock, absl::Time deadline,
                             const std::function<bool()>& is_done) {
    for (absl::Duration pause = absl::Microseconds(1); !is_done(); pause *= 2) {
      if (clock.Now() >= deadline) return false;
      clock.WaitUntil(std::min(deadline, clock.Now() + pause), -1);
      for (auto& [node, function] : functions_) WICK_RETURN_IF_ERROR(function->Serve());
      if (!options_.keeps_time) pause = std::min(pause, absl::Milliseconds(1));
    }
    return true;
  }

  absl::Status KeepTime(const Record& record) {
    if (!options_.keeps_time) return absl::OkStatus();
    PciFunction& clock = functions_[record.node]->function();
    const absl::Time due = *start_ + absl::Nanoseconds(record.nanos);
    return Await(clock, std::min(due, clock.Now() + absl::Minutes(1)), [] { return false; })
        .status();
  }

  void Report(const Difference& difference) {
    goes_on_ = goes_on_ && options_.on_difference(difference);
  }

  void Compare(const Record& recorded, const Record& actual) {
    comparison_.Add(Comparison::kFirst, recorded);
    comparison_.Add(Comparison::kSecond, actual);
    for (const Difference& each : std::exchange(comparison_.differences, {})) Report(each);
  }

  // The replay lacks this record, so nothing after it can be compared.
  absl::Status Lacks(const Record& record, std::string subject, std::string found) {
    Report({record.number, record.node, std::move(subject), "", "there", std::move(found)});
    goes_on_ = false;
    return absl::OkStatus();
  }

  absl::Status RunCommand(const Record& record) {
    ReplayedFunction& function = *functions_[record.node];
    if (fw::Peek<fw::CommandHeader>(record.input()).opcode() == fw::QueryPages::kOpcode) {
      return function.GivePages(record);
    }
    if (!IsSignificant(record)) return absl::OkStatus();
    WICK_RETURN_IF_ERROR(KeepTime(record));
    if (keeps_pages_ &&
        fw::Peek<fw::CommandHeader>(record.input()).opcode() == fw::PageFaultResume::kOpcode)
      return ResumeFaults();
    ++counts_.commands;
    // A port comes up in its own time.
    absl::StatusOr<Record> actual;
    const auto is_answered = [&] {
      return !(actual = function.RunCommand(record)).ok() || IsSignificant(*actual);
    };
    PciFunction& clock = function.function();
    WICK_ASSIGN_OR_RETURN(const bool is_up,
                          Await(clock, clock.Now() + 3 * kWorkPatience, is_answered));
    if (!is_up) return Lacks(record, "an active port", "none");
    if (!actual.ok())
      return internal::Annotate(actual.status(), absl::StrFormat("record %d", record.number));
    Compare(record, *actual);
    return absl::OkStatus();
  }

  Record Renumbered(Record record) const {
    numbers_.Apply(record);
    return record;
  }

  // A trace has a receive only from when the adapter looked for it. So it is posted before the
  // batch's doorbell, unless it takes the place of one that has completed since.
  void PostEarly(std::vector<Record>& batch) {
    std::set<std::pair<uint16_t, uint32_t>> used;
    std::erase_if(batch, [&](const Record& record) {
      ReplayedFunction& function = *functions_[record.node];
      if (record.kind == Kind::kSend || record.kind == Kind::kTable) {
        counts_.requests += record.kind == Kind::kSend ? 1 : 0;
        function.WriteSend(Renumbered(record));
        return true;
      }
      if (record.kind == Kind::kCompletion) {
        const auto cqe = fw::Load<fw::Cqe>(record.body.data());
        if (cqe.opcode() != fw::CqeOpcode::kRequest)
          used.insert({{record.node, cqe.qpn()}, {record.node, ~0U}});
      }
      if (record.kind != Kind::kReceive ||
          used.contains({record.node, record.flags != 0 ? ~0U : record.queue})) {
        return false;
      }
      function.PostReceive(Renumbered(record));
      return true;
    });
  }

  absl::Status ResumeFaults() {
    for (auto& [node, function] : functions_) {
      if (keeps_pages_) WICK_RETURN_IF_ERROR(function->ResumeFaults());
    }
    return absl::OkStatus();
  }

  absl::Status AwaitCompletion(ReplayedFunction& function, const Record& record) {
    if (!IsSignificant(record)) return absl::OkStatus();
    std::optional<fw::Cqe> cqe;
    const uint32_t cqn = numbers_.Find(FunctionOf(record), Meaning::kCq, record.queue);
    PciFunction& clock = function.function();
    WICK_RETURN_IF_ERROR(Await(clock, clock.Now() + kWorkPatience, [&] {
                           while ((cqe = function.Poll(cqn)) && IsOfNop(*cqe)) continue;
                           return cqe.has_value() || !ResumeFaults().ok();
                         }).status());
    if (!cqe) return Lacks(record, "a completion " + TitleOf(record), "missing");
    ++counts_.completions;
    Record actual = record;
    actual.queue = cqn;
    fw::Store(actual.body.data(), *cqe);
    Compare(record, actual);
    return absl::OkStatus();
  }

  absl::Status AwaitFault(ReplayedFunction& function, const Record& record) {
    const auto event = fw::Load<fw::Eqe>(record.body.data());
    if (keeps_pages_ || event.type() != fw::EventType::kPageFault) return absl::OkStatus();
    PciFunction& clock = function.function();
    WICK_ASSIGN_OR_RETURN(const bool came, Await(clock, clock.Now() + kWorkPatience,
                                                 [&] { return function.TakeFault(event); }));
    return came ? absl::OkStatus() : Lacks(record, "a page fault", "missing");
  }

  // Each process stamps its own records, so a completion may seem to precede the peer's doorbell
  // that caused it. It is therefore awaited only when its own node goes on, or at a command.
  absl::Status Settle(uint16_t node) {
    for (const Record& record : std::exchange(awaited_[node], {})) {
      if (goes_on_) WICK_RETURN_IF_ERROR(AwaitCompletion(*functions_[node], record));
    }
    return absl::OkStatus();
  }

  absl::Status SettleAll() {
    for (const auto& [node, records] : awaited_) WICK_RETURN_IF_ERROR(Settle(node));
    return absl::OkStatus();
  }

  // A doorbell, and all that followed it.
  absl::Status RunBatch() {
    std::vector<Record> batch = std::exchange(batch_, {});
    if (!batch.empty()) WICK_RETURN_IF_ERROR(Settle(batch[0].node));
    PostEarly(batch);
    for (const Record& record : batch) {
      if (!goes_on_) break;
      ReplayedFunction& function = *functions_[record.node];
      if (record.kind == Kind::kReceive) WICK_RETURN_IF_ERROR(Settle(record.node));
      if (record.kind == Kind::kDoorbell) {
        WICK_RETURN_IF_ERROR(KeepTime(record));
        WICK_RETURN_IF_ERROR(function.Ring(Renumbered(record)));
      }
      if (record.kind == Kind::kReceive) function.PostReceive(Renumbered(record));
      if (record.kind == Kind::kCompletion) awaited_[record.node].push_back(record);
      if (record.kind == Kind::kEvent) WICK_RETURN_IF_ERROR(AwaitFault(function, record));
    }
    return absl::OkStatus();
  }

  const ReplayOptions& options_;
  ReplayCounts& counts_;
  Renumbering numbers_;
  Comparison comparison_;
  std::map<uint16_t, std::unique_ptr<ReplayedFunction>> functions_;
  std::vector<Record> batch_;
  std::map<uint16_t, std::vector<Record>> awaited_;
  std::optional<absl::Time> start_;  // Of the trace's clock.
  bool goes_on_ = true, keeps_pages_ = false;
};

}  // namespace

absl::Status Replay(const std::string& path, const ReplayOptions& options, ReplayCounts& counts) {
  TimeOrder records;
  WICK_RETURN_IF_ERROR(records.Open(path));
  WICK_RETURN_IF_ERROR(Replayer(options, counts).Run(records));
  return records.damage;
}

}  // namespace wick::tool
