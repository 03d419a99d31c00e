// Commands that bond a card's two ports, and say which of them sends for each affinity.
#include "card/embedded_switch.h"
#include "firmware/firmware.h"

namespace wick::emu::internal {
namespace {

using namespace fw;

// Gives the bond as it is, which must be so far along.
Bond BondOf(const Firmware& firmware, bool is_active) {
  Require(firmware.caps.general.lag_master(), CommandStatus::kBadOpcode,
          "it needs the capability lag_master, which an Ethernet card of two ports has");
  RequireParameter(firmware.core.config.port == 0,
                   "only the first port's function manages the bond");
  const Bond& bond = firmware.core.card().bond();
  Require(bond.is_active == is_active, CommandStatus::kBadSystemState, "%s",
          is_active ? "CREATE_LAG must come first" : "the ports are bonded already");
  return bond;
}

void Remap(const Firmware& firmware, Bond bond, const LagContext& context) {
  RequireParameter(context.port_select_mode() == 0, "the model picks ports only by affinity");
  bond.ports = {context.tx_remap_affinity_1(), context.tx_remap_affinity_2()};
  for (u8& port : bond.ports) {
    RequireParameter(port == 1 || port == 2, "tx_remap_affinity is %d, not port 1 or 2", port);
    --port;
  }
  bond.is_active = true;
  firmware.core.card().SetBond(bond);
}

void NewBond(Firmware& firmware, const CreateLag& in, CreateLag::Reply&, Call&) {
  const Bond bond = BondOf(firmware, /*is_active=*/false);
  for (size_t index = 0; index < Card::kMaxPorts; ++index) {
    const Port& port = firmware.core.card().port(index);
    Require(port.vport != nullptr, CommandStatus::kBadSystemState,
            "the card's other function is in another process");
    Require(port.embedded_switch == nullptr || !port.embedded_switch->functions[0].is_present,
            CommandStatus::kBadSystemState, "the model has no bond under virtual functions");
  }
  Remap(firmware, bond, in.ctx());
}

void ChangeBond(Firmware& firmware, const ModifyLag& in, ModifyLag::Reply&, Call&) {
  const Bond bond = BondOf(firmware, /*is_active=*/true);
  RequireParameter(in.field_select() == kSelectLagRemap, "only tx_remap_affinity can change");
  Remap(firmware, bond, in.ctx());
}

void GetBond(Firmware& firmware, const QueryLag&, QueryLag::Reply& out, Call&) {
  const Bond& bond = firmware.core.card().bond();
  if (!bond.is_active) return;
  out.set_lag_state(1)
      .set_tx_remap_affinity_1(bond.ports[0] + 1)
      .set_tx_remap_affinity_2(bond.ports[1] + 1);
}

void FreeBond(Firmware& firmware, const DestroyLag&, DestroyLag::Reply&, Call&) {
  const Bond bond = BondOf(firmware, /*is_active=*/true);
  Require(!bond.has_vport, CommandStatus::kBadResourceState, "DESTROY_VPORT_LAG must come first");
  firmware.core.card().SetBond({.has_one_function = bond.has_one_function});
}

template <class Command, bool kCreates>
void ChangeVport(Firmware& firmware, const Command&, typename Command::Reply&, Call&) {
  Bond bond = BondOf(firmware, /*is_active=*/true);
  Require(std::exchange(bond.has_vport, kCreates) != kCreates, CommandStatus::kBadResourceState,
          "the bond has %s", kCreates ? "its vport already" : "no vport");
  firmware.core.card().SetBond(bond);
}

constexpr Handler kBondHandlers[] = {
    Handle<CreateLag, NewBond>(),
    Handle<ModifyLag, ChangeBond>(),
    Handle<QueryLag, GetBond>(),
    Handle<DestroyLag, FreeBond>(),
    Handle<CreateVportLag, ChangeVport<CreateVportLag, true>>(),
    Handle<DestroyVportLag, ChangeVport<DestroyVportLag, false>>(),
};

}  // namespace

std::span<const Handler> BondHandlers() { return kBondHandlers; }

}  // namespace wick::emu::internal
