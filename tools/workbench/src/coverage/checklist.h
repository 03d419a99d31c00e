// A list of things that a run could do, with how often each was done.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace wick::tool {

struct Checklist {
  struct Item {
    bool has_only_failed() const { return count != 0 && failed >= count; }
    // "RC 12, UD 3", with the commonest first.
    std::string DescribeCases() const;

    std::string name;
    std::optional<uint32_t> code;
    bool is_expected = false;  // Otherwise a trace had it, but it counts toward no total.
    uint64_t count = 0, failed = 0;
    std::map<std::string, uint64_t> cases{};  // The parts of `count`.
  };

  Checklist(const char* json_key, const char* heading, const char* heading_of_cases)
      : key(json_key), title(heading), cases_title(heading_of_cases) {}

  void Expect(const std::string& name, std::optional<uint32_t> code = {});
  // Adds an item that is not expected, if there is none of that name.
  Item& Find(const std::string& name);
  // `which_case` may be empty.
  void Count(const std::string& name, const std::string& which_case, bool has_failed = false);

  size_t CountExpected() const;
  size_t CountExercised() const;  // Of those expected.

  const char *key, *title, *cases_title;
  std::vector<Item> items;

 private:
  std::map<std::string, size_t> places_;
};

}  // namespace wick::tool
