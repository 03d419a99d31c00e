// Joins an id to its Connection: what the program's calls put in the CM's messages, and the events
// that the peer's messages give it.
#include "wick/internal/adapter/kindnesses.h"
#include "wick/internal/cm/cm_file.h"
#include "wick/internal/cm/manager.h"

namespace wick::shim::cm {
namespace {

using Actions = Connection::Actions;
using News = Connection::News;

constexpr uint8_t kXrcTransport = 1, kLargestCount = 7;

// The exponent of twice a packet's lifetime. A path has six bits for it, and a time-out only five.
uint8_t RoundTrip(const Path& path) { return std::min(path.packet_lifetime + 1, 31); }

template <class Wire>
using PrivateDataOf = decltype(Wire().private_data());

template <class Wire>
void RequireRoom(size_t header_bytes, Bytes data) {
  const size_t room = sizeof(PrivateDataOf<Wire>) - header_bytes;
  Require(data.size() <= room, "the private data has %d bytes, and there is room for %d",
          data.size(), room);
}

// Fills a message's private data with a header and the program's bytes.
template <class Wire>
PrivateDataOf<Wire> Pack(Bytes header, Bytes data) {
  RequireRoom<Wire>(header.size(), data);
  PrivateDataOf<Wire> packed{};
  std::ranges::copy(data, std::ranges::copy(header, packed.begin()).out);
  return packed;
}

Bytes PrivateData(const abi::rdma_ucm_conn_param& parameters) {
  return {parameters.private_data, parameters.private_data_len};
}

// The program gets all that the message has room for, as from Linux.
abi::Parameters WithData(bool is_datagram, Bytes data) {
  abi::Parameters parameters{};
  std::ranges::copy(data, is_datagram ? parameters.ud.private_data : parameters.conn.private_data);
  (is_datagram ? parameters.ud.private_data_len : parameters.conn.private_data_len) = data.size();
  return parameters;
}

Gid FromHeader(const Gid& field, bool is_v4) { return is_v4 ? Ipv4Gid(Ipv4Of(field)) : field; }

Gid ToHeader(Gid ip) {
  if (IsIpv4(ip)) ip[10] = ip[11] = 0;
  return ip;
}

}  // namespace

Connection Id::NewConnection() const {
  const bool is_strict = manager_.kernel().run.settings->is_strict;
  return Connection(
      {.local_id = local_id_,
       .guid = hca_->info().node_guid,
       .time_wait = Timeout(RoundTrip(path_)),
       .ignored_rejections = is_strict ? 0 : emu::internal::kindness::kIgnoredRejections});
}

void Id::Command(absl::FunctionRef<Actions(Connection&)> step) {
  Connection next = connection_;
  Perform(step(next));
  connection_ = next;
}

void Id::Perform(const Actions& actions, const wire::Header& cause) {
  if (actions.send) manager_.ManagementQpOf(*hca_).Send(path_, *actions.send);
  switch (actions.news) {
    case News::kNone: return;
    case News::kReply: return OnReply(std::bit_cast<wire::Reply>(cause));
    case News::kSidrReply: return OnSidrReply(std::bit_cast<wire::SidrReply>(cause));
    case News::kRejection: {
      const auto reject = std::bit_cast<wire::Reject>(cause);
      return Notify(RDMA_CM_EVENT_REJECTED, static_cast<int>(reject.reason()),
                    WithData(false, reject.private_data()));
    }
    case News::kEstablished: return Notify(RDMA_CM_EVENT_ESTABLISHED);
    case News::kUnreachable: return Notify(RDMA_CM_EVENT_UNREACHABLE, -ETIMEDOUT);
    case News::kDisconnected: return Notify(RDMA_CM_EVENT_DISCONNECTED);
    case News::kDisconnectedUnanswered: return Notify(RDMA_CM_EVENT_DISCONNECTED, -ETIMEDOUT);
    case News::kTimeWaitOver: return Notify(RDMA_CM_EVENT_TIMEWAIT_EXIT);
  }
}

Id::~Id() {
  try {
    Perform(connection_.Abandon(manager_.Now()));
  } catch (const Errno&) {
    // The peer will time out.
  }
  ReleasePort();
  manager_.Forget(local_id_);
}

wire::IpHeader Id::MakeIpHeader() const {
  const Gid destination = WireAddress(*hca_, peer_.ip);
  const bool is_v4 = IsIpv4(destination);
  return wire::IpHeader()
      .set_ip_version(is_v4 ? 4 : 6)
      .set_source_port(local_.port)
      .set_source(ToHeader(OwnAddress(*hca_, is_v4 ? AF_INET : AF_INET6)))
      .set_destination(ToHeader(destination));
}

wire::Request Id::MakeRequest(const abi::rdma_ucm_conn_param& parameters) const {
  const bool is_xrc = qp_type_ == IBV_QPT_XRC_SEND, is_routed = path_.hop_limit > 1;
  return wire::Request()
      .set_service_id(Service(peer_.port))
      .set_guid(hca_->info().node_guid)
      .set_qpn(parameters.qp_num)
      .set_responder_resources(parameters.responder_resources)
      .set_initiator_depth(parameters.initiator_depth)
      .set_remote_timeout(Connection::kAnswerTimeout)
      .set_local_timeout(Connection::kAnswerTimeout)
      .set_transport(is_xrc                   ? wire::TransportType::kExtended
                     : qp_type_ == IBV_QPT_UC ? wire::TransportType::kUc
                                              : wire::TransportType::kRc)
      .set_extended_transport(is_xrc ? kXrcTransport : 0)
      .set_flow_control(parameters.flow_control != 0)
      .set_psn(psn_)
      .set_retry_count(agreed_.retry_count)
      .set_rnr_retry(std::min(parameters.rnr_retry_count, kLargestCount))
      .set_pkey(kDefaultPkey)
      .set_mtu(path_.mtu)
      .set_max_retries(Connection::kMaxRetries)
      .set_srq(parameters.srq != 0)
      .set_local_lid(is_routed ? mad::kPermissiveLid : path_.slid)
      .set_remote_lid(is_routed ? mad::kPermissiveLid : path_.dlid)
      .set_local_gid(path_.sgid)
      .set_remote_gid(path_.dgid)
      .set_flow_label(path_.flow_label)
      .set_rate(path_.rate)
      .set_traffic_class(path_.traffic_class)
      .set_hop_limit(path_.hop_limit)
      .set_service_level(path_.service_level)
      .set_subnet_local(!is_routed)
      .set_ack_timeout(agreed_.ack_timeout)
      .set_private_data(Pack<wire::Request>(fw::AsBytes(MakeIpHeader()), PrivateData(parameters)));
}

void Id::Connect(const abi::rdma_ucm_conn_param& parameters) {
  Require(state_ == State::kRouteResolved && parameters.valid != 0,
          "connecting needs parameters, and an id whose route is resolved");
  const size_t most_data = (is_datagram() ? sizeof(PrivateDataOf<wire::SidrRequest>)
                                          : sizeof(PrivateDataOf<wire::Request>)) -
                           sizeof(wire::IpHeader);
  Require(parameters.private_data_len <= most_data, "a request takes %d bytes of private data",
          most_data);
  if (local_id_ == 0) local_id_ = manager_.NewConnection(*hca_, *this);
  connection_ = NewConnection();
  if (is_datagram()) {
    const auto request = wire::SidrRequest()
                             .set_pkey(kDefaultPkey)
                             .set_service_id(Service(peer_.port))
                             .set_private_data(Pack<wire::SidrRequest>(fw::AsBytes(MakeIpHeader()),
                                                                       PrivateData(parameters)));
    Command([&](Connection& next) { return next.Resolve(request, manager_.Now()); });
  } else {
    qpn_ = parameters.qp_num;
    agreed_ = {.responder_resources = parameters.responder_resources,
               .initiator_depth = parameters.initiator_depth,
               .retry_count = std::min(parameters.retry_count, kLargestCount),
               .ack_timeout = RoundTrip(path_)};
    Command(
        [&](Connection& next) { return next.Connect(MakeRequest(parameters), manager_.Now()); });
  }
  state_ = State::kConnection;
}

template <class Message>
abi::Parameters Id::DescribeOffer(const Message& message, Bytes private_data) const {
  abi::Parameters parameters = WithData(false, private_data);
  parameters.conn.qp_num = connection_.peer_qpn();
  parameters.conn.responder_resources = agreed_.responder_resources;
  parameters.conn.initiator_depth = agreed_.initiator_depth;
  parameters.conn.rnr_retry_count = agreed_.rnr_retry;
  parameters.conn.flow_control = message.flow_control();
  parameters.conn.srq = message.srq();
  return parameters;
}

void Id::TakeTerms(const wire::Request& request) {
  qp_type_ = request.transport() == wire::TransportType::kRc   ? IBV_QPT_RC
             : request.transport() == wire::TransportType::kUc ? IBV_QPT_UC
                                                               : IBV_QPT_XRC_RECV;
  agreed_ = {request.psn(),         request.initiator_depth(), request.responder_resources(),
             request.retry_count(), request.rnr_retry(),       request.ack_timeout()};
  path_.dgid = request.local_gid();
  path_.mtu = request.mtu();
  path_.flow_label = request.flow_label();
  path_.traffic_class = request.traffic_class();
  path_.service_level = request.service_level();
  path_.is_global |= request.hop_limit() > 1;  // As Linux reads it.
  if (path_.is_global) path_.hop_limit = request.hop_limit();
  path_.packet_lifetime = std::max<uint8_t>(request.ack_timeout(), 1) - 1;
  has_route_ = true;
}

void Id::OnRequest(Id& listener, Hca& hca, const wire::Header& request, const Path& way_back) {
  const wire::IpHeader header = IpHeaderOf(request);
  const bool is_v4 = header.ip_version() == 4;
  const sa_family_t family = is_v4 ? AF_INET : AF_INET6;
  hca_ = &hca;
  path_ = way_back;
  local_ = listener.local_;
  if (local_.is_any()) local_ = {family, FromHeader(header.destination(), is_v4), local_.port};
  peer_ = {local_.family, FromHeader(header.source(), is_v4), header.source_port()};
  ack_timeout_ = listener.ack_timeout_;
  local_id_ = manager_.NewConnection(hca, *this);
  const bool is_sidr = request.kind() == wire::Kind::kSidrRequest;
  if (!is_sidr) TakeTerms(std::bit_cast<wire::Request>(request));
  connection_ = NewConnection();
  connection_.TakeRequest(request);
  state_ = State::kConnection;

  abi::Parameters parameters;
  if (is_sidr) {
    qp_type_ = IBV_QPT_UD;
    const auto data = std::bit_cast<wire::SidrRequest>(request).private_data();
    parameters = WithData(true, Bytes(data).subspan(sizeof(header)));
  } else {
    const auto offer = std::bit_cast<wire::Request>(request);
    const auto data = offer.private_data();
    parameters = DescribeOffer(offer, Bytes(data).subspan(sizeof(header)));
    parameters.conn.retry_count = agreed_.retry_count;
  }
  --listener.backlog;
  file->Post({{listener.uid, handle, RDMA_CM_EVENT_CONNECT_REQUEST, 0, parameters, 0, {}},
              listener.handle});
}

void Id::Accept(const abi::rdma_ucm_conn_param& parameters) {
  if (parameters.valid == 0 && connection_.state() == Connection::State::kReplyReceived) {
    return Command([](Connection& next) { return next.Confirm(); });
  }
  Require(connection_.state() == Connection::State::kRequestReceived && parameters.valid != 0,
          "accepting needs parameters, and an id that has a request waiting");
  // As in Linux, an acceptance that cannot be sent rejects the request.
  const size_t most_data =
      is_datagram() ? sizeof(PrivateDataOf<wire::SidrReply>) : sizeof(PrivateDataOf<wire::Reply>);
  if (parameters.private_data_len > most_data) Reject(wire::Reason::kConsumer, {});
  qpn_ = parameters.qp_num;
  if (is_datagram()) {
    if (parameters.qkey != 0) qkey_ = parameters.qkey;
    const auto reply = wire::SidrReply()
                           .set_qpn(qpn_)
                           .set_qkey(qkey_)
                           .set_service_id(Service(local_.port))
                           .set_private_data(Pack<wire::SidrReply>({}, PrivateData(parameters)));
    return Command([&](Connection& next) { return next.Answer(reply); });
  }
  const bool is_xrc = qp_type_ == IBV_QPT_XRC_RECV;
  const auto reply = wire::Reply()
                         .set_qpn(is_xrc ? 0 : qpn_)
                         .set_xrc_qpn(is_xrc ? qpn_ : 0)
                         .set_psn(psn_)
                         .set_responder_resources(parameters.responder_resources)
                         .set_initiator_depth(parameters.initiator_depth)
                         .set_ack_delay(hca_->caps().local_ca_ack_delay())
                         .set_flow_control(parameters.flow_control != 0)
                         .set_rnr_retry(std::min(parameters.rnr_retry_count, kLargestCount))
                         .set_srq(parameters.srq != 0)
                         .set_guid(hca_->info().node_guid)
                         .set_private_data(Pack<wire::Reply>({}, PrivateData(parameters)));
  agreed_.responder_resources = parameters.responder_resources;
  agreed_.initiator_depth = parameters.initiator_depth;
  Command([&](Connection& next) { return next.Accept(reply, manager_.Now()); });
}

void Id::Reject(wire::Reason reason, Bytes private_data) {
  Require(connection_.is_being_set_up(), "no connection is being set up on the id");
  if (!is_datagram()) {
    RequireRoom<wire::Reject>(0, private_data);
  } else if (connection_.state() == Connection::State::kRequestReceived) {
    RequireRoom<wire::SidrReply>(0, private_data);
  }
  Command([&](Connection& next) { return next.Reject(reason, private_data); });
}

void Id::Disconnect() {
  Require(local_id_ != 0 || state_ == State::kListening, "the id was never connected");
  Command([&](Connection& next) { return next.Disconnect(manager_.Now()); });
}

void Id::Establish() {
  Require(connection_.state() != Connection::State::kEstablished, EISCONN,
          "the connection is established already");
  Require(connection_.state() == Connection::State::kReplySent, "the id has accepted no request");
  Perform(connection_.Establish());
}

void Id::OnReply(const wire::Reply& reply) {
  agreed_.peer_psn = reply.psn();
  agreed_.responder_resources = reply.initiator_depth();
  agreed_.initiator_depth = reply.responder_resources();
  agreed_.rnr_retry = reply.rnr_retry();
  Notify(RDMA_CM_EVENT_CONNECT_RESPONSE, 0, DescribeOffer(reply, reply.private_data()));
}

void Id::OnSidrReply(const wire::SidrReply& reply) {
  abi::Parameters parameters = WithData(true, reply.private_data());
  if (reply.status() != wire::SidrStatus::kFound) {
    return Notify(RDMA_CM_EVENT_UNREACHABLE, static_cast<int>(reply.status()), parameters);
  }
  parameters.ud.qp_num = reply.qpn();
  parameters.ud.qkey = reply.qkey();
  parameters.ud.ah_attr = path_.ToAddress();
  Notify(RDMA_CM_EVENT_ESTABLISHED, 0, parameters);
}

bool Id::IsFrom(const wire::Header& message, const Path& way_back) const {
  return connection_.peer_id() == message.local_id() && path_.dlid == way_back.dlid &&
         (path_.dlid != 0 || path_.dgid == way_back.dgid);
}

void Id::OnMessage(const wire::Header& message) {
  if (state_ == State::kConnection)
    Perform(connection_.OnMessage(message, manager_.Now()), message);
}

void Id::OnTimer(absl::Time now) {
  if (state_ == State::kResolvingAddress) return AwaitLink(now);
  Perform(connection_.OnTimer(now));
}

void Id::OnFailure(const Hca& hca) {
  if (hca_ != &hca && std::ranges::count(claimed_, &hca) == 0) return;
  const bool is_removal = hca.backend().WasRemoved();
  if (is_removal && hca_ != &hca) {
    // A wildcard goes on with the other adapters, and takes this one again if it returns.
    const auto claim = std::ranges::find(claimed_, &hca);
    manager_.Release(**claim, Service(local_.port), *this);
    claimed_.erase(claim);
    return;
  }
  // Linux tells only of the removal. Few programs act on that, so for any other failure they get
  // one of these two events first.
  const News aborted = connection_.Abort(), news = is_removal ? News::kNone : aborted;
  if (news == News::kDisconnected) Notify(RDMA_CM_EVENT_DISCONNECTED, -ENETDOWN);
  if (news == News::kUnreachable) Notify(RDMA_CM_EVENT_UNREACHABLE, -ENETDOWN);
  state_ = State::kRemoved;
  Notify(RDMA_CM_EVENT_DEVICE_REMOVAL);
}

}  // namespace wick::shim::cm
