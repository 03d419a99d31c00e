// What the adapter says it can do. Nothing is advertised here that the model does not implement.
#pragma once

#include "wick/emu/adapter.h"
#include "wick/fw/capabilities.h"
#include "wick/fw/ethernet.h"
#include "wick/fw/steering.h"
#include "wick/internal/wire/vocabulary.h"

namespace wick::emu::internal {

struct Capabilities {
  static Capabilities Maximum(const AdapterConfig& config);
  // What is in force until the driver sets something else.
  static Capabilities Default(const AdapterConfig& config);

  // Empty for a page that the model lacks.
  MutableBytes Page(fw::CapabilityType type);
  // Lowers the capabilities to the profile's, and lists those that could not be as it asks.
  std::vector<std::string> Limit(const Profile& profile);

  fw::GeneralCaps general;
  fw::AtomicCaps atomic{};
  fw::RoceCaps roce{};
  fw::PagingCaps paging{};
  fw::DeviceMemoryCaps device_memory{};
  fw::EthernetCaps ethernet{};
  fw::FlowTableCaps flow_tables{};
  fw::EventCaps events{};
};

}  // namespace wick::emu::internal
