// Parses the command line, and checks it.
#pragma once

#include "wick/internal/options/options.h"
#include "wick/internal/run/run.h"
#include "wick/internal/sim/sim.h"
#include "wick/internal/vm/vm.h"

namespace wick::tool {

struct Invocation {
  enum class Command : uint8_t {
    kNothing,  // Help or the version has been printed.
    kSelftest,
    kInfo,
    kVm,
    kRun,
    kPlay,
    kFabricUp,
    kFabricStatus,
    kFabricLink,
    kFabricDown,
    kFabricServe,
    kFabricFault,
    kDecode,
    kDiff,
    kReplay,
    kCmd,
    kReg,
    kCoverage,
    kServe,
    kFabricCard,
    kSim,
    kFabricCheck,
  };

  Command command = Command::kNothing;
  CommonOptions common;
  SelftestOptions selftest;
  bool lockstep = false;
  InfoOptions info;
  DecodeOptions decode;
  CoverageOptions coverage;
  CompareOptions compare;
  PokeOptions poke;
  VmOptions vm;
  struct {
    HostedAdapter adapter;
    std::string socket;
  } serve;
  RunOptions run;
  PlayOptions play;
  SimOptions sim;
  std::optional<std::string> fabric;
  std::optional<std::string> tables;
  std::string status_format = "summary";
  struct {
    std::string node;
    uint32_t port = 0;
    emu::CableChange change;
  } link;
  struct {
    uint32_t node = 0, port = 1;
    std::string state;
  } card;
};

// On wrong usage, `device` and `json` are still set.
absl::Status ParseArguments(std::span<char*> words, Invocation& invocation);

}  // namespace wick::tool
