#include "firmware/link_diagnosis.h"

#include "wick/internal/adapter/module_eeprom.h"

namespace wick::emu::internal {
namespace {

using namespace fw;

PhyState PhyStateOf(const Port& port, const Paos& status) {
  if (status.oper_status() == AdminStatus::kUp) return PhyState::kActive;
  const bool is_disabled_by_subnet = port.is_on() && port.physical_state() == mad::kDisabled;
  return status.admin_status() == AdminStatus::kDown || is_disabled_by_subnet ? PhyState::kDisabled
                                                                              : PhyState::kPolling;
}

LinkOperation DescribeOperation(const Port& port, PhyState state, const Ptys& modes) {
  constexpr u8 kNegotiated = 6, kInfiniBandUp = 7, kInfiniBandPolling = 8;
  // PTYS fills in the fields of one kind of mode, and leaves the others zero.
  const u32 enabled = modes.ext_eth_proto_admin() | modes.eth_proto_admin() |
                      u32{modes.ib_link_width_admin()} << 16 | modes.ib_proto_admin();
  const u32 offered = modes.ext_eth_proto_capability() | modes.eth_proto_capability() |
                      u32{modes.ib_link_width_capability()} << 16 | modes.ib_proto_capability();
  const u32 active = modes.ext_eth_proto_oper() | modes.eth_proto_oper() |
                     u32{modes.ib_link_width_oper()} << 16 | modes.ib_proto_oper();
  auto page = LinkOperation()
                  .set_proto_active(modes.proto_mask())
                  .set_phy_mngr_fsm_state(state)
                  .set_phy_manager_link_enabled(enabled)
                  .set_core_to_phy_link_enabled(enabled)
                  .set_cable_proto_cap(port.cable().is_unplugged() ? 0 : offered);
  if (state != PhyState::kActive) {
    const bool polls = !port.is_ethernet() && state == PhyState::kPolling;
    return page.set_ib_phy_fsm_state(polls ? kInfiniBandPolling : 0);
  }
  // mstlink 4.21 takes the physical state from the Ethernet field, on InfiniBand too.
  return page.set_eth_an_fsm_state(kNegotiated)
      .set_ib_phy_fsm_state(port.is_ethernet() ? 0 : kInfiniBandUp)
      .set_link_active(active)
      .set_fec_mode_active(std::countr_zero(port.cable().FecCode(port.rate())));
}

std::pair<LinkVerdict, std::string_view> Diagnose(const PhysicalLayer& cable, PhyState state) {
  using enum LinkVerdict;
  if (state == PhyState::kActive) {
    if (!cable.is_noisy() || cable.counters().symbol_errors == 0)
      return {kSound, "The link is sound"};
    return {kBadSignal, "Bit errors are destroying packets"};
  }
  if (state == PhyState::kDisabled) return {kClosedByCommand, "The port is switched off"};
  if (cable.is_unplugged()) return {kUnplugged, "The port has no module"};
  if (cable.is_overheated()) return {kModuleOverheated, "The module is too hot, and has shut down"};
  if (cable.is_too_noisy()) return {kBadSignal, "There are too many bit errors to train"};
  return {kNoPartner, "No signal comes from the far end"};
}

LinkTrouble DescribeTrouble(const PhysicalLayer& cable, PhyState state, const LinkTrouble& asked) {
  const auto [verdict, text] = Diagnose(cable, state);
  decltype(asked.status_message()) message{};
  std::ranges::copy(text, message.begin());
  return LinkTrouble()
      .set_group_opcode(asked.group_opcode())
      .set_monitor_opcode(verdict)
      .set_status_message(message);
}

ModuleInfo DescribeModule(const Port& port) {
  if (port.cable().is_unplugged()) return ModuleInfo().set_cable_type(CableType::kUnplugged);
  const ModuleEeprom bytes = ReadModuleEeprom(port.cable(), port.guid());
  const auto text = [&](u32 at) { return Load<ByteArray<16>>(&bytes[at]); };
  const auto number = [&](u32 at) { return Be16(Load<u16>(&bytes[at])); };
  return ModuleInfo()
      .set_cable_type(CableType::kActive)
      .set_cable_technology(bytes[sff::kTechnology])
      .set_ethernet_compliance_code(bytes[sff::kCompliance])
      .set_ext_ethernet_compliance_code(bytes[sff::kExtendedCompliance])
      .set_cable_length(bytes[sff::kMetres])
      .set_vendor_name(text(sff::kVendorName))
      .set_vendor_pn(text(sff::kPartNumber))
      .set_vendor_rev(number(sff::kPartRevision))
      .set_vendor_sn(text(sff::kSerialNumber))
      .set_temperature(number(sff::kTemperature))
      .set_voltage(number(sff::kVoltage))
      .set_temperature_high_th(number(sff::kTemperatureLimits))
      .set_temperature_low_th(number(sff::kTemperatureLimits + 2))
      .set_voltage_high_th(number(sff::kVoltageLimits))
      .set_voltage_low_th(number(sff::kVoltageLimits + 2))
      .set_nbr250(bytes[sff::kExtendedSignalRate])
      .set_memory_map_rev(bytes[sff::kRevision])
      .set_date_code(Be64(Load<u64>(&bytes[sff::kDate])))
      .set_connector_type(bytes[sff::kConnector]);
}

ModuleFlags DescribeModuleFlags(const Port& port) {
  if (port.cable().is_unplugged()) return {};
  const u8 flags = ReadModuleEeprom(port.cable(), port.guid())[sff::kTemperatureFlags];
  return ModuleFlags()
      .set_high_temp_alarm((flags & sff::kHighAlarm) != 0)
      .set_low_temp_alarm((flags & sff::kLowAlarm) != 0)
      .set_high_temp_warning((flags & sff::kHighWarning) != 0)
      .set_low_temp_warning((flags & sff::kLowWarning) != 0);
}

}  // namespace

Pddr ReadPddr(const Port& port, const Pddr& asked, const Paos& status, const Ptys& modes) {
  const auto with = [&](const auto& page) {
    Pddr reply = asked;
    Store(&AsMutableBytes(reply)[kPddrPageOffset], page);
    return reply;
  };
  const PhyState state = PhyStateOf(port, status);
  switch (asked.page_select()) {
    case PddrPage::kOperation: return with(DescribeOperation(port, state, modes));
    case PddrPage::kTrouble:
      return with(DescribeTrouble(port.cable(), state,
                                  Load<LinkTrouble>(&AsBytes(asked)[kPddrPageOffset])));
    case PddrPage::kModule: return with(DescribeModule(port));
    case PddrPage::kModuleFlags: return with(DescribeModuleFlags(port));
  }
  Refuse(CommandStatus::kBadParameter, "the model lacks page %d of PDDR",
         static_cast<u8>(asked.page_select()));
}

}  // namespace wick::emu::internal
