// Abseil has no form of HexStringToBytes that both its old and its new releases accept.
#pragma once

#include <charconv>
#include <optional>
#include <string>
#include <string_view>

namespace wick::internal {

// Gives nothing unless the text is whole pairs of hex digits.
inline std::optional<std::string> BytesFromHex(std::string_view hex) {
  if (hex.size() % 2 != 0) return std::nullopt;
  std::string bytes;
  for (const char* pair = hex.data(); pair != hex.data() + hex.size(); pair += 2) {
    unsigned char byte = 0;
    if (std::from_chars(pair, pair + 2, byte, 16).ptr != pair + 2) return std::nullopt;
    bytes += static_cast<char>(byte);
  }
  return bytes;
}

}  // namespace wick::internal
