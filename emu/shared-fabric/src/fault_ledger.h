// What a fabric's service knows of faults: those given while it runs, and how often each has fired.
#pragma once

#include <map>
#include <string>

#include "absl/status/status.h"

namespace wick::emu::internal {

class FaultLedger {
 public:
  // An empty `spec` ends those given before.
  absl::Status Give(const std::string& spec);
  // The faults for a new member. Those that strike at a set time were only for the members of that
  // moment.
  std::string FaultsFor(const std::string& of_its_run) const;

  void Add(uint32_t run, const std::string& name, uint64_t more) { tallies_[{run, name}] += more; }
  // Its tallies still count for the fabric.
  void ForgetRun(uint32_t run);
  // As message::ReadTallies gives them.
  std::string Tallies(uint32_t run) const;

 private:
  std::string lasting_;
  std::map<std::pair<uint32_t, std::string>, uint64_t> tallies_;
};

}  // namespace wick::emu::internal
