#include "card/port.h"

#include <utility>

#include "wick/internet.h"

namespace wick::emu::internal {

Port::Port(const Profile& model, LinkType link, const PortIdentity& identity)
    : model_(model),
      is_ethernet_(link == LinkType::kRoce),
      mac_(identity.mac),
      guid_(identity.guid),
      trained_width_(rate().width) {
  Reset();
}

Gid Port::GidAt(u32 index) const {
  return std::bit_cast<Gid>(std::array{fw::Be64(gid_prefix_), fw::Be64(index == 0 ? guid_ : 0)});
}

void Port::Announce(fw::PortChange change) const {
  if (on_change) on_change(change);
}

void Port::SpreadNews() const {
  if (on_news) on_news();
}

void Port::PullCable(bool out) {
  if (out && cables_out_ == 0) {
    const bool was_on = is_on_ || trained_at_ != kNever;
    SwitchOn(false);
    is_to_be_on_ = was_on;
  }
  cables_out_ += out ? 1 : -1;
  if (cables_out_ == 0) SwitchOn(is_to_be_on_);
}

void Port::SwitchOn(bool on) {
  trained_at_ = kNever;
  is_to_be_on_ = on;
  if (cables_out_ != 0 || on == std::exchange(is_on_, on)) return;
  state_ = on ? fw::PortState::kInit : fw::PortState::kDown;
  ++generation_;
  if (!on) {
    // A shared cable's owner counts for all who share it.
    if (cable_ == &own_cable_) ++own_cable_.link_downs();
    Announce(fw::PortChange::kDown);
  } else if (!is_ethernet()) {
    Announce(fw::PortChange::kInitialized);
  }
  FollowSubnet(/*even_if_unchanged=*/true);
  SpreadNews();
  if (on_carrier) on_carrier(on);
}

void Port::Configure(u16 lid, u16 manager_lid, fw::PortState state) {
  if (!is_on_ || is_attached()) return;
  const bool renumbered = lid != lid_ && state_ == fw::PortState::kActive;
  const bool activated = state == fw::PortState::kActive && state_ != state;
  lid_ = lid;
  manager_lid_ = manager_lid;
  state_ = state;
  ++generation_;
  if (renumbered) Announce(fw::PortChange::kLid);
  if (activated) Announce(fw::PortChange::kActive);
  SpreadNews();
}

void Port::Reset() {
  SwitchOn(false);
  ethernet_mtu = model_.port_mtu + wick::internal::kFrameOverhead;
  capability_mask = 0;
  description = {};
  const std::string text = model_.name + " (Wick emulator)";
  text.copy(reinterpret_cast<char*>(description.w), sizeof(description));
}

}  // namespace wick::emu::internal
