// wick decode: a trace with its fields named or as a timeline, what a pasted report means, or a
// capture's packets.
#include "wick/fw/decode.h"

#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "input.h"
#include "packets.h"
#include "paste.h"
#include "timeline/timeline.h"
#include "wick/fw/commands.h"
#include "wick/internal/workbench/commands.h"
#include "wick/status_macros.h"

namespace wick::tool {
namespace {

using trace::Kind;

Json Named(uint32_t code, fw::Explanation explanation) {
  return {{"code", code}, {"name", explanation.name}, {"hint", explanation.hint}};
}

template <class Code>
void AddCode(Json& to, const char* key, std::optional<Code> code) {
  if (code) to[key] = Named(static_cast<uint8_t>(*code), fw::Explain(*code));
}

fw::Explanation ExplainCqError(uint8_t code) {
  switch (static_cast<fw::CqError>(code)) {
    case fw::CqError::kOverrun: return {"CQ overrun", "poll more often, or make the CQ larger"};
    case fw::CqError::kAccess: return {"CQ access violation", "its ring is no longer mapped"};
  }
  return {"UNKNOWN", "this code is on no record"};
}

// What a finding's failure means. An empty object if it holds no failure.
Json Explain(const Finding& finding) {
  Json meaning = Json::object();
  std::vector<std::string_view> causes;
  AddCode(meaning, "syndrome", finding.syndrome);
  AddCode(meaning, "vendor_syndrome", finding.vendor_syndrome);
  if (finding.vendor_syndrome)
    causes =
        fw::KnownCauses(finding.syndrome.value_or(fw::Syndrome::kNone), *finding.vendor_syndrome);
  if (finding.status != fw::CommandStatus::kOk && finding.command_syndrome) {
    AddCode(meaning, "status", finding.status);
    meaning["syndrome"] = {{"code", *finding.command_syndrome}};
    if (const auto cause = fw::KnownCause(*finding.command_syndrome); !cause.empty())
      causes = {cause};
  }
  AddCode(meaning, "syndrome", finding.health);
  if (finding.extended_syndrome)
    meaning["extended_syndrome"] = {{"code", *finding.extended_syndrome}};
  if (finding.cq_error)
    meaning["syndrome"] = Named(*finding.cq_error, ExplainCqError(*finding.cq_error));
  if (!meaning.empty()) meaning["causes"] = causes;
  return meaning;
}

void PrintMeaning(const Json& meaning) {
  for (const auto& [key, value] : meaning.items()) {
    if (key == "causes") {
      for (const std::string cause : value) absl::PrintF("  on record: %s\n", cause);
      if (value.empty()) absl::PrintF("  no cause is on record\n");
    } else {
      absl::PrintF("  %s %#x%s\n", key, value["code"].get<uint32_t>(),
                   value.contains("name") ? ", " + value["name"].get<std::string>() + ": " +
                                                value["hint"].get<std::string>()
                                          : "");
    }
  }
}

std::optional<Finding> FailureIn(const trace::Record& record) {
  if (record.kind == Kind::kCommand) {
    const auto reply = fw::Peek<fw::ReplyHeader>(record.output());
    if (reply.status() == fw::CommandStatus::kOk) return std::nullopt;
    return Finding{.kind = Finding::Kind::kCommand,
                   .line = 0,
                   .status = reply.status(),
                   .command_syndrome = reply.syndrome()};
  }
  const auto cqe = fw::Peek<fw::Cqe>(record.body);
  if (record.kind != Kind::kCompletion || cqe.opcode() < fw::CqeOpcode::kRequestError)
    return std::nullopt;
  return Finding{Finding::Kind::kCompletion, 0, {}, cqe.syndrome(), cqe.vendor_syndrome()};
}

bool IsAbout(const trace::Record& record, uint32_t queue) {
  if (MeaningOfQueue(record) == Meaning::kQueue && record.queue == queue) return true;
  return std::ranges::any_of(FieldsOf(record), [&](const NamedField& each) {
    return each.meaning == Meaning::kQueue && !each.is_remote && each.ValueIn(record.body) == queue;
  });
}

// Leaves out the fields that are zero, and a command's opcode, unless `all` is set.
std::vector<NamedField> FieldsToShow(const trace::Record& record, bool all) {
  std::vector<NamedField> fields = FieldsOf(record);
  std::erase_if(fields, [&](const NamedField& each) {
    return !all && (each.IsZeroIn(record.body) ||
                    (record.kind == Kind::kCommand && each.field.first_bit == 0));
  });
  return fields;
}

std::string DescribeFields(const trace::Record& record, bool all) {
  std::string text;
  for (const NamedField& each : FieldsToShow(record, all))
    text.append(" ").append(each.Path()).append("=").append(each.TextIn(record.body));
  return text;
}

// A list's entries repeat their names, and so are numbered.
Json& NewMember(Json& object, const NamedField& named) {
  std::string path = named.Path();
  for (int count = 2; object.contains(path); ++count)
    path = absl::StrFormat("%s#%d", named.Path(), count);
  return object[path];
}

Json FieldsAsJson(const trace::Record& record) {
  Json fields = Json::object();
  for (const NamedField& each : FieldsOf(record)) {
    NewMember(fields, each) =
        each.field.width <= 64 ? Json(each.ValueIn(record.body)) : Json(each.TextIn(record.body));
  }
  return fields;
}

// What a viewer shows of a mark. The fields are text, since JavaScript would round an address.
Json DetailsForTimeline(const trace::Record& record, bool all_fields) {
  Json details = {{"record", record.number}, {"nanos", record.nanos}};
  for (const NamedField& each : FieldsToShow(record, all_fields))
    NewMember(details, each) = each.TextIn(record.body);
  if (const std::optional<Finding> failure = FailureIn(record))
    details["failure"] = Explain(*failure);
  return details;
}

class Decoder {
 public:
  Decoder(const DecodeOptions& options, bool json, bool& json_is_open)
      : options_(options), json_(json), list_(json_is_open) {}

