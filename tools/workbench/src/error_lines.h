// The lines in which libraries and kernels report an adapter's errors, each in its own number base.
// All take a line in lower case, with single spaces.
#pragma once

#include "finding.h"

namespace wick::tool {

// The hex number that follows the label, with or without "0x" and punctuation between.
std::optional<uint32_t> HexAfter(std::string_view line, std::string_view label);
std::optional<uint16_t> OpcodeIn(const std::string& line);

// The caller fills in the line's number.
std::optional<Finding> ReadErrorLine(const std::string& line);

}  // namespace wick::tool
