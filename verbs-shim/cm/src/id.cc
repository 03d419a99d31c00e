// An id's addresses, ports, routes and options.
#include "wick/internal/cm/id.h"

#include "wick/internal/cm/cm_file.h"
#include "wick/internal/cm/manager.h"

namespace wick::shim::cm {
namespace {

constexpr uint16_t kFirstFreePort = 32768, kFreePorts = 28232;
constexpr uint32_t kMaxBacklog = 1024;

bool HasLink(const Hca& hca) { return hca.port.Query().state == fw::PortState::kActive; }

}  // namespace

Id::Id(Manager& manager, CmFile& owner, uint32_t id_handle, uint16_t port_space, uint8_t qp_type)
    : file(&owner),
      handle(id_handle),
      manager_(manager),
      port_space_(port_space),
      qp_type_(qp_type),
      qkey_(RDMA_UDP_QKEY),
      psn_(manager.Random() & fw::kLargestPsn) {}

void Id::Notify(rdma_cm_event_type type, int status, const abi::Parameters& parameters) {
  if (uid == 0) return;
  file->Post({{uid, handle, type, static_cast<uint32_t>(status), parameters, 0, {}}, handle});
}

// Null for an address that is not local.
Hca* Id::AdapterFor(const Address& local) const {
  Kernel& kernel = manager_.kernel();
  const Settings& settings = *kernel.run.settings;
  const uint32_t port_id = PortIdOf(kernel.run, local.ip);
  for (uint32_t i = 0; i < settings.device_count; ++i) {
    const Settings::Adapter& adapter = settings.adapters[i];
    if (port_id == adapter.port_id || local.ip == Ipv4Gid(adapter.address)) {
      return &kernel.OpenHca(i);
    }
  }
  // 127.0.0.1 is also the host's, and a program will bind to it on any node.
  const bool is_other_node = port_id != 0 && local.ip != Ipv4Gid(INADDR_LOOPBACK);
  return !is_other_node && IsHostAddress(local.ip) ? &kernel.OpenHca(0) : nullptr;
}

bool Id::MayShareWith(const Id& other) const {
  const bool listens = state_ == State::kListening || other.state_ == State::kListening;
  return (reuses_address_ && other.reuses_address_ && !listens) ||
         (is_one_family_ && other.is_one_family_ && local_.family != other.local_.family);
}

// Linux tells a clash with a wildcard from one between equal addresses.
int Id::ErrnoOfClash() const {
  const auto is_wildcard = [this](const Id* other) {
    return other != this && other->local_.is_any() && !MayShareWith(*other);
  };
  return local_.is_any() ||
                 std::ranges::any_of(manager_.HoldersOf(Service(local_.port)), is_wildcard)
             ? EADDRNOTAVAIL
             : EADDRINUSE;
}

void Id::ClaimPort(const std::vector<Hca*>& adapters, uint16_t port) {
  const uint32_t first = manager_.Random();
  for (uint32_t tries = 0; tries < (port == 0 ? kFreePorts : 1); ++tries) {
    local_.port = port != 0 ? port : kFirstFreePort + (first + tries) % kFreePorts;
    for (Hca* hca : adapters) {
      if (!manager_.Claim(*hca, Service(local_.port), *this, /*may_share=*/port != 0)) break;
      claimed_.push_back(hca);
    }
    if (claimed_.size() == adapters.size()) return;
    ReleasePort();
  }
  Require(port == 0, ErrnoOfClash(), "port %d is in use on this node", port);
  Refuse(EADDRNOTAVAIL, "no port is free on this node");
}

void Id::ReleasePort() {
  for (Hca* hca : std::exchange(claimed_, {})) manager_.Release(*hca, Service(local_.port), *this);
}

void Id::Bind(const Address& address) {
  Require(state_ == State::kIdle && address.family != AF_UNSPEC,
          "binding needs an address, and an id that is not bound yet");
  std::vector<Hca*> adapters;
  Kernel& kernel = manager_.kernel();
  if (address.is_any()) {
    for (uint32_t i = 0; i < kernel.run.settings->device_count; ++i) {
      if (AdapterView(kernel.run, i).IsPresent()) adapters.push_back(&kernel.OpenHca(i));
    }
    Require(!adapters.empty(), ENODEV, "the run's cards have all been removed");
  } else {
    adapters = {AdapterFor(address)};
    Require(adapters[0] != nullptr, EADDRNOTAVAIL, "the address belongs to no adapter of this run");
  }
  local_ = address;
  is_one_family_ |= address.family == AF_INET || !address.is_any();
  ClaimPort(adapters, address.port);
  state_ = State::kBound;
  if (address.is_any()) return;
  hca_ = adapters[0];
  path_ = PathFrom(*hca_, address.family);
}

// As Linux's routing would pick among the adapters of a wildcard.
Hca* Id::FirstThatIsUp() const {
  Require(!claimed_.empty(), ENODEV, "the run's cards have all been removed");
  const auto found =
      std::ranges::find_if(claimed_, [](const Hca* hca) { return hca->port.is_interface_up(); });
  return found != claimed_.end() ? *found : claimed_[0];
}

void Id::OnReturn(uint32_t index) {
  if (hca_ != nullptr || !local_.is_any() || local_.port == 0 || state_ == State::kRemoved) return;
  Hca& hca = manager_.kernel().OpenHca(index);
  if (std::ranges::count(claimed_, &hca) != 0) return;
  if (!manager_.Claim(hca, Service(local_.port), *this, /*may_share=*/true)) return;
  claimed_.push_back(&hca);
  if (state_ == State::kListening) StartListening(hca);
}

void Id::OnFailover(const Hca& hca) {
  if (hca_ == &hca) Notify(RDMA_CM_EVENT_ADDR_CHANGE);
}

void Id::ResolveAddress(const Address& from, const Address& to, absl::Duration patience) {
  Require(to.family != AF_UNSPEC, "the destination has no address family");
  if (state_ == State::kIdle) {
    Bind(from.family != AF_UNSPEC ? from
                                  : Address{to.family, to.family == AF_INET ? Ipv4Gid(0) : Gid{}});
  }
  Require(state_ == State::kBound && local_.family == to.family,
          "the id is resolved already, or bound in another address family");
  Hca* hca = hca_;
  if (hca == nullptr) hca = PortIdOf(manager_.kernel().run, to.ip) != 0 ? AdapterFor(to) : nullptr;
  if (hca == nullptr) hca = FirstThatIsUp();
  // The port's own address needs no neighbour's answer, and no route unless the id is bound to it.
  const bool is_own =
      WireAddress(*hca, to.ip) == OwnAddress(*hca, IsIpv4(to.ip) ? AF_INET : AF_INET6);
  Require((is_own && hca_ == nullptr) || hca->port.is_interface_up(), ENETUNREACH, "%s is down",
          hca->port.settings.interface);
  if (is_own || internal::IsGroup(to.ip) || HasLink(*hca)) return FinishResolving(*hca, to);
  awaited_link_ = {hca, to, Manager::Now() + patience};
  state_ = State::kResolvingAddress;
}

// Linux repeats its ARP request until the program's time-out, so the link may return in time.
void Id::AwaitLink(absl::Time now) {
  const auto& [hca, to, deadline] = awaited_link_;
  const bool has_link = !hca->has_failed() && HasLink(*hca);
  if (!has_link && now < deadline) return;
  state_ = State::kBound;
  has_link ? FinishResolving(*hca, to) : Notify(RDMA_CM_EVENT_ADDR_ERROR, -ETIMEDOUT);
}

void Id::FinishResolving(Hca& hca, const Address& to) {
  const std::optional<Path> path = FindPath(hca, WireAddress(hca, to.ip));
  if (!path) return Notify(RDMA_CM_EVENT_ADDR_ERROR, -EHOSTUNREACH);
  hca_ = &hca;
  path_ = *path;
  peer_ = to;
  if (local_.is_any()) local_.ip = OwnAddress(*hca_, IsIpv4(to.ip) ? AF_INET : AF_INET6);
  state_ = State::kAddressResolved;
  Notify(RDMA_CM_EVENT_ADDR_RESOLVED);
}

void Id::ResolveRoute() {
  Require(state_ == State::kAddressResolved, "the id's address is not resolved");
  // The path to the port itself is known, but Linux would ask for it too, and fail without a link.
  if (!hca_->port.is_ethernet() && (path_.dgid != path_.sgid || !HasLink(*hca_))) {
    return AskForPath();
  }
  if (hca_->port.is_ethernet()) {
    path_.traffic_class = type_of_service_.value_or(0);
    // Spreads connections over the UDP source ports.
    path_.flow_label = (local_.port * 31 + peer_.port) & 0xfffff;
  }
  has_route_ = true;
  state_ = State::kRouteResolved;
  Notify(RDMA_CM_EVENT_ROUTE_RESOLVED);
}

void Id::StartListening(Hca& hca) {
  manager_.ManagementQpOf(hca);
  hca.backend().NoteListening(Service(local_.port));
}

void Id::Listen(uint32_t wanted_backlog) {
  if (state_ == State::kIdle) Bind({AF_INET, Ipv4Gid(0)});
  Require(state_ == State::kBound, "the id is listening, resolved or connected already");
  reuses_address_ = false;
  for (Hca* hca : claimed_) {
    if (!manager_.IsAlone(*hca, Service(local_.port), *this)) {
      Refuse(ErrnoOfClash(), "another id is bound to the port");
    }
    StartListening(*hca);
  }
  backlog = wanted_backlog != 0 && wanted_backlog < kMaxBacklog ? wanted_backlog : kMaxBacklog;
  state_ = State::kListening;
}

bool Id::Takes(const Hca& hca, uint64_t service, const wire::IpHeader& header) const {
  const bool is_v4 = header.ip_version() == 4;
  return state_ == State::kListening && service == Service(local_.port) &&
         std::ranges::count(claimed_, &hca) != 0 && (!is_one_family_ || is_v4 == IsIpv4(local_.ip));
}

void Id::SetOption(uint32_t name, uint32_t value) {
  switch (name) {
    case abi::RDMA_OPTION_ID_TOS: type_of_service_ = value; return;
    case abi::RDMA_OPTION_ID_REUSEADDR:
      Require(state_ == State::kIdle || (value != 0 && state_ != State::kListening),
              "it is too late to change REUSEADDR");
      reuses_address_ = value != 0;
      return;
    case abi::RDMA_OPTION_ID_AFONLY:
      Require(state_ <= State::kBound, "it is too late to change AFONLY");
      is_one_family_ = value != 0;
      return;
    case abi::RDMA_OPTION_ID_ACK_TIMEOUT:
      Require(qp_type_ == IBV_QPT_RC || qp_type_ == IBV_QPT_XRC_SEND,
              "only RC and XRC have an ACK time-out");
      ack_timeout_ = value;
      return;
  }
}

abi::rdma_ucm_query_route_resp Id::DescribeRoute() const {
  abi::rdma_ucm_query_route_resp route{};
  route.src_addr = local_.ToSocket();
  route.dst_addr = peer_.ToSocket();
  if (hca_ == nullptr) return route;
  route.node_guid = fw::Be64(hca_->info().node_guid);
  route.ibdev_index = AdapterView(hca_->kernel.run, hca_->index).DeviceIndex();
  route.port_num = fw::kOwnPort;
  route.num_paths = has_route_ ? 1 : 0;
  route.ib_route[0] = path_.ToRecord();
  return route;
}

ib_uverbs_qp_attr Id::QpAttributes(uint32_t state) const {
  Require(hca_ != nullptr, "the id is bound to no device");
  const bool is_ending =
      connection_.has_ended() || connection_.state() == Connection::State::kDreqSent;
  Require(is_datagram() || (state_ != State::kListening && !is_ending),
          "the id listens, or its connection has ended");
  ib_uverbs_qp_attr out{};
  out.qp_state = state;
  out.port_num = fw::kOwnPort;
  const bool is_target = qp_type_ == IBV_QPT_RC || qp_type_ == IBV_QPT_XRC_RECV;
  if (is_datagram() || local_id_ == 0 || state == IBV_QPS_INIT) {
    out.qp_attr_mask = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT |
                       (is_datagram() ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS);
    out.qkey = is_datagram() ? qkey_ : 0;
    if (local_id_ != 0) out.qp_access_flags = IBV_ACCESS_REMOTE_WRITE;
    if (agreed_.responder_resources != 0) {
      out.qp_access_flags |= IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;
    }
    return out;
  }
  Require(connection_.has_peer(), "the id has no peer yet");
  if (state == IBV_QPS_RTR) {
    out.qp_attr_mask = IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
                       IBV_QP_RQ_PSN |
                       (is_target ? IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER : 0);
    out.ah_attr = path_.ToAddress();
    out.path_mtu = path_.mtu;
    out.dest_qp_num = connection_.peer_qpn();
    out.rq_psn = psn_;
    out.max_dest_rd_atomic = agreed_.responder_resources;
    return out;
  }
  Require(state == IBV_QPS_RTS, "there are attributes only for INIT, RTR and RTS");
  out.qp_attr_mask = IBV_QP_STATE | IBV_QP_SQ_PSN | (qp_type_ != IBV_QPT_UC ? IBV_QP_TIMEOUT : 0);
  if (qp_type_ == IBV_QPT_RC || qp_type_ == IBV_QPT_XRC_SEND) {
    out.qp_attr_mask |= IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;
  }
  out.sq_psn = agreed_.peer_psn;
  out.timeout = ack_timeout_.value_or(agreed_.ack_timeout);
  out.retry_cnt = agreed_.retry_count;
  out.rnr_retry = agreed_.rnr_retry;
  out.max_rd_atomic = agreed_.initiator_depth;
  return out;
}

}  // namespace wick::shim::cm