  absl::Status OfTrace(Input input) {
    if (!json_) {
      WICK_ASSIGN_OR_RETURN(origin_nanos_, input.EarliestNanos());
    }
    WICK_ASSIGN_OR_RETURN(trace::Reader reader, std::move(input).AsTrace());
    trace::Settings settings = reader.settings();
    if (json_) {
      list_.Open(absl::StrFormat("\"version\": %d, \"settings\": %s, \"records\"", trace::kVersion,
                                 JsonList::Dump(settings)));
    } else {
      settings.erase("profile");
      absl::PrintF("A trace with %s\n", absl::StrJoin(settings, " ", absl::PairFormatter("=")));
    }
    for (trace::Record record; reader.Next(record) && ferror(stdout) == 0;) {
      if (Passes(record)) Show(record);
    }
    list_.Close();
    return reader.status();
  }

  absl::Status AsTimeline(Input input) {
    if (!input.is_trace()) {
      return absl::InvalidArgumentError(
          input.name + " is not a trace, and --format perfetto needs one; --trace makes it");
    }
    WICK_ASSIGN_OR_RETURN(const uint64_t origin_nanos, input.EarliestNanos());
    WICK_ASSIGN_OR_RETURN(trace::Reader reader, std::move(input).AsTrace());
    trace::Settings settings = reader.settings();
    settings.erase("profile");
    list_.Open(absl::StrFormat("\"displayTimeUnit\": \"ns\", \"otherData\": %s, \"traceEvents\"",
                               JsonList::Dump(settings)));
    Timeline timeline(origin_nanos, [&](const Json& event) { list_.Add(event); });
    for (trace::Record record; reader.Next(record) && ferror(stdout) == 0;) {
      timeline.Add(record,
                   Passes(record) ? DetailsForTimeline(record, options_.all_fields) : Json());
    }
    json_ ? list_.Close() : JsonList::CloseWithObject();
    return reader.status();
  }

  absl::Status OfPaste(std::string start, FILE* file, const std::string& name) {
    constexpr size_t kLongestLine = 1 << 16;
    if (json_) list_.Open("\"findings\"");
    PasteReader reader(std::bind_front(&Decoder::ShowFinding, this));
    std::string line;
    char last = 0;
    const auto take = [&](char next) {
      // UTF-16, as PowerShell saves it, is then plain text.
      if (next == '\0' || (std::exchange(last, next) == '\r' && next == '\n')) return;
      if (next == '\n' || next == '\r') return reader.AddLine(std::exchange(line, {}));
      if (line.size() < kLongestLine) line += next;
    };
    if (start.starts_with("\xff\xfe")) start.erase(0, 2);
    std::ranges::for_each(start, take);
    for (int next = 0; (next = getc_unlocked(file)) != EOF;) take(static_cast<char>(next));
    take('\n');
    reader.Finish();
    list_.Close();
    if (ferror(file) != 0) return absl::ErrnoToStatus(errno, "cannot read " + name);
    if (shown_ != 0) return absl::OkStatus();
    return absl::NotFoundError(
        name + " is not a trace or a capture, and holds no dump or error line of an adapter");
  }

 private:
  bool Passes(const trace::Record& record) const {
    const auto& kinds = options_.kinds;
    return (kinds.empty() || std::ranges::count(kinds, NameOf(record.kind)) != 0) &&
           options_.node.value_or(record.node) == record.node &&
           (!options_.command ||
            (record.kind == Kind::kCommand &&
             fw::Peek<fw::CommandHeader>(record.body).opcode() == *options_.command)) &&
           (!options_.errors || FailureIn(record)) &&
           (!options_.qp || IsAbout(record, *options_.qp));
  }

