#include "igmp.h"

#include <linux/if_ether.h>
#include <netinet/ip.h>

namespace wick::internal {
namespace {

// RFC 2236 and RFC 3376.
constexpr uint8_t kQuery = 0x11, kReportV2 = 0x16, kLeaveV2 = 0x17, kReportV3 = 0x22;
constexpr uint32_t kAllRouters = 0xe0000002, kAllV3Routers = 0xe0000016;
constexpr size_t kV2Bytes = 8, kV3ReportBytes = 16;
constexpr uint8_t kRouterAlert[] = {0x94, 4, 0, 0};
constexpr absl::Duration kRepeatAfter = absl::Seconds(1), kOldQuerierStays = absl::Seconds(260);

}  // namespace

void IgmpHost::Report(Record record, uint32_t group, absl::Time now) {
  const bool is_v2 = now < old_querier_until_, leaves = record == Record::kLeaves;
  const uint32_t to = !is_v2 ? kAllV3Routers : leaves ? kAllRouters : group;
  const size_t size = is_v2 ? kV2Bytes : kV3ReportBytes;
  std::vector<uint8_t> frame = Ipv4Frame(self_, {Ipv4Gid(to), 0, GroupMac(to)}, IpProtocol::kIgmp,
                                         /*time_to_live=*/1, kRouterAlert, size);
  const MutableBytes message = MutableBytes(frame).last(size);
  message[0] = !is_v2 ? kReportV3 : leaves ? kLeaveV2 : kReportV2;
  if (!is_v2) {
    Put16(&message[6], 1);  // The number of records.
    message[8] = static_cast<uint8_t>(record);
  }
  Put32(&message[size - 4], group);
  Put16(&message[2], ~InternetSum(message));
  send_(frame);
}

void IgmpHost::Join(uint32_t group, absl::Time now) {
  Membership& membership = memberships_[group];
  if (membership.users++ != 0) return;
  membership.repeat_at = now + kRepeatAfter;
  Report(Record::kJoins, group, now);
}

void IgmpHost::Leave(uint32_t group, absl::Time now) {
  if (--memberships_[group].users != 0) return;
  memberships_.erase(group);
  Report(Record::kLeaves, group, now);
}

void IgmpHost::OnFrame(Bytes frame, absl::Time now) {
  if (frame.size() < ETH_HLEN + sizeof(iphdr) || Get16(&frame[ETH_HLEN - 2]) != ETH_P_IP) return;
  const auto ip = fw::Load<iphdr>(&frame[ETH_HLEN]);
  const size_t start = ETH_HLEN + size_t{ip.ihl} * 4, end = ETH_HLEN + fw::Be16(ip.tot_len);
  if (ip.protocol != IPPROTO_IGMP || end > frame.size() || start + kV2Bytes > end) return;
  const Bytes message = frame.subspan(start, end - start);
  if (message[0] != kQuery || InternetSum(message) != 0xffff) return;
  if (message.size() == kV2Bytes) old_querier_until_ = now + kOldQuerierStays;
  const uint32_t asked = Get32(&message[4]);
  for (const auto& [group, membership] : memberships_) {
    if (asked == 0 || asked == group) Report(Record::kIsMember, group, now);
  }
}

void IgmpHost::Tick(absl::Time now) {
  for (auto& [group, membership] : memberships_) {
    if (now < membership.repeat_at) continue;
    membership.repeat_at = absl::InfiniteFuture();
    Report(Record::kJoins, group, now);
  }
}

std::vector<uint32_t> IgmpHost::groups() const {
  std::vector<uint32_t> all;
  all.reserve(memberships_.size());
  for (const auto& [group, membership] : memberships_) all.push_back(group);
  return all;
}

}  // namespace wick::internal
