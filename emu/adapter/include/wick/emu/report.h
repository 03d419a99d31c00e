// How the model explains itself.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

namespace wick::emu {

struct Report {
  enum class Kind : uint8_t {
    kRefusedCommand,  // The driver also got a status.
    kFailedWork,      // The program also got an error completion or event.
    kViolation,       // Silicon would have punished this in silence.
    kLeak,            // Objects were never destroyed.
  };

  Kind kind;
  uint32_t node;
  std::string object;  // "QP 0x11a", or a command's name.
  std::string rule;
  // A refused query, or a command that the model lacks: how programs learn what an adapter offers.
  bool is_probe = false;

  // "node 1, QP 0x11a: ..."
  std::string ToString() const;
};

// Called in the middle of the adapter's work, so it must not call back into it.
using ReportSink = std::function<void(const Report&)>;

// A sink that writes to standard error.
void PrintReport(const Report& report);

}  // namespace wick::emu
