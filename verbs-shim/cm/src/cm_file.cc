#include "wick/internal/cm/cm_file.h"

#include <sys/socket.h>

#include "absl/cleanup/cleanup.h"
#include "wick/internal/cm/manager.h"

namespace wick::shim::cm {

using namespace abi;

namespace {

// The library function that sends a command.
std::string NameOfCmCommand(uint32_t command) {
  // clang-format off
  constexpr const char* kByNumber[] = {
      "create_id", "destroy_id", "bind_addr", "resolve_addr", "resolve_route", "query_route",
      "connect", "listen", "accept", "reject", "disconnect", "init_qp_attr", "get_cm_event",
      "get_option", "set_option", "notify", "join_multicast", "leave_multicast", "migrate_id",
      "query", "bind_addr", "resolve_addr", "join_multicast", "resolve_addrinfo", "write_cm_event"};
  // clang-format on
  return command < std::size(kByNumber) ? std::string("rdma_") + kByNumber[command]
                                        : absl::StrFormat("rdma_cm command %d", command);
}

}  // namespace

class CmFile::Command {
 public:
  Command(const UserMemory& user, uint64_t bytes, size_t size)
      : user_(user), body_(bytes + sizeof(header)) {
    Require(size >= sizeof(header), "the write is shorter than a command's header");
    header = user.Read<rdma_ucm_cmd_hdr>(bytes);
    Require(header.in + sizeof(header) <= size, "the write is shorter than its header says");
  }

  // Older libraries leave the last fields out.
  template <class T>
  T Body(size_t least = sizeof(T)) const {
    T body{};
    Require(header.in >= least, "the command is too short");
    user_.Read(body_, fw::AsMutableBytes(body).first(std::min<size_t>(sizeof(T), header.in)));
    return body;
  }

  template <class T>
  void Reply(uint64_t address, const T& reply, size_t least = sizeof(T)) const {
    Require(header.out >= least, ENOSPC, "the reply has no room");
    user_.Write(address, fw::AsBytes(reply).first(std::min<size_t>(sizeof(T), header.out)));
  }

  rdma_ucm_cmd_hdr header{};

