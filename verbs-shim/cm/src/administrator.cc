// What an id asks of the subnet administrator: its path, and its multicast groups.
#include "wick/internal/cm/cm_file.h"
#include "wick/internal/cm/manager.h"

namespace wick::shim::cm {
namespace {

constexpr uint32_t kAdministratorRetries = 7;
constexpr std::array<uint8_t, 8> kAdministratorGuid = {2, 0, 0, 0, 0, 0, 0, 2};
constexpr absl::Duration kAdministratorPatience = absl::Milliseconds(500);

template <class Record>
mad::Mad Query(mad::Method method, mad::Attribute attribute, uint64_t components,
               const Record& record) {
  return mad::Mad()
      .set_base_version(1)
      .set_management_class(mad::kAdministration)
      .set_class_version(2)
      .set_method(method)
      .set_attribute(attribute)
      .set_components(components)
      .set_record(mad::Recast<fw::ByteArray<200>>(record));
}

}  // namespace

// The id may be gone when the answer comes.
void Id::AskAdministrator(const mad::Mad& query,
                          std::function<void(Id&, const mad::Mad&, int error)> done) {
  Path path = PathFrom(*hca_, AF_INET);
  const auto port = hca_->port.Query();
  path.dlid = port.manager_lid;
  // A virtual function sends nothing without a GRH, so it names the administrator's own GUID.
  path.is_global = port.grh_required;
  path.dgid = path.sgid;
  std::ranges::copy(kAdministratorGuid, path.dgid.end() - kAdministratorGuid.size());
  MadAgents& agents = ManagementPort::Of(*hca_).agents;
  const auto number = std::make_shared<uint32_t>();
  *number = agents.Register(
      {.receive = [&agents, &manager = manager_, asker = handle, number, done = std::move(done)](
                      const MadAgents::Message& answer, int error) {
        agents.Unregister(*number);
        const mad::Mad head = answer.head();
        if (Id* id = manager.Find(asker))
          done(*id, head, error != 0 ? error : head.status() != 0 ? EINVAL : 0);
      }});
  agents.Send(*number,
              {.path = path, .bytes = {fw::AsBytes(query).begin(), fw::AsBytes(query).end()}},
              kAdministratorPatience, kAdministratorRetries);
}

void Id::AskForPath() {
  using namespace mad::component;
  const auto wanted = mad::PathRecord()
                          .set_dgid(path_.dgid)
                          .set_sgid(path_.sgid)
                          .set_pkey(kDefaultPkey)
                          .set_reversible(true)
                          .set_paths(1);
  AskAdministrator(
      Query(mad::kGet, mad::kPathRecord, kDgid | kSgid | kPathPkey | kReversible | kPaths, wanted),
      [](Id& id, const mad::Mad& answer, int error) {
        id.has_route_ = error == 0;
        id.state_ = error == 0 ? State::kRouteResolved : State::kAddressResolved;
        if (error != 0) return id.Notify(RDMA_CM_EVENT_ROUTE_ERROR, -error);
        const auto record = mad::Recast<mad::PathRecord>(answer.record());
        id.path_.dlid = record.dlid();
        id.path_.slid = record.slid();
        id.path_.service_level = record.sl();
        if (record.hop_limit() > 1) {
          id.path_.is_global = true;
          id.path_.hop_limit = record.hop_limit();
        }
        id.path_.mtu = record.mtu() & mad::kSelectedValue;
        id.path_.rate = record.rate() & mad::kSelectedValue;
        id.path_.packet_lifetime = record.lifetime() & mad::kSelectedValue;
        id.Notify(RDMA_CM_EVENT_ROUTE_RESOLVED);
      });
  state_ = State::kResolvingRoute;  // Last, so that a failure to ask changes nothing.
}

void Id::NotifyJoined(const Path& path, uint64_t group_uid, uint32_t group_handle, int error) {
  if (!file->HasGroup(group_handle)) return;
  abi::Parameters parameters{};
  parameters.ud.qp_num = fw::kMulticastQpn;
  parameters.ud.qkey = qkey_;
  parameters.ud.ah_attr = path.ToAddress();
  const auto type = error == 0 ? RDMA_CM_EVENT_MULTICAST_JOIN : RDMA_CM_EVENT_MULTICAST_ERROR;
  file->Post({{group_uid, group_handle, type, static_cast<uint32_t>(-error), parameters, 0, {}},
              handle,
              group_handle});
}

void Id::JoinGroup(const Address& group, uint64_t group_uid, uint32_t group_handle) {
  using namespace mad::component;
  Require(hca_ != nullptr && is_datagram() && group.family != AF_UNSPEC &&
              (state_ == State::kBound || state_ == State::kAddressResolved),
          "joining needs a group's address, and a datagram id that is bound to a device");
  Path path = GroupPath(*hca_, group, port_space_ == RDMA_PS_UDP);
  if (hca_->port.is_ethernet()) return NotifyJoined(path, group_uid, group_handle, 0);
  constexpr uint8_t kFullMember = 1;
  const auto wanted = mad::MemberRecord()
                          .set_mgid(path.dgid)
                          .set_port_gid(path.sgid)
                          .set_qkey(qkey_)
                          .set_pkey(kDefaultPkey)
                          .set_join_state(kFullMember);
  constexpr uint64_t kGiven =
      kMgid | kPortGid | kQkey | kGroupPkey | kJoinState | kGroupSl | kFlowLabel | kTrafficClass;
  AskAdministrator(Query(mad::kSet, mad::kMemberRecord, kGiven, wanted),
                   [=](Id& id, const mad::Mad& answer, int error) mutable {
                     const auto record = mad::Recast<mad::MemberRecord>(answer.record());
                     path.dgid = record.mgid();
                     path.dlid = record.mlid();
                     path.service_level = record.sl();
                     id.NotifyJoined(path, group_uid, group_handle, error);
                   });
}

}  // namespace wick::shim::cm
