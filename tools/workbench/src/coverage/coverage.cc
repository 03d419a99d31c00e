// wick coverage: what a set of traces exercised, and what it did not.
#include <nlohmann/json.hpp>
#include <set>

#include "absl/strings/str_format.h"
#include "coverage/page.h"
#include "input.h"
#include "wick/internal/os/files.h"
#include "wick/internal/workbench/commands.h"
#include "wick/status_macros.h"

namespace wick::tool {
namespace {

// The files in a folder and in the folders within it, in the order of their names.
absl::StatusOr<std::set<fs::path>> FilesUnder(const std::string& folder) {
  std::set<fs::path> files;
  std::error_code error, ignored;
  for (fs::recursive_directory_iterator entry(folder, error); !error && entry != end(entry);
       entry.increment(error)) {
    if (entry->is_regular_file(ignored)) files.insert(entry->path());
  }
  if (error) return absl::ErrnoToStatus(error.value(), "cannot read all of the folder " + folder);
  return files;
}

class TraceFinder {
 public:
  explicit TraceFinder(Tally& tally) : tally_(tally) {}

  absl::Status AddFileOrFolder(const std::string& path) {
    if (std::error_code ignored; !fs::is_directory(path, ignored)) {
      WICK_ASSIGN_OR_RETURN(Input input, Input::Open(path));
      return Add(std::move(input));
    }
    WICK_ASSIGN_OR_RETURN(const std::set<fs::path> files, FilesUnder(path));
    bool has_traces = false;
    for (const fs::path& file : files) {
      WICK_ASSIGN_OR_RETURN(Input input, Input::Open(file));
      if (input.is_trace()) {
        has_traces = true;
        WICK_RETURN_IF_ERROR(Add(std::move(input)));
      } else {
        skipped_.push_back(file);
      }
    }
    return has_traces ? absl::OkStatus() : absl::NotFoundError(path + " holds no trace");
  }

  // The files in folders that are not traces.
  const std::vector<std::string>& skipped() const { return skipped_; }

 private:
  // A file counts once, however often it is named.
  absl::Status Add(Input input) {
    const std::string name = input.name;
    std::error_code error;
    if (const fs::path file = fs::canonical(name, error); !error && !seen_.insert(file).second)
      return absl::OkStatus();
    absl::StatusOr<trace::Reader> reader = std::move(input).AsTrace();
    if (!reader.ok() && !absl::IsDataLoss(reader.status())) return reader.status();
    tally_.AddTrace(name, std::move(reader));
    return absl::OkStatus();
  }

  Tally& tally_;
  std::set<fs::path> seen_;
  std::vector<std::string> skipped_;
};

Json ChecklistAsJson(const Checklist& list) {
  Json exercised = Json::object(), missed = Json::array(), others = Json::object();
  for (const Checklist::Item& item : list.items) {
    if (item.count != 0) {
      (item.is_expected ? exercised : others)[item.name] = {
          {"count", item.count}, {"failed", item.failed}, {"cases", item.cases}};
    } else if (item.is_expected) {
      missed.push_back(item.name);
    }
  }
  return {{"covered", list.CountExercised()},
          {"total", list.CountExpected()},
          {"exercised", exercised},
          {"missed", missed},
          {"others", others}};
}

void PrintChecklist(const Checklist& list) {
  absl::PrintF("%s\n", list.title);
  for (const Checklist::Item& item : list.items) {
    if (item.count == 0) continue;
    std::string notes = item.is_expected ? "" : "not in the total; ";
    if (item.failed != 0)
      notes += (item.has_only_failed() ? "all" : std::to_string(item.failed)) + " failed; ";
    std::string line =
        absl::StrFormat("%10d  %-32s %s%s", item.count, item.name, notes, item.DescribeCases());
    line.erase(line.find_last_not_of("; ") + 1);
    absl::PrintF("%s\n", line);
  }
  for (const Checklist::Item& item : list.items) {
    if (item.count == 0 && item.is_expected) absl::PrintF("%10s  %s\n", "never", item.name);
  }
  absl::PrintF("\n");
}

void PrintTally(const Tally& tally, size_t skipped) {
  for (const Checklist* list : tally.checklists()) PrintChecklist(*list);
  absl::PrintF("From %s\n", tally.DescribeSources());
  if (skipped != 0) absl::PrintF("Files left out, since they are not traces: %d\n", skipped);
  for (const Checklist* list : tally.checklists())
    absl::PrintF("  %-18s %3d of %d\n", list->title, list->CountExercised(), list->CountExpected());
}

// `wick coverage --html *.trace` must not destroy the first trace.
absl::Status CheckPagePath(const std::string& path) {
  if (path.empty()) return absl::InvalidArgumentError("--html needs a file");
  if (std::error_code ignored; !fs::is_regular_file(path, ignored)) return absl::OkStatus();
  const absl::StatusOr<Input> old = Input::Open(path);
  if (!old.ok() || !old->is_trace()) return absl::OkStatus();
  return absl::InvalidArgumentError("--html names the trace " + path +
                                    ", which it would overwrite");
}

}  // namespace

absl::Status RunCoverage(const CoverageOptions& options, bool json, Json& result) {
  if (options.html) WICK_RETURN_IF_ERROR(CheckPagePath(*options.html));
  Tally tally;
  TraceFinder finder(tally);
  for (const std::string& path : options.traces) WICK_RETURN_IF_ERROR(finder.AddFileOrFolder(path));

  absl::Status damage;
  for (const Tally::Source& each : tally.sources()) {
    Json source = {{"file", each.name}, {"records", each.records}};
    if (!each.damage.ok()) source["error"] = std::string(each.damage.message());
    result["traces"].push_back(source);
    damage.Update(each.damage);
  }
  result["skipped"] = finder.skipped();
  for (const Checklist* list : tally.checklists()) result[list->key] = ChecklistAsJson(*list);
  if (!json) PrintTally(tally, finder.skipped().size());
  if (options.html) WICK_RETURN_IF_ERROR(internal::WriteFile(*options.html, CoveragePage(tally)));
  return damage;
}

}  // namespace wick::tool
