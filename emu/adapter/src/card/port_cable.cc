// How a port follows the condition of its cable.
#include <utility>

#include "card/port.h"
#include "wick/emu/route.h"
#include "wick/node_address.h"

namespace wick::emu::internal {

LinkRate Port::rate() const {
  if (is_attached() && !is_ethernet()) return LinkRate::Of(attachment_->Read().info);
  const LinkType link = is_ethernet() ? LinkType::kRoce : LinkType::kInfiniBand;
  return cable_->Narrowed(PortRate(model_, link), link);
}

void Port::AttachCable(PhysicalLayer& cable) {
  cable_ = &cable;
  FollowCable();
}

void Port::ChangeCable(const CableChange& change) {
  cable_->Apply(change);
  FollowCable();
}

void Port::Sync(bool even_if_unchanged) {
  if (cable_->generation() != cable_generation_) FollowCable();
  FollowSubnet(even_if_unchanged);
}

// Retrains the link if the cable allows another width. An attached port skips that: its subnet
// trains the link, and FollowSubnet brings the result.
void Port::FollowCable() {
  cable_generation_ = cable_->generation();
  const u8 width = cable_->can_train() ? rate().width : 0;
  if (!is_attached() && width != trained_width_) {
    if (std::exchange(trained_width_, width) != 0) PullCable(true);
    if (width != 0) PullCable(false);
  }
  SpreadNews();
}

bool Port::Passes(const Packet& packet) {
  if (!cable_->is_noisy()) return true;
  // What the functions of one port send each other never meets the cable.
  const auto physical = [](const Mac& mac) {
    return wick::internal::PhysicalPortId(wick::internal::PortIdOfMac(mac));
  };
  const bool is_from_here = is_ethernet() ? physical(SourceMac(packet)) == physical(mac_)
                                          : ParseRoute(packet).slid == lid_;
  return is_from_here || cable_->Passes(packet.size, rate());
}

}  // namespace wick::emu::internal
