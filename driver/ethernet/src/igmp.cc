#include "igmp.h"

#include <netinet/ip.h>

namespace wick::internal {
namespace {

// RFC 2236 and RFC 3376.
constexpr uint8_t kQuery = 0x11, kReportV2 = 0x16, kLeaveV2 = 0x17, kReportV3 = 0x22;
constexpr uint32_t kAllRouters = 0xe0000002, kAllV3Routers = 0xe0000016;
constexpr size_t kV2Bytes = 8, kV3ReportBytes = 16;
constexpr size_t kSourcesPerReport = 360;  // They fit a standard frame.
constexpr uint8_t kRouterAlert[] = {0x94, 4, 0, 0};
constexpr absl::Duration kRepeatAfter = absl::Seconds(1), kOldQuerierStays = absl::Seconds(260);

}  // namespace

std::vector<uint32_t> IgmpHost::Group::sources() const {
  std::vector<uint32_t> named;
  if (wants_all()) return named;
  for (const auto& [source, count] : users) named.push_back(source);
  return named;
}

void IgmpHost::Send(uint32_t to, std::vector<uint8_t> message) {
  Put16(&message[2], ~InternetSum(message));
  std::vector<uint8_t> frame = Ipv4Frame(self_, {Ipv4Gid(to), 0, GroupMac(to)}, IpProtocol::kIgmp,
                                         /*time_to_live=*/1, kRouterAlert, message.size(), vlan_);
  std::ranges::copy_backward(message, frame.end());
  send_(frame);
}

void IgmpHost::Report(Record record, uint32_t group, std::span<const uint32_t> sources,
                      absl::Time now) {
  if (now < old_querier_until_) {
    // Version 2 knows no sources, so the steering rules alone keep the others out.
    const bool leaves = !groups_.contains(group);
    std::vector<uint8_t> message(kV2Bytes);
    message[0] = leaves ? kLeaveV2 : kReportV2;
    Put32(&message[4], group);
    return Send(leaves ? kAllRouters : group, std::move(message));
  }
  do {
    const size_t count = std::min(sources.size(), kSourcesPerReport);
    std::vector<uint8_t> message(kV3ReportBytes + count * sizeof(uint32_t));
    message[0] = kReportV3;
    Put16(&message[6], 1);  // The number of records.
    message[8] = static_cast<uint8_t>(record);
    Put16(&message[10], count);
    Put32(&message[12], group);
    for (size_t i = 0; i < count; ++i)
      Put32(&message[kV3ReportBytes + i * sizeof(uint32_t)], sources[i]);
    Send(kAllV3Routers, std::move(message));
    sources = sources.subspan(count);
  } while (!sources.empty());
}

void IgmpHost::ReportJoin(uint32_t address, const Group& group, absl::Time now) {
  Report(group.wants_all() ? Record::kToExclude : Record::kAllows, address, group.sources(), now);
}

void IgmpHost::Join(uint32_t address, uint32_t source, absl::Time now) {
  Group& group = groups_[address];
  const bool had_all = group.wants_all();
  if (group.users[source]++ != 0 || had_all) return;
  group.repeat_at = now + kRepeatAfter;
  ReportJoin(address, group, now);
}

void IgmpHost::Leave(uint32_t address, uint32_t source, absl::Time now) {
  Group& group = groups_[address];
  if (--group.users[source] != 0) return;
  group.users.erase(source);
  if (group.wants_all()) return;
  const std::vector<uint32_t> remaining = group.sources();
  if (remaining.empty()) groups_.erase(address);
  source == 0 ? Report(Record::kToInclude, address, remaining, now)
              : Report(Record::kBlocks, address, std::array{source}, now);
}

void IgmpHost::OnPacket(Bytes packet, absl::Time now) {
  if (packet.size() < sizeof(iphdr)) return;
  const auto ip = fw::Load<iphdr>(packet.data());
  const size_t start = size_t{ip.ihl} * 4, end = fw::Be16(ip.tot_len);
  if (ip.protocol != IPPROTO_IGMP || end > packet.size() || start + kV2Bytes > end) return;
  const Bytes message = packet.subspan(start, end - start);
  if (message[0] != kQuery || InternetSum(message) != 0xffff) return;
  if (message.size() == kV2Bytes) old_querier_until_ = now + kOldQuerierStays;
  // A query that names sources gets the group's whole state too, which answers it.
  const uint32_t asked = Get32(&message[4]);
  for (const auto& [address, group] : groups_) {
    if (asked != 0 && asked != address) continue;
    Report(group.wants_all() ? Record::kExcludes : Record::kIncludes, address, group.sources(),
           now);
  }
}

void IgmpHost::ReportAgain(absl::Time now) {
  for (auto& [address, group] : groups_) {
    group.repeat_at = now + kRepeatAfter;
    ReportJoin(address, group, now);
  }
}

void IgmpHost::Tick(absl::Time now) {
  for (auto& [address, group] : groups_) {
    if (now < group.repeat_at) continue;
    group.repeat_at = absl::InfiniteFuture();
    ReportJoin(address, group, now);
  }
}

std::vector<uint32_t> IgmpHost::groups() const {
  std::vector<uint32_t> all;
  all.reserve(groups_.size());
  for (const auto& [address, group] : groups_) all.push_back(address);
  return all;
}

}  // namespace wick::internal
