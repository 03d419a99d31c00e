// How a port follows its place in a subnet, which others may change at any time.
#include <utility>

#include "card/port.h"
#include "wick/internal/net/link_rate.h"
#include "wick/link_modes.h"

namespace wick::emu::internal {

void Port::Attach(Attachment& attachment) {
  attachment_ = &attachment;
  attachment.Fit(model_);
  AttachCable(attachment.cable());
  const Attachment::View view = attachment.Read();
  reregistrations_ = view.reregistrations;
  told_ = {capability_mask, counters.pkey_violations, counters.qkey_violations};
  Sync(/*even_if_unchanged=*/true);
}

mad::PortInfo Port::DescribeLink() const {
  // The capability bits of a port with no subnet: lane maps, a system GUID, extended speeds and a
  // second mask.
  constexpr u32 kLoneCapabilities = 1 << 6 | 1 << 11 | 1 << 14 | 1 << 15;
  if (attachment_ != nullptr) {
    mad::PortInfo info = attachment_->Read().info;
    return info.set_capability_mask(info.capability_mask() & ~mad::kSoftwareCapabilities);
  }
  const LinkRate full = model_.link_rate;
  mad::PortInfo info;
  OfferRate(full, info);
  return info.set_width_active(wick::internal::WidthCode(rate()))
      .set_capability_mask(kLoneCapabilities)
      .set_capability_mask2(RateCapabilities(full));
}

u64 Port::node_guid() const {
  return attachment_ != nullptr ? attachment_->Read().node_guid : guid_;
}

const CongestionTables& Port::congestion_tables() const {
  static constexpr CongestionTables kOff{};
  return attachment_ != nullptr ? attachment_->congestion_tables() : kOff;
}

std::optional<mad::Mad> Port::AskAgent(const mad::Mad& request, bool checks_key) {
  Sync();
  const auto answer = attachment_->Ask(request, checks_key);
  Sync();
  return answer;
}

void Port::TellSubnet() {
  const Told before =
      std::exchange(told_, {capability_mask, counters.pkey_violations, counters.qkey_violations});
  if (before == told_) return;
  attachment_->CountViolations(told_.pkey_violations - before.pkey_violations,
                               told_.qkey_violations - before.qkey_violations);
  if (const u32 changed = before.capability_mask ^ capability_mask) {
    attachment_->ChangeCapabilities(changed, capability_mask);
  }
}

void Port::FollowSubnet(bool even_if_unchanged) {
  if (attachment_ == nullptr) return;
  TellSubnet();
  const u32 generation = attachment_->generation();
  if (std::exchange(subnet_generation_, generation) == generation && !even_if_unchanged) return;
  const Attachment::View port = attachment_->Read();
  const mad::PortInfo& info = port.info;
  const bool has_new_pkeys = !std::ranges::equal(port.pkeys, pkeys_);
  const bool has_new_lid = info.lid() != lid_ || info.lmc() != lmc_;
  const bool has_new_gid = info.gid_prefix() != gid_prefix_ || port.port_guid != guid_;
  const bool must_reregister =
      std::exchange(reregistrations_, port.reregistrations) != port.reregistrations;
  std::ranges::copy(port.pkeys, pkeys_.begin());
  gid_prefix_ = info.gid_prefix();
  guid_ = port.port_guid;
  lid_ = info.lid();
  lmc_ = info.lmc();
  manager_lid_ = info.manager_lid();
  physical_state_ = info.physical_state();
  if (has_new_lid || has_new_gid || info.state() != state_) ++generation_;
  if (!is_on_) return;

  using enum fw::PortChange;
  const fw::PortState before = std::exchange(state_, info.state());
  // A port always passes through Init, even if its manager was quicker than this look.
  if (before == fw::PortState::kDown && state_ > fw::PortState::kInit) Announce(kInitialized);
  if (before != state_ && state_ != fw::PortState::kArmed) {
    Announce(state_ == fw::PortState::kActive ? kActive
             : state_ == fw::PortState::kDown ? kDown
                                              : kInitialized);
  }
  SpreadNews();
  if (before != fw::PortState::kActive) return;
  if (has_new_lid) Announce(kLid);
  if (has_new_pkeys) Announce(kPkey);
  if (has_new_gid) Announce(kGuid);
  if (must_reregister) Announce(kReregister);
}

}  // namespace wick::emu::internal