  void Show(const trace::Record& record) {
    const std::optional<Finding> failure = FailureIn(record);
    const bool is_bytes = record.kind == Kind::kPayload || record.kind == Kind::kTable;
    const absl::string_view raw(reinterpret_cast<const char*>(record.body.data()),
                                record.body.size());
    if (json_) {
      Json item = {{"record", record.number},       {"nanos", record.nanos},
                   {"node", record.node},           {"process", record.process},
                   {"kind", NameOf(record.kind)},   {"title", TitleOf(record)},
                   {"fields", FieldsAsJson(record)}};
      if (record.kind != Kind::kCommand) item["queue"] = record.queue;
      if (is_bytes || record.kind == Kind::kSend) item["bytes"] = absl::BytesToHexString(raw);
      if (failure) item.update(Explain(*failure));
      return list_.Add(item);
    }
    constexpr size_t kShownBytes = 32;
    absl::PrintF("%d %.9f node %d%s %s %s%s\n", record.number,
                 static_cast<double>(static_cast<int64_t>(record.nanos - origin_nanos_)) / 1e9,
                 record.node, record.process != 0 ? absl::StrFormat(".%d", record.process) : "",
                 std::string(NameOf(record.kind)), TitleOf(record),
                 is_bytes ? " " + absl::BytesToHexString(raw.substr(0, kShownBytes))
                          : DescribeFields(record, options_.all_fields));
    if (failure) PrintMeaning(Explain(*failure));
  }

  void ShowFinding(const Finding& finding) {
    using enum Finding::Kind;
    ++shown_;
    const Json meaning = Explain(finding);
    const std::string command = finding.opcode ? fw::CommandName(*finding.opcode) : "a command";
    std::string title =
        absl::StrFormat("a dump of %d bytes, where a completion has 64", finding.bytes);
    if (finding.kind == kCommand) title = command + (meaning.empty() ? "" : " failed");
    if (finding.kind == kRequest) title = TitleOf(*finding.dump);
    if (finding.kind == kCompletion)
      title = meaning.empty() && finding.dump ? "a completion" : "an error completion";
    if (finding.kind == kCqError) title = "a CQ failed";
    if (finding.kind == kHealth) title = "the health buffer";
    if (finding.queue) absl::StrAppendFormat(&title, ", on queue %#x", *finding.queue);
    if (!finding.firmware.empty()) title += ", of firmware " + finding.firmware;
    if (finding.kind == kCompletion && finding.dump && !meaning.empty()) {
      const auto cqe = fw::Load<fw::Cqe>(finding.dump->body.data());
      title = absl::StrFormat(
          "%s %d of QP %#x failed",
          cqe.opcode() == fw::CqeOpcode::kRequestError ? fw::NameOf(cqe.wqe_opcode()) : "receive",
          cqe.wqe_counter(), cqe.qpn());
    }
    if (!json_) {
      absl::PrintF("line %d: %s\n", finding.line, title);
      PrintMeaning(meaning);
      if (!finding.note.empty()) absl::PrintF("  note: %s\n", finding.note);
      if (finding.dump) absl::PrintF(" %s\n", DescribeFields(*finding.dump, options_.all_fields));
      return;
    }
    constexpr const char* kKinds[] = {"completion", "command", "send", "partial", "cq", "health"};
    Json item = {
        {"line", finding.line}, {"kind", kKinds[static_cast<int>(finding.kind)]}, {"title", title}};
    if (finding.opcode) item["command"] = command;
    if (finding.op_mod) item["op_mod"] = *finding.op_mod;
    if (finding.queue) item["queue"] = *finding.queue;
    if (!finding.note.empty()) item["note"] = finding.note;
    item.update(meaning);
    if (finding.dump) item["fields"] = FieldsAsJson(*finding.dump);
    list_.Add(item);
  }

  const DecodeOptions& options_;
  const bool json_;
  JsonList list_;
  uint64_t shown_ = 0;
  uint64_t origin_nanos_ = 0;
};

}  // namespace

absl::Status RunDecode(const DecodeOptions& options, bool json, bool& json_is_open) {
  WICK_ASSIGN_OR_RETURN(Input input, Input::Open(options.file));
  Decoder decoder(options, json, json_is_open);
  if (options.format == "perfetto") return decoder.AsTimeline(std::move(input));
  if (input.is_trace()) return decoder.OfTrace(std::move(input));
  if (!input.is_capture()) return decoder.OfPaste(input.start, input.file.get(), input.name);
  for (auto byte = input.start.rbegin(); byte != input.start.rend(); ++byte) {
    ungetc(static_cast<uint8_t>(*byte), input.file.get());
  }
  WICK_ASSIGN_OR_RETURN(const auto capture,
                        emu::CaptureReader::OfStream(input.file.release(), input.name));
  JsonList list(json_is_open);
  return ListPackets(*capture, options, json ? &list : nullptr);
}

}  // namespace wick::tool
