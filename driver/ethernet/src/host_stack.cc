#include "host_stack.h"

#include <linux/if_ether.h>
#include <netinet/in.h>

#include "absl/strings/str_format.h"

namespace wick::internal {

std::array<FlowRule, 2> ArpAndIgmp() {
  const auto by_type = fw::HeaderMatch().set_ethertype(0xffff);
  return {{{fw::HeaderMatch().set_ethertype(ETH_P_ARP), by_type},
           {fw::HeaderMatch().set_ethertype(ETH_P_IP).set_ip_protocol(IPPROTO_IGMP),
            fw::HeaderMatch(by_type).set_ip_protocol(0xff)}}};
}

absl::StatusOr<bool> HostStack::ServeOnce(bool arms) {
  constexpr absl::Duration kBetweenLooks = absl::Milliseconds(100);
  const Lock lock(device->mutex);
  // A program that only polls would otherwise never hear that its link has come back.
  if (const absl::Time now = device->channel->Now(); now >= look_for_events_at_) {
    look_for_events_at_ = now + kBetweenLooks;
    device->Progress().IgnoreError();  // The device's own Progress tells of a failure.
  }
  WICK_ASSIGN_OR_RETURN(const bool was_busy, Work(arms || stays_armed_));
  if (std::exchange(link_returns, device->link_returns) != device->link_returns) {
    WICK_RETURN_IF_ERROR(ReportGroupsAgain());
  }
  return was_busy;
}

absl::Status HostStack::StayArmed() {
  stays_armed_ = true;
  return ServeAndArm();
}

absl::Status HostStack::Serve(absl::Duration wait) {
  constexpr absl::Duration kLongestSleep = absl::Milliseconds(250);
  ControlChannel& channel = *device->channel;
  const bool sleeps = wait > absl::ZeroDuration();
  WICK_ASSIGN_OR_RETURN(const bool was_busy, ServeOnce(sleeps));
  // An emulated adapter works only while it is waited for or polled.
  if (was_busy || (!sleeps && channel.observer() == nullptr)) return absl::OkStatus();
  device->Sleep(channel.Now() + std::min(wait, kLongestSleep), wake_fd());
  return ServeOnce(/*arms=*/false).status();
}

bool HostStack::TryToServe() {
  const std::unique_lock lock(device->mutex, std::try_to_lock);
  return lock && ServeOnce(/*arms=*/false).value_or(false);
}

absl::StatusOr<Mac> HostStack::Resolve(const VlanAddress& neighbour, absl::Duration timeout) {
  constexpr absl::Duration kBetweenQuestions = absl::Milliseconds(250);
  const absl::Time start = device->channel->Now();
  for (absl::Time now = start, ask_at = start;; now = device->channel->Now()) {
    {
      const Lock lock(device->mutex);
      if (now >= ask_at) {
        WICK_RETURN_IF_ERROR(AskFor(neighbour));
        ask_at = now + kBetweenQuestions;
      }
      if (const std::optional<Mac> found = FindNeighbour(neighbour)) return *found;
    }
    if (now - start >= timeout) break;
    WICK_RETURN_IF_ERROR(Serve(absl::Milliseconds(5)));
  }
  return absl::DeadlineExceededError(absl::StrFormat(
      "%s did not answer ARP%s within %s; for a host in another subnet, ask for the router",
      FormatGid(Ipv4Gid(neighbour.address)),
      neighbour.vlan != 0 ? absl::StrFormat(" on VLAN %d", neighbour.vlan) : "",
      absl::FormatDuration(timeout)));
}

}  // namespace wick::internal
