// Turns what was typed into options, and refuses what cannot go together.
#pragma once

#include "arguments.h"

namespace wick::tool {

// The options that must be checked, as they were typed.
struct Arguments {
  Invocation& out;
  std::string model = "cx6", manager = "builtin", seed = "1", bind = "mlx5";
  std::optional<std::string> link{}, pose{}, pcap{}, address{}, gateway{}, topology{}, nodes{};
  std::vector<std::string> faults{}, command{};
  std::string pace = "captured";
  std::optional<std::string> check{}, trace{}, against{}, decoded_command{}, extension{};
  std::optional<uint32_t> ports{}, vfs{};
  std::string bond{};
  std::optional<std::string> link_state{}, fec{};
  std::string routing = "static", congestion = "off", pfc = "on";
  std::vector<std::string> cuts{};
  bool no_adapter = false, clears = false;

  std::string command_name{};
  bool has_device = false, has_model = false;
  std::string emulator_option{};  // The first that was given of those that need the emulator.
};

// The options of cards and cables. The profile and the link must be known.
absl::Status CheckCards(const Arguments& arguments, EmulatorOptions& options);
absl::Status CheckCable(const Arguments& arguments);
absl::Status CheckAll(const Arguments& arguments);

}  // namespace wick::tool