 private:
  const UserMemory& user_;
  uint64_t body_;
};

CmFile::CmFile(Kernel& kernel, UniqueFd& theirs)
    : SocketFile(kDeviceMode, theirs), kernel_(kernel), manager_(ManagerOf(kernel)) {}

CmFile::~CmFile() { manager_.DestroyAllOf(*this); }

// Each event puts a token in the socket, so that edge-triggered epoll sees each.
void CmFile::Post(const Event& event) {
  events_.push_back(event);
  if (TrySend(fw::AsBytes('!'))) ++tokens_;
}

void CmFile::MatchTokens(int fd) {
  for (char token = 0; tokens_ > events_.size(); --tokens_) recv(fd, &token, 1, MSG_DONTWAIT);
  if (tokens_ == 0 && !events_.empty() && TrySend(fw::AsBytes('!'))) ++tokens_;
}

void CmFile::Write(int fd, uint64_t bytes, size_t size) {
  const Command command(kernel_.user, bytes, size);
  AsCall([&] { return NameOfCmCommand(command.header.cmd); }, [&] { Run(command); });
  MatchTokens(fd);
}

Id& CmFile::Find(uint32_t handle) const {
  Id* id = manager_.Find(handle);
  Require(id != nullptr, ENOENT, "no id has handle %d", handle);
  Require(id->file == this, "the id belongs to another event channel");
  return *id;
}

void CmFile::Run(const Command& command) {
  switch (command.header.cmd) {
    case RDMA_USER_CM_CMD_CREATE_ID: return CreateId(command);
    case RDMA_USER_CM_CMD_DESTROY_ID: return DestroyId(command);
    case RDMA_USER_CM_CMD_GET_EVENT: return GetEvent(command);
    case RDMA_USER_CM_CMD_SET_OPTION: return SetOption(command);
    case RDMA_USER_CM_CMD_JOIN_IP_MCAST: return JoinGroup(command);
    case RDMA_USER_CM_CMD_LEAVE_MCAST: return LeaveGroup(command);
    case RDMA_USER_CM_CMD_MIGRATE_ID: return Migrate(command);
    case RDMA_USER_CM_CMD_BIND_IP: {
      const auto in = command.Body<rdma_ucm_bind_ip>();
      return Find(in.id).Bind(Address::From(in.addr));
    }
    case RDMA_USER_CM_CMD_RESOLVE_IP: {
      const auto in = command.Body<rdma_ucm_resolve_ip>();
      return Find(in.id).ResolveAddress(Address::From(in.src_addr), Address::From(in.dst_addr),
                                        absl::Milliseconds(in.timeout_ms));
    }
    case RDMA_USER_CM_CMD_RESOLVE_ROUTE:
      return Find(command.Body<rdma_ucm_resolve_route>().id).ResolveRoute();
    case RDMA_USER_CM_CMD_QUERY_ROUTE: {
      const auto in = command.Body<rdma_ucm_query>(offsetof(rdma_ucm_query, option));
      return command.Reply(in.response, Find(in.id).DescribeRoute(),
                           offsetof(rdma_ucm_query_route_resp, ibdev_index));
    }
    case RDMA_USER_CM_CMD_LISTEN: {
      const auto in = command.Body<rdma_ucm_listen>();
      return Find(in.id).Listen(in.backlog);
    }
    case RDMA_USER_CM_CMD_CONNECT: {
      const auto in = command.Body<rdma_ucm_connect>(offsetof(rdma_ucm_connect, ece));
      return Find(in.id).Connect(in.conn_param);
    }
    case RDMA_USER_CM_CMD_ACCEPT: {
      const auto in = command.Body<rdma_ucm_accept>(offsetof(rdma_ucm_accept, ece));
      Id& id = Find(in.id);
      id.Accept(in.conn_param);
      if (in.conn_param.valid != 0) id.uid = in.uid;
      return;
    }
    case RDMA_USER_CM_CMD_REJECT: {
      const auto in = command.Body<rdma_ucm_reject>();
      const auto reason = in.reason != 0 ? wire::Reason{in.reason} : wire::Reason::kConsumer;
      Require(reason == wire::Reason::kConsumer || reason == wire::Reason::kVendorOption,
              "a program may not reject for reason %d", in.reason);
      return Find(in.id).Reject(reason, {in.private_data, in.private_data_len});
    }
    case RDMA_USER_CM_CMD_DISCONNECT:
      return Find(command.Body<rdma_ucm_disconnect>().id).Disconnect();
    case RDMA_USER_CM_CMD_INIT_QP_ATTR: {
      const auto in = command.Body<rdma_ucm_init_qp_attr>();
      return command.Reply(in.response, Find(in.id).QpAttributes(in.qp_state));
    }
    case RDMA_USER_CM_CMD_NOTIFY: {
      const auto in = command.Body<rdma_ucm_notify>();
      Require(in.event == IBV_EVENT_COMM_EST, "the only event to notify of is IBV_EVENT_COMM_EST");
      return Find(in.id).Establish();
    }
    case kWriteEvent: return WriteEvent(command);
    case RDMA_USER_CM_CMD_GET_OPTION: Refuse(ENOSYS, "Linux does not implement it either");
    case RDMA_USER_CM_CMD_QUERY:
    case RDMA_USER_CM_CMD_BIND:
    case RDMA_USER_CM_CMD_RESOLVE_ADDR:
    case RDMA_USER_CM_CMD_JOIN_MCAST:
      Refuse(EAFNOSUPPORT, "Wick lacks AF_IB; librdmacm tries it at its start, and does without");
    case kResolveService: Refuse(EOPNOTSUPP, "Wick lacks the administrator's service records");
    default: Refuse(EOPNOTSUPP, "Wick does not implement it");
  }
}

void CmFile::CreateId(const Command& command) {
  const auto in = command.Body<rdma_ucm_create_id>();
  const bool is_datagram = in.ps == ::RDMA_PS_UDP || in.ps == ::RDMA_PS_IPOIB;
  Require(is_datagram || in.ps == ::RDMA_PS_TCP || in.ps == ::RDMA_PS_IB,
          "port space %#x is unknown", in.ps);
  // An empty reply first, so that a bad pointer fails before there is anything to undo.
  command.Reply(in.response, rdma_ucm_create_id_resp{});
  Id& id = manager_.Create(*this, in.ps,
                           is_datagram              ? uint8_t{IBV_QPT_UD}
                           : in.ps == ::RDMA_PS_TCP ? uint8_t{IBV_QPT_RC}
                                                    : in.qp_type);
  id.uid = in.uid;
  command.Reply(in.response, rdma_ucm_create_id_resp{id.handle});
}

void CmFile::DestroyId(const Command& command) {
  const auto in = command.Body<rdma_ucm_destroy_id>();
  Id& id = Find(in.id);
  command.Reply(in.response, rdma_ucm_destroy_id_resp{id.events_reported});
  std::erase_if(groups_, [&](const auto& group) { return group.second.owner == in.id; });
  std::erase_if(events_, [&](const Event& event) {
    // Nobody else knows of a request that has not been read.
    if (event.owner == in.id && event.response.event == RDMA_CM_EVENT_CONNECT_REQUEST) {
      if (Id* unread = manager_.Find(event.response.id)) manager_.Destroy(*unread);
    }
    return event.owner == in.id;
  });
  manager_.Destroy(id);
}

void CmFile::GetEvent(const Command& command) {
  const auto in = command.Body<rdma_ucm_get_event>();
  constexpr size_t kLeast = offsetof(rdma_ucm_event_resp, reserved);
  Require(command.header.out >= kLeast, ENOSPC, "the event has no room");
  if (events_.empty()) Answer(EAGAIN);
  const Event& event = events_.front();
  command.Reply(in.response, event.response, kLeast);
  Id& owner = Find(event.owner);
  ++owner.events_reported;
  if (event.response.event == RDMA_CM_EVENT_CONNECT_REQUEST) ++owner.backlog;
  if (event.group) ++groups_.at(*event.group).events_reported;
  events_.pop_front();
}

void CmFile::WriteEvent(const Command& command) {
  const auto in = command.Body<WrittenEvent>();
  Require(in.event == kUserEvent || in.event == kInternalEvent,
          "a program may write only RDMA_CM_EVENT_USER");
  const Id& id = Find(in.id);
  Parameters parameters{};
  fw::Store(&parameters, in.argument);
  Post({{id.uid, id.handle, in.event, in.status, parameters, 0, {}}, id.handle});
}

void CmFile::SetOption(const Command& command) {
  const auto in = command.Body<rdma_ucm_set_option>();
  Id& id = Find(in.id);
  Require(in.level == abi::RDMA_OPTION_ID && in.optname <= abi::RDMA_OPTION_ID_ACK_TIMEOUT, ENOSYS,
          "Wick lacks option %d of level %d", in.optname, in.level);
  const bool is_byte =
      in.optname == abi::RDMA_OPTION_ID_TOS || in.optname == abi::RDMA_OPTION_ID_ACK_TIMEOUT;
  Require(in.optlen == (is_byte ? 1 : sizeof(int)), "option %d does not take %d bytes", in.optname,
          in.optlen);
  uint32_t value = 0;
  kernel_.user.Read(in.optval, fw::AsMutableBytes(value).first(in.optlen));
  id.SetOption(in.optname, value);
}

void CmFile::JoinGroup(const Command& command) {
  const auto in = command.Body<rdma_ucm_join_ip_mcast>();
  const uint32_t handle = manager_.NewHandle();
  command.Reply(in.response, rdma_ucm_create_id_resp{handle});
  groups_[handle] = {in.id};
  absl::Cleanup undo = [&] { groups_.erase(handle); };
  Find(in.id).JoinGroup(Address::From(in.addr), in.uid, handle);
  std::move(undo).Cancel();
}

void CmFile::LeaveGroup(const Command& command) {
  const auto in = command.Body<rdma_ucm_destroy_id>();
  const auto group = groups_.find(in.id);
  Require(group != groups_.end(), ENOENT, "the id has not joined that group");
  command.Reply(in.response, rdma_ucm_destroy_id_resp{group->second.events_reported});
  std::erase_if(events_, [&](const Event& event) { return event.group == in.id; });
  groups_.erase(group);
}

void CmFile::Migrate(const Command& command) {
  const auto in = command.Body<rdma_ucm_migrate_id>();
  const auto old = kernel_.FindAs<CmFile>(static_cast<int>(in.fd));
  Require(old != nullptr, "the descriptor is no event channel");
  Id& id = old->Find(in.id);
  command.Reply(in.response, rdma_ucm_migrate_resp{id.events_reported});
  if (old.get() == this) return;
  id.file = this;
  std::erase_if(old->groups_, [&](const auto& group) {
    return group.second.owner == in.id && groups_.insert(group).second;
  });
  std::erase_if(old->events_, [&](const Event& event) {
    if (event.owner != in.id) return false;
    if (event.response.event == RDMA_CM_EVENT_CONNECT_REQUEST) {
      if (Id* unread = manager_.Find(event.response.id)) unread->file = this;
    }
    Post(event);
    return true;
  });
  old->MatchTokens(static_cast<int>(in.fd));
}

}  // namespace wick::shim::cm
