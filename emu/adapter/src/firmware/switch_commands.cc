#include "firmware/switch_commands.h"

#include "wick/gid.h"
#include "wick/internet.h"

namespace wick::emu::internal {
namespace {

using namespace fw;

template <class Command>
VirtualFunction& SwitchPortOf(const Firmware& firmware, const Command& in) {
  Require(firmware.caps.general.eswitch_manager(), CommandStatus::kBadOpcode,
          "it needs the capability eswitch_manager");
  RequireParameter(in.other_vport(), "the model keeps a VLAN only for a virtual function");
  return VirtualFunctionOf(firmware, in.vport_number());
}

void GetSwitchPort(Firmware& firmware, const QueryEswVportContext& in,
                   QueryEswVportContext::Reply& out, Call&) {
  out.set_esw_vport_context(SwitchPortOf(firmware, in).vlan);
}

void ChangeSwitchPort(Firmware& firmware, const ModifyEswVportContext& in,
                      ModifyEswVportContext::Reply&, Call&) {
  EswVportContext& vlan = SwitchPortOf(firmware, in).vlan;
  const EswVportContext wanted = in.esw_vport_context();
  RequireAtMost("vport_cvlan_insert", wanted.vport_cvlan_insert(), kInsertIfUntagged);
  if (in.select_cvlan_strip()) vlan.set_vport_cvlan_strip(wanted.vport_cvlan_strip());
  if (in.select_cvlan_insert()) {
    vlan.set_vport_cvlan_insert(wanted.vport_cvlan_insert())
        .set_cvlan_id(wanted.cvlan_id())
        .set_cvlan_pcp(wanted.cvlan_pcp());
  }
}

constexpr Handler kSwitchHandlers[] = {
    Handle<QueryEswVportContext, GetSwitchPort>(),
    Handle<ModifyEswVportContext, ChangeSwitchPort>(),
};

}  // namespace

std::span<const Handler> SwitchHandlers() { return kSwitchHandlers; }

VirtualFunction& VirtualFunctionOf(const Firmware& firmware, u16 number) {
  EmbeddedSwitch* embedded = firmware.port.embedded_switch;
  RequireParameter(embedded != nullptr && firmware.caps.general.vport_group_manager(),
                   "the function manages no other, and so has no function %d", number);
  RequireParameter(number - 1U < embedded->functions.size(),
                   "there is no function %d; the virtual ones go from 1 to %d", number,
                   embedded->functions.size());
  return embedded->functions[number - 1];
}

void EnableVirtualFunction(Firmware& firmware, u16 number) {
  const VirtualFunction& function = VirtualFunctionOf(firmware, number);
  Require(firmware.phase == Phase::kRunning && function.is_present, CommandStatus::kBadSystemState,
          "INIT_HCA must come first, and SR-IOV's NumVFs and VF Enable must cover function %d",
          number);
  Require(!firmware.core.card().bond().is_active, CommandStatus::kBadSystemState,
          "the model has no virtual functions on a bond");
  FirmwarePages& pages =
      firmware.pages_of_functions.try_emplace(number, firmware.engine, number).first->second;
  if (const u32 missing = pages.Missing(kInitPages)) pages.Request(static_cast<int32_t>(missing));
  StartIfSupplied(firmware, number);
}

void DisableVirtualFunction(Firmware& firmware, u16 number) {
  FirmwarePages& pages = PagesOfFunction(firmware, number);
  VirtualFunctionOf(firmware, number).Enable(false);
  if (pages.held() != 0) pages.Request(-static_cast<int32_t>(pages.held()));
}

FirmwarePages& PagesOfFunction(Firmware& firmware, u16 number) {
  const auto found = firmware.pages_of_functions.find(number);
  RequireParameter(found != firmware.pages_of_functions.end(),
                   "function_id %d was not asked for, and has never been enabled", number);
  return found->second;
}

void StartIfSupplied(Firmware& firmware, u16 number) {
  VirtualFunction& function = VirtualFunctionOf(firmware, number);
  function.Enable(function.is_present &&
                  PagesOfFunction(firmware, number).Missing(kInitPages) == 0);
}

void ChangeOtherNicVport(const Firmware& firmware, const ModifyNicVportContext& in) {
  VirtualFunction& function = VirtualFunctionOf(firmware, in.vport_number());
  NicVportSelect select = in.field_select();
  const NicVportContext context = in.nic_vport_context();
  const bool sets_mac = select.permanent_address(), sets_guid = select.node_guid();
  RequireParameter(select.set_permanent_address(false).set_node_guid(false).w[0] == 0,
                   "of another vport, only permanent_address and node_guid can be set");
  RequireParameter(!sets_mac || !wick::internal::IsGroupMac(context.permanent_address()),
                   "%s is a multicast address", FormatMac(context.permanent_address()));
  if (sets_mac) function.port.SetMac(context.permanent_address());
  if (sets_guid) function.node_guid = context.node_guid();
  function.Refresh();
}

void ChangeOtherHcaVport(const Firmware& firmware, const ModifyHcaVportContext& in) {
  VirtualFunction& function = VirtualFunctionOf(firmware, in.vport_number());
  const HcaVportContext context = in.hca_vport_context();
  RequireParameter((context.field_select() & ~(kSelectPortGuid | kSelectNodeGuid)) == 0,
                   "of another vport, only the two GUIDs can be set");
  if (context.field_select() & kSelectPortGuid) function.port_guid = context.port_guid();
  if (context.field_select() & kSelectNodeGuid) function.node_guid = context.node_guid();
  function.Refresh();
}

}  // namespace wick::emu::internal
