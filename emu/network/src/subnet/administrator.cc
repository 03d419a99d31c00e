#include "wick/internal/network/administrator.h"

#include "wick/emu/route.h"
#include "wick/internal/network/management.h"
#include "wick/internal/network/manager.h"
#include "wick/internal/network/paths.h"
#include "wick/node_address.h"

namespace wick::emu::internal {
namespace {

namespace component = mad::component;

constexpr u8 kLinkScope = 2, kPacketLifetime = 15;
constexpr size_t kMaxTransfers = 256, kMaxRecords = 1 << 16;
// RFC 4391's, of the default partition.
constexpr Gid kBroadcastGroup = {0xff, 0x12, 0x40, 0x1b, 0xff, 0xff, 0,    0,
                                 0,    0,    0,    0,    0xff, 0xff, 0xff, 0xff};
constexpr u32 kBroadcastQkey = 0xb1b;

// The code of the highest rate that a link reaches, up to the highest that Linux gives a QP.
u8 RateCode(double gbps) {
  constexpr std::pair<double, u8> kCodes[] = {
      {800, 23}, {600, 22}, {400, 21}, {300, 18}, {200, 17}, {168, 14}, {120, 10}, {112, 13},
      {100, 16}, {80, 9},   {60, 8},   {56, 12},  {50, 20},  {40, 7},   {30, 4},   {28, 19},
      {25, 15},  {20, 6},   {14, 11},  {10, 3},   {5, 5},    {0, 2}};
  return std::ranges::find_if(kCodes, [&](auto code) { return code.first <= gbps; })->second;
}

// The virtual function that has this GID, or zero. An adapter's own GUID may look like one's.
u32 VirtualFunctionOf(const Subnet& subnet, const std::optional<Gid>& gid) {
  const u32 function = wick::internal::VirtualPortIdOfGid(gid.value_or(Gid{}));
  const auto has_it = [&](const SubnetPort& port) {
    return subnet.nodes[port.node].number != 0 && port.gid() == gid;
  };
  return function != 0 && std::ranges::none_of(subnet.ports, has_it) ? function : 0;
}

template <class T>
std::vector<u8> RecordBytes(const T& record) {
  return {fw::AsBytes(record).begin(), fw::AsBytes(record).end()};
}

template <class T>
std::optional<T> IfGiven(const mad::Mad& request, u64 component, T value) {
  return request.components() & component ? std::optional(value) : std::nullopt;
}

}  // namespace

Administrator::Administrator(Subnet& subnet) : subnet_(subnet) {
  AddGroup(mad::MemberRecord()
               .set_mgid(kBroadcastGroup)
               .set_qkey(kBroadcastQkey)
               .set_mtu(mad::kMtu2048));
}

std::vector<mad::Mad> Administrator::Answer(u16 slid, const mad::Mad& request) {
  if (request.is_rmpp() && request.rmpp_type() != mad::kData) return Continue(slid, request);
  if (mad::IsResponse(request)) return {};
  const u32 asker = subnet_.subnet_count() > 1 ? subnet_.PortOfLid(slid) : kNoPort;
  asked_in_ = asker != kNoPort ? subnet_.ports[asker].subnet : 0;
  Records found;
  u16 status = Find(slid, request, found);
  if (found.size() > kMaxRecords) status = mad::kNoResources;
  const bool is_table = request.method() == mad::kGetTable;
  if (status == mad::kFine && !is_table && found.size() != 1) {
    status = found.empty() ? mad::kNoRecords : mad::kTooManyRecords;
  }
  if (status != mad::kFine) found.clear();
  mad::Mad answer = request;
  answer
      .set_method((request.method() == mad::kSet ? u8{mad::kGet} : request.method()) |
                  mad::kResponse)
      .set_status(status)
      .set_record_words(found.empty() ? 0 : found[0].size() / 8);
  std::vector<u8> whole = RecordBytes(answer);
  whole.resize(mad::kRecordsStart);
  for (const auto& record : found) whole.insert(whole.end(), record.begin(), record.end());
  if (!is_table) {
    whole.resize(mad::kBytes);
    return {fw::Load<mad::Mad>(whole.data())};
  }
  // A client may never finish its transfer, so the table is bounded.
  if (transfers_.size() == kMaxTransfers) transfers_.erase(transfers_.begin());
  Transfer& transfer = transfers_[{slid, request.transaction()}] = {std::move(whole)};
  return {mad::SegmentOf(transfer.whole, 1)};
}

std::vector<mad::Mad> Administrator::Continue(u16 slid, const mad::Mad& ack) {
  const auto found = transfers_.find({slid, ack.transaction()});
  if (found == transfers_.end()) return {};
  Transfer& transfer = found->second;
  const u32 count = mad::SegmentsOf(transfer.whole);
  std::vector<mad::Mad> segments;
  while (ack.rmpp_type() == mad::kAck && transfer.sent < std::min(count, ack.length_or_window())) {
    segments.push_back(mad::SegmentOf(transfer.whole, ++transfer.sent));
  }
  if (ack.rmpp_type() != mad::kAck || ack.segment() >= count) transfers_.erase(found);
  return segments;
}

u16 Administrator::Find(u16 slid, const mad::Mad& request, Records& found) {
  const bool is_group = request.attribute() == mad::kMemberRecord;
  if (is_group && request.method() == mad::kSet) return Join(request, found);
  if (is_group && request.method() == mad::kDelete) return Leave(request, found);
  if (request.method() != mad::kGet && request.method() != mad::kGetTable)
    return mad::kBadAttribute;
  switch (request.attribute()) {
    case mad::kClassPortInfo:
      // ClassPortInfo: the versions, the capabilities of multicast and of finding ports by some
      // bits of their mask, and the response time.
      found.push_back(RecordBytes(std::array<u8, 72>{1, 2, 0x22, 0, 0, 0, 0, 16}));
      break;
    case mad::kNodeRecord: FindNodes(request, found); break;
    case mad::kPortRecord: FindPorts(request, found); break;
    case mad::kPathRecord: FindPaths(slid, request, found); break;
    case mad::kMemberRecord: FindGroups(request, found); break;
    default: return mad::kBadAttribute;
  }
  return mad::kFine;
}

std::vector<u32> Administrator::EndPorts(std::optional<u16> lid, std::optional<Gid> gid) const {
  // A virtual function's GID stands for the port that it is behind.
  const u32 host = wick::internal::PhysicalPortId(VirtualFunctionOf(subnet_, gid));
  std::vector<u32> found;
  for (u32 index = 0; index < subnet_.ports.size(); ++index) {
    const SubnetPort& port = subnet_.ports[index];
    if (port.HasLid(lid.value_or(port.info.lid())) && subnet_.IsUp(index) &&
        (!gid || *gid == port.gid() || (host != 0 && subnet_.PortIdOf(index) == host))) {
      found.push_back(index);
    }
  }
  return found;
}

std::vector<u32> Administrator::LocalPorts(std::optional<u16> lid, std::optional<Gid> gid) const {
  std::vector<u32> found = EndPorts(lid, gid);
  std::erase_if(found, [this](u32 port) { return subnet_.ports[port].subnet != asked_in_; });
  return found;
}

void Administrator::FindNodes(const mad::Mad& request, Records& found) const {
  const auto wanted = mad::Recast<mad::NodeRecord>(request.record());
  const auto differs = [&](u64 component, u64 a, u64 b) {
    return (request.components() & component) != 0 && a != b;
  };
  for (const u32 port : LocalPorts(IfGiven(request, component::kNodeLid, wanted.lid()), {})) {
    const mad::NodeInfo info = DescribeNode(subnet_, port);
    if (differs(component::kNodeType, info.node_type(), wanted.info().node_type()) ||
        differs(component::kNodeGuid, info.node_guid(), wanted.info().node_guid()) ||
        differs(component::kPortGuid, info.port_guid(), wanted.info().port_guid())) {
      continue;
    }
    found.push_back(RecordBytes(mad::NodeRecord()
                                    .set_lid(subnet_.ports[port].info.lid())
                                    .set_info(info)
                                    .set_description(subnet_.NodeAt(port).description)));
  }
}

void Administrator::FindPorts(const mad::Mad& request, Records& found) const {
  const auto wanted = mad::Recast<mad::PortRecord>(request.record());
  const auto number = IfGiven(request, component::kPortNumber, wanted.port());
  const auto mask = IfGiven(request, component::kCapabilityMask, wanted.info().capability_mask());
  // With the modifier's top bit, a port may have other capabilities besides.
  const u32 compared = request.modifier() >> 31 != 0 ? mask.value_or(0) : UINT32_MAX;
  for (const u32 end : LocalPorts(IfGiven(request, component::kEndPortLid, wanted.lid()), {})) {
    // All of a switch's ports go by the LID of its port 0.
    const u32 count = subnet_.IsSwitch(end) ? subnet_.NodeAt(end).port_count + 1 : 1;
    for (const SubnetPort& port : subnet_.ports.subspan(end, count)) {
      if (number.value_or(port.number) != port.number) continue;
      if (mask && (port.info.capability_mask() & compared) != *mask) continue;
      if (found.size() > kMaxRecords) return;
      // Whoever learnt the M_Key could manage the port.
      const auto info = mad::PortInfo(port.info).set_key(0).set_local_port(port.number);
      found.push_back(RecordBytes(mad::PortRecord()
                                      .set_lid(subnet_.ports[end].info.lid())
                                      .set_port(port.number)
                                      .set_info(info)));
    }
  }
}

void Administrator::FindPaths(u16 slid, const mad::Mad& request, Records& found) const {
  const auto wanted = mad::Recast<mad::PathRecord>(request.record());
  if ((IfGiven(request, component::kPathPkey, wanted.pkey()).value_or(0xffff) | 0x8000) != 0xffff)
    return;
  const auto sgid = IfGiven(request, component::kSgid, wanted.sgid());
  auto source = IfGiven(request, component::kSlid, wanted.slid());
  if (!source && !sgid && request.method() == mad::kGet) source = slid;
  const auto dgid = IfGiven(request, component::kDgid, wanted.dgid());
  const auto dlid = IfGiven(request, component::kDlid, wanted.dlid());
  // Only its GID names a port of another subnet.
  const std::vector<u32> targets = dgid && !dlid ? EndPorts({}, dgid) : LocalPorts(dlid, dgid);
  // Only a GRH reaches a virtual function, and a hop limit above 1 is how a path asks for one.
  constexpr u8 kHopsWithGrh = 2;
  const bool needs_grh = (VirtualFunctionOf(subnet_, sgid) | VirtualFunctionOf(subnet_, dgid)) != 0;
  constexpr u8 kHopsWithRouters = 0xff;
  const u32 asked = IfGiven(request, component::kPaths, wanted.paths()).value_or(0);
  const u32 most = request.method() == mad::kGet || dlid ? 1 : asked != 0 ? asked : UINT32_MAX;
  for (const u32 from : LocalPorts(source, sgid)) {
    for (size_t i = 0; i < targets.size() && found.size() <= kMaxRecords; ++i) {
      const SubnetPort &near = subnet_.ports[from], &far = subnet_.ports[targets[i]];
      // There is a path for each of the target's LIDs. It comes back to the source's LID of the
      // same offset.
      for (u32 n = 0; n < std::min(most, 1U << far.info.lmc()); ++n) {
        const u8 offset = dlid ? *dlid - far.info.lid() : n;
        Subnet::Exits exits;
        const auto path = TracePath(subnet_, from, targets[i], 0, offset, exits);
        if (!path) continue;
        double gbps = LinkRate::Of(near.info).signal_gbps();
        u8 mtu = mad::kMtu4096;
        for (const u32 exit : exits) {
          gbps = std::min(gbps, LinkRate::Of(subnet_.ports[exit].info).signal_gbps());
          mtu = std::min(mtu, subnet_.ports[exit].info.neighbor_mtu());
        }
        found.push_back(RecordBytes(
            mad::PathRecord()
                .set_service_id(wanted.service_id())
                .set_dgid(dgid.value_or(far.gid()))
                .set_sgid(sgid.value_or(near.gid()))
                .set_hop_limit(path->needs_grh ? kHopsWithRouters
                               : needs_grh     ? kHopsWithGrh
                                               : 0)
                .set_dlid(path->dlid)
                .set_slid(source.value_or(near.info.lid() + offset % (1 << near.info.lmc())))
                .set_reversible(true)
                .set_pkey(0xffff)
                .set_mtu(mad::kExactly | mtu)
                .set_rate(mad::kExactly | RateCode(gbps))
                .set_lifetime(mad::kExactly | kPacketLifetime)));
      }
    }
  }
}

void Administrator::FindGroups(const mad::Mad& request, Records& found) const {
  const Gid wanted = mad::Recast<mad::MemberRecord>(request.record()).mgid();
  for (const auto& [mgid, group] : groups_) {
    if (IfGiven(request, component::kMgid, wanted).value_or(mgid) == mgid) {
      found.push_back(RecordBytes(group.record));
    }
  }
}

Administrator::Group* Administrator::AddGroup(mad::MemberRecord record) {
  std::set<u16> taken;
  for (const auto& [mgid, group] : groups_) taken.insert(group.record.mlid());
  if (taken.size() == kMulticastGroups) return nullptr;
  u16 mlid = kFirstMulticastLid;
  while (taken.contains(mlid)) ++mlid;
  if (record.mgid() == Gid{}) {
    Gid assigned = {0xff, 0x12, 0xa0, 0x1b, 0xfe, 0x80};
    fw::Store(&assigned[14], fw::Be16(mlid));
    // A port may have made a group of that name itself.
    for (u16 serial = 1; groups_.contains(assigned); ++serial) {
      fw::Store(&assigned[12], fw::Be16(serial));
    }
    record.set_mgid(assigned);
  }
  const u8 mtu = record.mtu() & mad::kSelectedValue;
  record.set_mlid(mlid)
      .set_port_gid({})
      .set_join_state(0)
      .set_pkey(0xffff)
      .set_scope(kLinkScope)
      .set_mtu(mad::kExactly | (mtu != 0 ? mtu : mad::kMtu4096))
      .set_rate(mad::kExactly | RateCode(10))
      .set_lifetime(mad::kExactly | kPacketLifetime);
  return &(groups_[record.mgid()] = {record});
}

u16 Administrator::Join(const mad::Mad& request, Records& found) {
  const auto wanted = mad::Recast<mad::MemberRecord>(request.record());
  const std::vector<u32> ports = EndPorts({}, wanted.port_gid());
  const bool exists = groups_.contains(wanted.mgid());
  const bool may_create = (request.components() & component::kQkey) != 0 &&
                          (wanted.mgid()[0] == 0xff || wanted.mgid() == Gid{});
  if (ports.empty() || wanted.join_state() == 0 || !(exists || may_create)) return mad::kBadRequest;
  Group* group = exists ? &groups_[wanted.mgid()] : AddGroup(wanted);
  if (group == nullptr) return mad::kNoResources;
  const u8 state = group->members[ports[0]] |= wanted.join_state();
  SetMembership(subnet_, ports[0], group->record.mlid() - kFirstMulticastLid, true);
  found.push_back(RecordBytes(
      mad::MemberRecord(group->record).set_port_gid(wanted.port_gid()).set_join_state(state)));
  return mad::kFine;
}

u16 Administrator::Leave(const mad::Mad& request, Records& found) {
  const auto wanted = mad::Recast<mad::MemberRecord>(request.record());
  const std::vector<u32> ports = EndPorts({}, wanted.port_gid());
  const auto group = groups_.find(wanted.mgid());
  if (ports.empty() || group == groups_.end() || !group->second.members.contains(ports[0])) {
    return mad::kBadRequest;
  }
  auto& [record, members] = group->second;
  found.push_back(RecordBytes(mad::MemberRecord(record).set_port_gid(wanted.port_gid())));
  if ((members[ports[0]] &= ~wanted.join_state()) != 0) return mad::kFine;
  members.erase(ports[0]);
  SetMembership(subnet_, ports[0], record.mlid() - kFirstMulticastLid, false);
  if (members.empty() && group->first != kBroadcastGroup) groups_.erase(group);
  return mad::kFine;
}

}  // namespace wick::emu::internal
