// What a trace records of the emulator that it was made on, so that a replay can build the same.
#pragma once

#include "wick/emu/virtual_host.h"
#include "wick/internal/shared_fabric/launcher.h"
#include "wick/trace.h"

namespace wick::internal {

struct TracedEmulator {
  trace::Settings AsSettings() const {
    trace::Settings settings = {{"model", model},
                                {"profile", emu::FormatProfile(profile)},
                                {"limits", "recorded"},
                                {"link", emu::internal::LinkName(link)},
                                {"seed", std::to_string(seed)},
                                {"strict", strict ? "yes" : "no"}};
    if (ethernet.switch_mtu != 0) settings["switch_mtu"] = std::to_string(ethernet.switch_mtu);
    if (ethernet.has_router) settings["router"] = "yes";
    return settings;
  }

  std::string model;
  emu::Profile profile;
  emu::LinkType link;
  uint64_t seed;
  bool strict;
  emu::EthernetNetwork ethernet;
};

}  // namespace wick::internal
