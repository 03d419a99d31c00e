// What the commands that write pages share.
#pragma once

#include <string>

#include "absl/strings/str_replace.h"

namespace wick::tool {

// The text as it must stand in an element, or in an attribute in double quotes.
inline std::string AsHtml(const std::string& text) {
  return absl::StrReplaceAll(text,
                             {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}});
}

}  // namespace wick::tool
