#include "firmware/cable_registers.h"

#include <cmath>

#include "wick/fw/ethernet.h"
#include "wick/internal/adapter/module_eeprom.h"

namespace wick::emu::internal {
namespace {

using namespace fw;

template <class Counter>
Counter Saturated(u64 count) {
  return std::min<u64>(count, std::numeric_limits<Counter>::max());
}

template <class Set>
Ppcnt WithSet(Ppcnt ppcnt, const Set& set) {
  Store(&AsMutableBytes(ppcnt)[kPpcntSetOffset], set);
  return ppcnt;
}

PhysicalCounters ByFec(const Port& port, const CableCounters& cable) {
  if (port.cable().fec() == Fec::kFireCode) {
    return PhysicalCounters()
        .set_fc_fec_corrected_blocks_lane0(cable.corrected_blocks)
        .set_fc_fec_uncorrectable_blocks_lane0(cable.uncorrected_blocks);
  }
  return PhysicalCounters()
      .set_rs_fec_corrected_blocks(cable.corrected_blocks)
      .set_rs_fec_uncorrectable_blocks(cable.uncorrected_blocks)
      .set_rs_fec_corrected_symbols_total(cable.corrected_bits);
}

struct ErrorRate {
  u8 coefficient, magnitude;
};

ErrorRate ErrorRateOf(u64 errors, u64 bits) {
  constexpr ErrorRate kNoErrors = {15, 255};
  if (errors == 0 || bits == 0) return kNoErrors;
  const double rate = std::min(static_cast<double>(errors) / static_cast<double>(bits), 1.0);
  // A rate that would round to 10 of one magnitude is 1 of the next.
  const double magnitude = -std::floor(std::log10(rate / 0.95));
  return {static_cast<u8>(std::max(std::round(rate * std::pow(10, magnitude)), 1.0)),
          static_cast<u8>(magnitude)};
}

// The model does not say on which lane an error falls, so the lanes share them evenly.
PhysicalStatistics StatisticsOf(const CableCounters& cable, u64 symbols, u32 width) {
  const u64 raw_errors = cable.corrected_bits + symbols;
  ByteArray<64> by_lane{};
  const u64 lanes = std::min<u64>(width, by_lane.size() / sizeof(u64));
  for (u64 lane = 0; lane < lanes; ++lane) {
    Store(&by_lane[lane * sizeof(u64)], Be64((raw_errors + lanes - 1 - lane) / lanes));
  }
  const ErrorRate raw = ErrorRateOf(raw_errors, cable.received_bits);
  const ErrorRate effective = ErrorRateOf(symbols, cable.received_bits);
  return PhysicalStatistics()
      .set_phy_received_bits(cable.received_bits)
      .set_phy_symbol_errors(symbols)
      .set_phy_corrected_bits(cable.corrected_bits)
      .set_phy_raw_errors(by_lane)
      .set_raw_ber_coef(raw.coefficient)
      .set_raw_ber_magnitude(raw.magnitude)
      .set_effective_ber_coef(effective.coefficient)
      .set_effective_ber_magnitude(effective.magnitude)
      .set_symbol_ber_coef(effective.coefficient)
      .set_symbol_ber_magnitude(effective.magnitude)
      .set_phy_effective_errors_high(symbols >> 32)
      .set_phy_effective_errors_low(symbols);
}

}  // namespace

Pcam ReadPcam(const Firmware& firmware, const Pcam& asked) {
  RequireOffer(firmware.caps.general.pcam_reg(), "pcam_reg");
  return Pcam()
      .set_feature_group(asked.feature_group())
      .set_access_reg_group(asked.access_reg_group())
      .set_pplm(asked.access_reg_group() == 0)
      .set_ppcnt(asked.access_reg_group() == 0)
      .set_ppcnt_statistical_group(asked.feature_group() == 0);
}

Pplm ReadPplm(const Port& port, const Pplm& asked) {
  const bool is_down = port.state() == PortState::kDown;
  return Pplm()
      .set_local_port(asked.local_port())
      .set_fec_mode_active(is_down ? 0 : port.cable().FecCode(port.rate()));
}

Pmaos ReadPmaos(const Port& port, const Pmaos& asked) {
  RequireAtMost("module", asked.module(), 0);
  return Pmaos()
      .set_admin_status(kModulePlugged)
      .set_error_type(port.cable().is_overheated() ? kModuleTooHot : 0)
      .set_oper_status(port.cable().is_unplugged()    ? kModuleUnplugged
                       : port.cable().is_overheated() ? kModuleInError
                                                      : kModulePlugged);
}

// Each function calls its own module 0, as it calls its own port 1.
Pmlp ReadPmlp(const Port& port, const Pmlp& asked) {
  constexpr u8 kMostLanes = 8;
  const u8 width = std::min(port.rate().width, kMostLanes);
  Pmlp reply = Pmlp().set_local_port(asked.local_port()).set_width(width);
  for (u32 lane = 0; lane < width; ++lane) reply.w[1 + lane] = Be32(lane << 24 | lane << 16);
  return reply;
}

Mcia ReadMcia(const Port& port, const Mcia& asked) {
  RequireAtMost("module", asked.module(), 0);
  decltype(asked.data()) data{};
  RequireAtMost("size", asked.size(), data.size());
  RequireAtMost("the last address", asked.device_address() + asked.size(), 2 * kModulePageBytes);
  Mcia reply = Mcia(asked).set_data(data);
  if (port.cable().is_unplugged()) return reply.set_status(kModuleNotConnected);
  if (asked.i2c_device_address() != kModuleI2cAddress || asked.page_number() >= kModulePages) {
    return reply.set_status(kModuleLacksEeprom);
  }
  const ModuleEeprom eeprom = ReadModuleEeprom(port.cable(), port.guid());
  for (u32 i = 0; i < asked.size(); ++i) {
    const u32 address = asked.device_address() + i;
    data[i] =
        eeprom[address + (address < kModulePageBytes ? 0 : asked.page_number() * kModulePageBytes)];
  }
  return reply.set_status(kModuleAnswered).set_data(data);
}

std::optional<Ppcnt> ReadErrorCounters(Firmware& firmware, const Ppcnt& asked) {
  const Port& port = firmware.port;
  const CableCounters cable = port.cable().counters();
  // A frame that a fault has damaged stands for one bad symbol.
  const u64 damaged = firmware.core.counters.bad_frames - firmware.bad_frames_at_clearing;
  const u64 symbols = cable.symbol_errors + damaged;
  const u64 milliseconds = (firmware.core.now - firmware.errors_cleared_at) / 1ms;
  std::optional<Ppcnt> reply;
  switch (asked.grp()) {
    case kPhysicalLayerGroup:
      reply = WithSet(asked, ByFec(port, cable)
                                 .set_time_since_last_clear(milliseconds)
                                 .set_symbol_errors_high(symbols >> 32)
                                 .set_symbol_errors_low(symbols)
                                 .set_link_down_events(cable.link_downs)
                                 .set_successful_recovery_events(cable.recoveries));
      break;
    case kPhysicalStatisticsGroup:
      reply = WithSet(
          asked,
          StatisticsOf(cable, symbols, port.rate().width).set_time_since_last_clear(milliseconds));
      break;
    case kInfiniBandCounterGroup:
      reply = WithSet(
          asked, InfiniBandPortCounters()
                     .set_symbol_error_counter(Saturated<u16>(cable.symbol_errors))
                     .set_link_error_recovery_counter(Saturated<u8>(cable.recoveries))
                     .set_link_downed_counter(Saturated<u8>(cable.link_downs))
                     .set_port_rcv_errors(Saturated<u16>(cable.dropped_packets + damaged))
                     .set_port_xmit_discards(Saturated<u16>(firmware.core.counters.discarded)));
      break;
    default: return std::nullopt;
  }
  if (asked.clr()) ClearErrorCounters(firmware);
  return reply;
}

void ClearErrorCounters(Firmware& firmware) {
  firmware.port.cable().ClearErrors();
  firmware.errors_cleared_at = firmware.core.now;
  firmware.bad_frames_at_clearing = firmware.core.counters.bad_frames;
}

}  // namespace wick::emu::internal
