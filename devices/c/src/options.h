// Options as text, such as "link=roce,seed=7".
#pragma once

#include <map>

#include "calls.h"

namespace wick::c {

// Each Take leaves its target alone unless the option is given. Finish refuses any that is left.
class Options {
 public:
  explicit Options(const char* text);

  void Take(const char* name, std::string& to);
  void Take(const char* name, bool& to);
  void Take(const char* name, emu::LinkType& to);
  void Take(const char* name, std::optional<Gid>& to);
  template <std::unsigned_integral T>
  void Take(const char* name, T& to) {
    to = TakeNumber(name, std::numeric_limits<T>::max()).value_or(to);
  }
  template <std::unsigned_integral T>
  void Take(const char* name, std::optional<T>& to) {
    if (const auto number = TakeNumber(name, std::numeric_limits<T>::max())) to = *number;
  }
  // The words are in the order of the enumerators.
  template <class Enum>
  void Take(const char* name, Enum& to, std::initializer_list<const char*> words) {
    if (const auto index = TakeWord(name, words)) to = static_cast<Enum>(*index);
  }
  void Finish() const;

 private:
  std::optional<std::string> TakeText(const char* name);
  std::optional<uint64_t> TakeNumber(const char* name, uint64_t most);
  std::optional<size_t> TakeWord(const char* name, std::initializer_list<const char*> words);

  std::map<std::string, std::string> given_;
  std::vector<const char*> known_;
};

}  // namespace wick::c
