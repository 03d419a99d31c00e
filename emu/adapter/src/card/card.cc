#include "wick/internal/adapter/card.h"

#include "card/embedded_switch.h"
#include "wick/node_address.h"

namespace wick::emu::internal {

Card::Card(const Profile& model, LinkType link, std::span<const PortIdentity> identities)
    : model_(model), link_(link) {
  for (const PortIdentity& each : identities) {
    ports_.push_back(std::make_unique<Port>(model_, link, each));
  }
}

Card::~Card() = default;

uint64_t Card::system_image_guid() const {
  return system_image_guid_.value_or(ports_.front()->node_guid());
}

void Card::AddVirtualFunctions(size_t index, std::span<const PortIdentity> identities) {
  switches_.push_back(std::make_unique<EmbeddedSwitch>(port(index), model_, link_, identities));
}

VirtualFunction* Card::FindVirtualFunction(size_t index, std::optional<uint32_t> function) const {
  return function ? &port(index).embedded_switch->functions.at(*function) : nullptr;
}

bool Card::HasVirtualFunctionAt(size_t index, const Mac& mac) const {
  const EmbeddedSwitch* embedded = port(index).embedded_switch;
  return embedded != nullptr && embedded->Find(mac) != nullptr;
}

void Card::SetBond(const Bond& bond) {
  bond_ = bond;
  for (const auto& each : ports_) {
    if (each->on_news) each->on_news();
  }
}

Port& Card::EntryFor(size_t affinity) const {
  const size_t sender = bond_.ports[affinity];
  return port(port(sender).state() == fw::PortState::kActive ? sender : 1 - sender);
}

void Card::StandInForSecondDriver() {
  bond_.has_one_function = true;
  port(1).SwitchOn(true);
}

void Card::OnFunctionGone(size_t index) {
  if (EmbeddedSwitch* embedded = port(index).embedded_switch) embedded->SetCount(0);
  if (index == 0 && bond_.is_active) SetBond({.has_one_function = bond_.has_one_function});
}

PortIdentity PlannedIdentity(uint32_t port_id) {
  return {wick::internal::NodeGuid(port_id), wick::internal::NodeMac(port_id)};
}

}  // namespace wick::emu::internal
