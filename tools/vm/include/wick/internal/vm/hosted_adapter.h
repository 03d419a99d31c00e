// An emulated adapter whose driver is in another process: a guest, or any vfio-user client.
#pragma once

#include <string>
#include <vector>

#include "wick/emu/adapter.h"
#include "wick/emu/faults.h"
#include "wick/internal/options/watching.h"
#include "wick/internal/shared_fabric/launcher.h"

namespace wick::tool {

struct HostedAdapter {
  uint32_t node = emu::internal::kFirstHost;  // It must have a number before the adapter is made.
  emu::LinkType link = emu::LinkType::kInfiniBand;
  bool has_router = false;  // Between the nodes of the shared fabric.
  emu::AdapterOptions adapter;
  bool subnet_manager = true;
  uint64_t seed = 1;
  Checking check = Checking::kErrors;
  std::vector<emu::Fault> faults;
  std::string pcap;
  // To be a node of a fabric across processes: that fabric's folder, and a run begun on it.
  std::string shared_fabric;
  uint32_t run = 0;
};

}  // namespace wick::tool
