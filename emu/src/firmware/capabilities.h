// What the adapter says it can do. Nothing is advertised here that the model does not implement.
#pragma once

#include "core/core.h"
#include "wick/fw/capabilities.h"
#include "wick/fw/ethernet.h"
#include "wick/fw/steering.h"

namespace wick::emu::internal {

struct Capabilities {
  static Capabilities Maximum(const AdapterConfig& config);
  // What is in force until the driver sets something else.
  static Capabilities Default(const AdapterConfig& config);

  fw::GeneralCaps general;
  fw::AtomicCaps atomic{};
  fw::RoceCaps roce{};
  fw::PagingCaps paging{};
  fw::DeviceMemoryCaps device_memory{};
  fw::EthernetCaps ethernet{};
  fw::FlowTableCaps flow_tables{};
};

}  // namespace wick::emu::internal
