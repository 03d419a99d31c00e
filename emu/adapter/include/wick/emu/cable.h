// A cable and its module as a test changes them, and the errors that a port then counts.
#pragma once

#include <cstdint>
#include <optional>

namespace wick::emu {

// Forward error correction. Reed-Solomon is RS(544,514) on lanes of 50 Gb/s and more, and
// RS(528,514) on slower ones.
enum class Fec : uint8_t { kReedSolomon, kFireCode, kOff };

// What is left empty stays as it is.
struct CableChange {
  std::optional<bool> is_cut{};
  std::optional<bool> is_unplugged{};  // The module is gone too.
  // Of the bits that this port receives. The other direction is the far port's.
  std::optional<double> bit_error_rate{};
  std::optional<Fec> fec{};
  std::optional<uint32_t> width{};  // The most lanes that train.
  std::optional<int> degrees{};     // The module's temperature, in Celsius.
};

struct CableCounters {
  uint64_t received_bits = 0;  // Only those that came while a bit error rate was set.
  uint64_t corrected_bits = 0, corrected_blocks = 0, uncorrected_blocks = 0;
  uint64_t symbol_errors = 0;  // Wrong bits that no FEC has mended.
  uint64_t dropped_packets = 0;
  uint64_t recoveries = 0, link_downs = 0;
};

}  // namespace wick::emu
