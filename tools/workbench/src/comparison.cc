#include "wick/internal/workbench/comparison.h"

#include "absl/strings/str_format.h"
#include "wick/fw/commands.h"
#include "wick/fw/cqe.h"
#include "wick/fw/decode.h"

namespace wick::tool {
namespace {

using trace::Kind;

bool IsPortQuery(const trace::Record& record) {
  const auto command = fw::Peek<fw::AccessRegister>(record.input());
  return command.opcode() == fw::QueryHcaVportGid::kOpcode ||
         command.opcode() == fw::QueryHcaVportPkey::kOpcode ||
         (command.opcode() == fw::AccessRegister::kOpcode &&
          command.op_mod() == fw::kReadRegister && command.register_id() == fw::RegisterId::kPmtu);
}

bool IsSignificantCommand(const trace::Record& record) {
  switch (fw::Peek<fw::CommandHeader>(record.input()).opcode()) {
    case fw::QueryPages::kOpcode:
    case fw::ManagePages::kOpcode: return false;
    case fw::QueryHcaVportContext::kOpcode:
      return fw::Peek<fw::QueryHcaVportContext::Reply>(record.output())
                 .hca_vport_context()
                 .vport_state() == fw::PortState::kActive;
    case fw::QueryVportState::kOpcode:
      return fw::Peek<fw::QueryVportState::Reply>(record.output()).state() != 0;
    default: return true;
  }
}

std::string SubjectOf(const trace::Record& record) {
  return record.kind == Kind::kCommand ? TitleOf(record) : std::string(NameOf(record.kind));
}

}  // namespace

std::string Difference::ToString() const {
  return absl::StrFormat("record %d, node %d: %s%s%s is %s, against %s", record, node, subject,
                         field.empty() ? "" : " ", field, first, second);
}

bool IsOfNop(const fw::Cqe& cqe) {
  return cqe.opcode() == fw::CqeOpcode::kRequest && cqe.wqe_opcode() == fw::WqeOpcode::kNop;
}

bool IsSignificant(const trace::Record& record) {
  using enum fw::EventType;
  if (record.kind == Kind::kCommand) return IsSignificantCommand(record);
  if (record.kind == Kind::kCompletion) return !IsOfNop(fw::Peek<fw::Cqe>(record.body));
  if (record.kind != Kind::kEvent)
    return record.kind == Kind::kSend || record.kind == Kind::kReceive;
  const fw::EventType type = fw::Peek<fw::Eqe>(record.body).type();
  return type != kCompletion && type != kCommandDone && type != kPageRequest && type != kPortChange;
}

trace::Record Comparison::Renumber(Run& run, trace::Record record) {
  std::vector<uint16_t>& processes = run.processes[record.node];
  const size_t place = std::ranges::find(processes, record.process) - processes.begin();
  if (place == processes.size()) processes.push_back(record.process);
  record.process = place;
  if (const auto made = NewNumberIn(record)) {
    const uint32_t function = FunctionOf(record);
    run.numbers.Learn(function, made->meaning, made->ValueIn(record.body),
                      ++run.created[{function, made->meaning}]);
  }
  run.numbers.Apply(record);
  return record;
}

void Comparison::Add(Side side, const trace::Record& record) {
  if (!IsSignificant(record)) return;
  Entry entry = {record, Renumber(runs_[side], record)};
  const trace::Record& plain = entry.renumbered;
  uint32_t queue = plain.kind == Kind::kCommand ? 0 : plain.queue;
  bool is_other_way = plain.flags == trace::kOfSharedQueue;
  if (plain.kind == Kind::kCompletion && plain.flags != trace::kOfEthernetQueue) {
    const auto cqe = fw::Load<fw::Cqe>(plain.body.data());
    queue = cqe.qpn();
    is_other_way =
        cqe.opcode() == fw::CqeOpcode::kRequest || cqe.opcode() == fw::CqeOpcode::kRequestError;
  }
  if (plain.kind == Kind::kCommand && IsPortQuery(plain)) {
    // A driver repeats these for as long as it waits for its port.
    queue = fw::Peek<fw::CommandHeader>(plain.body).opcode();
    if (!runs_[side].port_queries.emplace(FunctionOf(plain), plain.body).second) return;
  }
  Stream& stream = streams_[{FunctionOf(plain), plain.kind, is_other_way, queue}];
  if (stream.waiting.empty() || stream.side == side) {
    stream.side = side;
    return stream.waiting.push_back(std::move(entry));
  }
  side == kFirst ? Compare(entry, stream.waiting.front()) : Compare(stream.waiting.front(), entry);
  stream.waiting.pop_front();
}

void Comparison::Compare(const Entry& first, const Entry& second) {
  const trace::Record& origin = first.original;
  const auto differ = [&](std::string field, std::string ours, std::string theirs) {
    differences.push_back({origin.number, origin.node, SubjectOf(origin), std::move(field),
                           std::move(ours), std::move(theirs)});
  };
  if (SubjectOf(origin) != SubjectOf(second.original)) {
    return differ("opcode", SubjectOf(origin), SubjectOf(second.original));
  }
  const std::vector<NamedField> ours = FieldsOf(first.renumbered),
                                theirs = FieldsOf(second.renumbered);
  const auto value = [](const NamedField& each, const Entry& entry) {
    return each.ValueIn(entry.renumbered.body) >> (each.is_whole_key ? 8 : 0);
  };
  const size_t before = differences.size();
  for (size_t i = 0; i < std::max(ours.size(), theirs.size()); ++i) {
    if (i >= std::min(ours.size(), theirs.size()) || ours[i].field.name != theirs[i].field.name) {
      // The two records have different fields from here on, which an earlier difference will
      // usually have explained.
      const auto name = [i](const auto& all) { return i < all.size() ? all[i].Path() : "nothing"; };
      if (differences.size() == before) differ("next field", name(ours), name(theirs));
      return;
    }
    const NamedField &a = ours[i], &b = theirs[i];
    const bool is_same = a.field.width <= 64
                             ? value(a, first) == value(b, second)
                             : a.TextIn(origin.body) == b.TextIn(second.original.body);
    if (is_same || a.meaning == Meaning::kIncidental) continue;
    differ(a.Path(), a.TextIn(origin.body), b.TextIn(second.original.body));
    // The rest of a refusal is empty.
    if (a.part == "reply" && a.field.name == "status") return;
  }
}

void Comparison::Finish() {
  const size_t before = differences.size();
  for (const auto& [key, stream] : streams_) {
    // A receive that nothing took may never have been seen.
    if (stream.waiting.empty() || std::get<Kind>(key) == Kind::kReceive) continue;
    const trace::Record& lone = stream.waiting.front().original;
    differences.push_back({lone.number, lone.node, SubjectOf(lone), "",
                           stream.side == kFirst ? "there" : "missing",
                           stream.side == kFirst ? "missing" : "there"});
  }
  std::ranges::sort(std::span(differences).subspan(before), {}, &Difference::record);
}

}  // namespace wick::tool
