#include "handles.h"

#include <unordered_map>

#include "absl/strings/str_join.h"

namespace wick::c {
namespace {

// Far from any address, and from any small number that is passed by mistake.
constexpr uintptr_t kFirstHandle = uintptr_t{0x5749'434b} << 32;

// It is never destroyed, since a program may close handles from its own exit handlers.
struct HandleTable {
  static HandleTable& Get() {
    static auto* const table = new HandleTable;
    return *table;
  }

  std::mutex mutex;
  uintptr_t next = kFirstHandle;
  std::unordered_map<uintptr_t, std::shared_ptr<Object>> objects;
};

Facts::mapped_type FindFact(void* handle, const char* name) {
  const Use<Object> object(handle);
  const Facts facts = object->Describe();
  const auto found = facts.find(GivenText(name, "name"));
  Require(
      found != facts.end(), "a %s has no fact called '%s'; it has %s", object->kind(), name,
      facts.empty() ? "none" : absl::StrJoin(facts, ", ", [](std::string* out, const auto& each) {
        *out += each.first;
      }));
  return found->second;
}

}  // namespace

void Reports::Add(const emu::Report& report) {
  constexpr size_t kMostKept = 4096;
  const std::lock_guard guard(mutex_);
  if (report.kind == emu::Report::Kind::kRefusedCommand) rule_ = report.rule;
  if (kept_.size() == kMostKept) kept_.pop_front();
  kept_.push_back(report);
}

std::optional<emu::Report> Reports::Take() {
  const std::lock_guard guard(mutex_);
  if (kept_.empty()) return std::nullopt;
  emu::Report oldest = std::move(kept_.front());
  kept_.pop_front();
  return oldest;
}

std::string Reports::TakeRule() {
  const std::lock_guard guard(mutex_);
  return std::exchange(rule_, {});
}

emu::ReportSink Family::Sink() const {
  return [reports = reports](const emu::Report& report) {
    if (report.kind == emu::Report::Kind::kViolation) emu::PrintReport(report);
    reports->Add(report);
  };
}

void* AddHandle(std::shared_ptr<Object> object) {
  HandleTable& table = HandleTable::Get();
  const std::lock_guard guard(table.mutex);
  table.objects[table.next] = std::move(object);
  return reinterpret_cast<void*>(table.next++);  // NOLINT(performance-no-int-to-ptr)
}

void RemoveHandle(const void* handle) {
  HandleTable& table = HandleTable::Get();
  std::shared_ptr<Object> last;  // Its destructor may call back, so it runs outside the lock.
  const std::lock_guard guard(table.mutex);
  if (auto node = table.objects.extract(reinterpret_cast<uintptr_t>(handle)))
    last = std::move(node.mapped());
}

std::shared_ptr<Object> FindHandle(const void* handle, const char* kind) {
  HandleTable& table = HandleTable::Get();
  const auto number = reinterpret_cast<uintptr_t>(handle);
  const std::lock_guard guard(table.mutex);
  if (const auto found = table.objects.find(number); found != table.objects.end())
    return found->second;
  Fail(WICK_BAD_HANDLE, "the %s's handle %s", kind,
       number == 0                                     ? "is null"
       : number >= kFirstHandle && number < table.next ? "has been closed"
                                                       : "is none of Wick's");
}

}  // namespace wick::c

using namespace wick::c;

wick_status wick_close(void* handle) {
  return Guard([&] {
    const Use<Object> object(handle);
    RemoveHandle(handle);
  });
}

wick_status wick_fact_name(void* handle, size_t index, const char** name, int* is_text) {
  return GuardUnlessEmpty([&] {
    const Facts facts = Use<Object>(handle)->Describe();
    if (index >= facts.size()) return false;
    const auto& [key, value] = *std::next(facts.begin(), static_cast<ptrdiff_t>(index));
    Given(name, "name") = HandOut(key);
    Given(is_text, "is_text") = static_cast<int>(value.index());
    return true;
  });
}

wick_status wick_query(void* handle, const char* name, uint64_t* value) {
  return Guard([&] {
    const auto fact = FindFact(handle, name);
    Require(fact.index() == 0, "'%s' is a text; ask for it with wick_query_text", name);
    Given(value, "value") = std::get<uint64_t>(fact);
  });
}

wick_status wick_query_text(void* handle, const char* name, const char** text) {
  return Guard([&] {
    const auto fact = FindFact(handle, name);
    Given(text, "text") = HandOut(fact.index() == 0 ? std::to_string(std::get<uint64_t>(fact))
                                                    : std::get<std::string>(fact));
  });
}

wick_status wick_next_report(void* handle, const char** kind, const char** text) {
  constexpr const char* kKinds[] = {"refused_command", "failed_work", "violation", "leak"};
  return GuardUnlessEmpty([&] {
    const Use<Object> object(handle);
    const char *&out_kind = Given(kind, "kind"), *&out_text = Given(text, "text");
    object->family->gather_reports();
    const std::optional<wick::emu::Report> report = object->family->reports->Take();
    if (!report) return false;
    out_kind = kKinds[static_cast<size_t>(report->kind)];
    out_text = HandOut(report->ToString());
    return true;
  });
}
