// Prints the start of a command's JSON object, with a list that may be too long to hold in memory.
#pragma once

#include <nlohmann/json.hpp>

#include "absl/strings/str_format.h"
#include "wick/internal/options/options.h"

namespace wick::tool {

class JsonList {
 public:
  // `is_open` tells the command's end that the object has begun.
  explicit JsonList(bool& is_open) : is_open_(is_open) {}

  static std::string Dump(const Json& value) {
    return value.dump(-1, ' ', false, Json::error_handler_t::replace);
  }

  // `head` ends in the list's key.
  void Open(const std::string& head) {
    absl::PrintF("{\n  %s: [", head);
    is_open_ = true;
  }
  void Add(const Json& item) {
    absl::PrintF("%s\n    %s", std::exchange(has_items_, true) ? "," : "", Dump(item));
  }
  void Close() const {
    if (is_open_) absl::PrintF("\n  ],");
  }
  // For an object that holds nothing after the list.
  static void CloseWithObject() { absl::PrintF("\n  ]\n}\n"); }

 private:
  bool& is_open_;
  bool has_items_ = false;
};

}  // namespace wick::tool
