// What the adapter says it can do. Nothing is advertised here that the model does not implement.
#pragma once

#include "wick/emu/adapter.h"
#include "wick/fw/capabilities.h"
#include "wick/fw/ethernet.h"
#include "wick/fw/steering.h"
#include "wick/internal/wire/vocabulary.h"

namespace wick::emu::internal {

inline fw::Field FieldOf(const Profile::OwnBits& own) {
  const uint32_t high = std::min(own.high_bit, 31U), low = std::min(own.low_bit, high);
  return {"", own.offset % fw::kCapabilityPageBytes * 8 + 31 - high, high - low + 1, nullptr};
}

struct Capabilities {
  // All that the model offers, before a profile has had its say.
  static Capabilities Ceiling(const AdapterConfig& config);
  static Capabilities Maximum(const AdapterConfig& config);
  // What is in force until the driver sets something else.
  static Capabilities Default(const AdapterConfig& config);

  // Empty for a page that the model lacks.
  MutableBytes Page(fw::CapabilityType type);
  // Moves the ceiling to the profile's values, or else to a real adapter's. Lists those that could
  // not be as the profile asks.
  std::vector<std::string> Limit(const Profile& profile);

  // The clocks that QPs can stamp with.
  uint8_t qp_ts_format() const {
    return general.roce() ? roce.qp_ts_format() : general.sq_ts_format();
  }

  fw::GeneralCaps general;
  fw::AtomicCaps atomic{};
  fw::RoceCaps roce{};
  fw::PagingCaps paging{};
  fw::DeviceMemoryCaps device_memory{};
  fw::EthernetCaps ethernet{};
  fw::AllFlowTableCaps flow_tables{};
  fw::EventCaps events{};
  fw::QosCaps qos{};
  fw::CryptoCaps crypto{};
  fw::VirtioCaps virtio{};
};

}  // namespace wick::emu::internal
