#include "coverage/checklist.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"

namespace wick::tool {

std::string Checklist::Item::DescribeCases() const {
  constexpr size_t kMostShown = 8;
  using Case = std::pair<std::string, uint64_t>;
  std::vector<Case> shown(cases.begin(), cases.end());
  std::ranges::stable_sort(shown, std::greater(), &Case::second);
  shown.resize(std::min(shown.size(), kMostShown));
  std::string text = absl::StrJoin(shown, ", ", absl::PairFormatter(" "));
  if (shown.size() < cases.size())
    absl::StrAppendFormat(&text, ", and %d more", cases.size() - shown.size());
  return text;
}

Checklist::Item& Checklist::Find(const std::string& name) {
  const auto [place, is_new] = places_.try_emplace(name, items.size());
  if (is_new) items.push_back({name, {}});
  return items[place->second];
}

void Checklist::Expect(const std::string& name, std::optional<uint32_t> code) {
  Item& item = Find(name);
  item.code = code;
  item.is_expected = true;
}

void Checklist::Count(const std::string& name, const std::string& which_case, bool has_failed) {
  Item& item = Find(name);
  ++item.count;
  if (has_failed) ++item.failed;
  if (!which_case.empty()) ++item.cases[which_case];
}

size_t Checklist::CountExpected() const {
  return std::ranges::count(items, true, &Item::is_expected);
}

size_t Checklist::CountExercised() const {
  return std::ranges::count_if(
      items, [](const Item& each) { return each.is_expected && each.count != 0; });
}

}  // namespace wick::tool
