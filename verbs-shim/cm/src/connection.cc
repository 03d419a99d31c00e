// An id's side of the CM protocol: connecting, looking a UD service up, and disconnecting.
#include "wick/internal/adapter/kindnesses.h"
#include "wick/internal/cm/cm_file.h"
#include "wick/internal/cm/manager.h"

namespace wick::shim::cm {
namespace {

// Time-outs are of 4.096 us * 2^n. Linux waits four times as long, for a fabric that may be large.
constexpr uint8_t kAnswerTimeout = 18, kReceiptTimeout = 24, kMaxRetries = 15;
constexpr uint8_t kXrcTransport = 1, kLargestCount = 7;

absl::Duration Timeout(uint8_t exponent) { return absl::Nanoseconds(int64_t{4096} << exponent); }

// The exponent of twice a packet's lifetime. A path has six bits for it, and a time-out only five.
uint8_t RoundTrip(const Path& path) { return std::min(path.packet_lifetime + 1, 31); }

template <class Wire>
using PrivateDataOf = decltype(Wire().private_data());

// Fills a message's private data with a header and the program's bytes.
template <class Wire>
PrivateDataOf<Wire> Pack(Bytes header, Bytes data) {
  PrivateDataOf<Wire> packed{};
  Require(header.size() + data.size() <= packed.size(),
          "the private data has %d bytes, and there is room for %d", data.size(),
          packed.size() - header.size());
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

template <class Message>
void Id::Send(Message message) {
  message.set_transaction(transaction_);
  if constexpr (requires { message.set_remote_id(0); }) message.set_remote_id(peer_id_);
  const bool names_asker = std::is_same_v<Message, wire::LookupReply>;
  last_sent_ = std::bit_cast<wire::Mad>(message.set_local_id(names_asker ? peer_id_ : local_id_));
  manager_.ManagementQpOf(*hca_).Send(path_, last_sent_);
}

template <class Message>
void Id::SendUntilAnswered(State state, const Message& message) {
  Send(message);
  Enter(state);
  retries_left_ = kMaxRetries;
  deadline_ = manager_.Now() + Timeout(kAnswerTimeout);
}

void Id::Enter(State state) {
  state_ = state;
  // Long enough for the connection's last packets to have left the fabric.
  deadline_ = state == State::kTimeWait ? manager_.Now() + Timeout(RoundTrip(path_))
                                        : absl::InfiniteFuture();
}

Id::~Id() {
  try {
    if (state_ == State::kEstablished || state_ == State::kDisconnectReceived) Disconnect();
    if (state_ >= State::kRequestSent && state_ <= State::kReplyReceived) {
      Close({}, state_ == State::kRequestSent ? wire::Reason::kTimeout : wire::Reason::kConsumer);
    }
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
      .set_remote_timeout(kAnswerTimeout)
      .set_local_timeout(kAnswerTimeout)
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
      .set_max_retries(kMaxRetries)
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
  const size_t most_data =
      (is_datagram() ? sizeof(PrivateDataOf<wire::Lookup>) : sizeof(PrivateDataOf<wire::Request>)) -
      sizeof(wire::IpHeader);
  Require(parameters.private_data_len <= most_data, "a request takes %d bytes of private data",
          most_data);
  if (local_id_ == 0) local_id_ = manager_.NewConnection(*hca_, *this);
  transaction_ = local_id_;
  if (is_datagram()) {
    return SendUntilAnswered(State::kRequestSent,
                             wire::Lookup()
                                 .set_pkey(kDefaultPkey)
                                 .set_service_id(Service(peer_.port))
                                 .set_private_data(Pack<wire::Lookup>(fw::AsBytes(MakeIpHeader()),
                                                                      PrivateData(parameters))));
  }
  qpn_ = parameters.qp_num;
  agreed_ = {.responder_resources = parameters.responder_resources,
             .initiator_depth = parameters.initiator_depth,
             .retry_count = std::min(parameters.retry_count, kLargestCount),
             .ack_timeout = RoundTrip(path_)};
  SendUntilAnswered(State::kRequestSent, MakeRequest(parameters));
}

template <class Message>
abi::Parameters Id::DescribeOffer(const Message& message, Bytes private_data) const {
  abi::Parameters parameters = WithData(false, private_data);
  parameters.conn.qp_num = agreed_.peer_qpn;
  parameters.conn.responder_resources = agreed_.responder_resources;
  parameters.conn.initiator_depth = agreed_.initiator_depth;
  parameters.conn.rnr_retry_count = agreed_.rnr_retry;
  parameters.conn.flow_control = message.flow_control();
  parameters.conn.srq = message.srq();
  return parameters;
}

abi::Parameters Id::TakeRequest(const wire::Request& request) {
  qp_type_ = request.transport() == wire::TransportType::kRc   ? IBV_QPT_RC
             : request.transport() == wire::TransportType::kUc ? IBV_QPT_UC
                                                               : IBV_QPT_XRC_RECV;
  agreed_ = {request.qpn(),
             request.psn(),
             request.initiator_depth(),
             request.responder_resources(),
             request.retry_count(),
             request.rnr_retry(),
             request.ack_timeout()};
  path_.dgid = request.local_gid();
  path_.mtu = request.mtu();
  path_.flow_label = request.flow_label();
  path_.traffic_class = request.traffic_class();
  path_.service_level = request.service_level();
  if (path_.is_global) path_.hop_limit = request.hop_limit();
  path_.packet_lifetime = std::max<uint8_t>(request.ack_timeout(), 1) - 1;
  has_route_ = true;

  const auto data = request.private_data();
  abi::Parameters parameters = DescribeOffer(request, Bytes(data).subspan(sizeof(wire::IpHeader)));
  parameters.conn.retry_count = agreed_.retry_count;
  return parameters;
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
  peer_id_ = request.local_id();
  transaction_ = request.transaction();
  Enter(State::kRequestReceived);

  abi::Parameters parameters;
  if (request.kind() == wire::Kind::kLookup) {
    qp_type_ = IBV_QPT_UD;
    const auto data = std::bit_cast<wire::Lookup>(request).private_data();
    parameters = WithData(true, Bytes(data).subspan(sizeof(header)));
  } else {
    parameters = TakeRequest(std::bit_cast<wire::Request>(request));
  }
  --listener.backlog;
  file->Post({{listener.uid, handle, RDMA_CM_EVENT_CONNECT_REQUEST, 0, parameters, 0, {}},
              listener.handle});
}

void Id::Accept(const abi::rdma_ucm_conn_param& parameters) {
  if (parameters.valid == 0 && state_ == State::kReplyReceived) {
    Send(wire::Ready());
    return Enter(State::kEstablished);
  }
  Require(state_ == State::kRequestReceived && parameters.valid != 0,
          "accepting needs parameters, and an id that has a request waiting");
  // As in Linux, an acceptance that cannot be sent rejects the request.
  const size_t most_data =
      is_datagram() ? sizeof(PrivateDataOf<wire::LookupReply>) : sizeof(PrivateDataOf<wire::Reply>);
  if (parameters.private_data_len > most_data) Close({}, wire::Reason::kConsumer);
  qpn_ = parameters.qp_num;
  if (is_datagram()) {
    if (parameters.qkey != 0) qkey_ = parameters.qkey;
    Send(wire::LookupReply()
             .set_qpn(qpn_)
             .set_qkey(qkey_)
             .set_service_id(Service(local_.port))
             .set_private_data(Pack<wire::LookupReply>({}, PrivateData(parameters))));
    return Enter(State::kClosed);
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
  SendUntilAnswered(State::kReplySent, reply);
}

void Id::Reject(wire::Reason reason, Bytes private_data) {
  Require(state_ >= State::kRequestSent && state_ <= State::kReplyReceived,
          "no connection is being set up on the id");
  Close(private_data, reason);
}

void Id::Close(Bytes private_data, wire::Reason reason) {
  if (!is_datagram()) {
    auto reject =
        wire::Reject().set_reason(reason).set_private_data(Pack<wire::Reject>({}, private_data));
    reject.set_about(state_ == State::kRequestReceived ? wire::About::kRequest
                     : state_ == State::kReplyReceived ? wire::About::kReply
                                                       : wire::About::kOther);
    if (reason == wire::Reason::kTimeout) {
      reject.set_detail_bytes(sizeof(uint64_t)).set_guid(hca_->info().node_guid);
    }
    Send(reject);
  } else if (state_ == State::kRequestReceived) {
    Send(wire::LookupReply()
             .set_status(wire::LookupStatus::kRejected)
             .set_private_data(Pack<wire::LookupReply>({}, private_data)));
  }
  Enter(State::kClosed);
}

// It starts a disconnection, or answers the peer's.
void Id::Disconnect() {
  Require(local_id_ != 0 || state_ == State::kListening, "the id was never connected");
  if (state_ == State::kDisconnectReceived) {
    Send(wire::Disconnected());
    return Enter(State::kTimeWait);
  }
  if (state_ != State::kEstablished) return;
  transaction_ = uint64_t{1} << 32 | local_id_;
  SendUntilAnswered(State::kDisconnecting, wire::Disconnect().set_remote_qpn(agreed_.peer_qpn));
}

void Id::Establish() {
  Require(state_ != State::kEstablished, EISCONN, "the connection is established already");
  Require(state_ == State::kReplySent, "the id has accepted no request");
  Enter(State::kEstablished);
  Notify(RDMA_CM_EVENT_ESTABLISHED);
}

void Id::OnReply(const wire::Reply& reply) {
  peer_id_ = reply.local_id();
  agreed_.peer_qpn = qp_type_ == IBV_QPT_XRC_SEND ? reply.xrc_qpn() : reply.qpn();
  agreed_.peer_psn = reply.psn();
  agreed_.responder_resources = reply.initiator_depth();
  agreed_.initiator_depth = reply.responder_resources();
  agreed_.rnr_retry = reply.rnr_retry();
  Enter(State::kReplyReceived);
  Notify(RDMA_CM_EVENT_CONNECT_RESPONSE, 0, DescribeOffer(reply, reply.private_data()));
}

// Whether to ask again after an answer that nobody listens, which is a kindness.
bool Id::WaitsForListener() {
  const int patience =
      manager_.kernel().run.settings->is_strict ? 0 : emu::internal::kindness::kIgnoredRejections;
  if (state_ != State::kRequestSent || ++refusals_ > patience) return false;
  deadline_ = manager_.Now() + absl::Milliseconds(50);
  return true;
}

void Id::OnLookupReply(const wire::LookupReply& reply) {
  if (reply.status() == wire::LookupStatus::kUnsupported && WaitsForListener()) return;
  Enter(State::kClosed);
  abi::Parameters parameters = WithData(true, reply.private_data());
  if (reply.status() != wire::LookupStatus::kFound) {
    return Notify(RDMA_CM_EVENT_UNREACHABLE, static_cast<int>(reply.status()), parameters);
  }
  parameters.ud.qp_num = reply.qpn();
  parameters.ud.qkey = reply.qkey();
  parameters.ud.ah_attr = path_.ToAddress();
  Notify(RDMA_CM_EVENT_ESTABLISHED, 0, parameters);
}

void Id::OnDisconnect(const wire::Header& message) {
  if (std::bit_cast<wire::Disconnect>(message).remote_qpn() != qpn_) return;
  transaction_ = message.transaction();
  if (state_ == State::kDisconnectReceived) return;
  // As in Linux, the peer waits until the program disconnects too, or destroys the id.
  const bool is_news = state_ >= State::kReplySent && state_ <= State::kEstablished;
  if (!is_news) Send(wire::Disconnected());
  if (!is_news && state_ != State::kDisconnecting) return;
  Enter(is_news ? State::kDisconnectReceived : State::kTimeWait);
  Notify(RDMA_CM_EVENT_DISCONNECTED);
}

bool Id::IsFrom(const wire::Header& message, const Path& way_back) const {
  return peer_id_ == message.local_id() && path_.dlid == way_back.dlid &&
         (path_.dlid != 0 || path_.dgid == way_back.dgid);
}

void Id::OnMessage(const wire::Header& message) {
  using enum wire::Kind;
  const wire::Kind kind = message.kind();
  const bool is_waiting = state_ == State::kRequestSent || state_ == State::kReplySent;
  const bool is_repeated =
      kind == kRequest || kind == kLookup || (kind == kReply && state_ != State::kRequestSent);
  if (is_repeated) {
    // The program has yet to answer, or else its answer was lost.
    if (state_ != State::kRequestReceived && state_ != State::kReplyReceived) {
      manager_.ManagementQpOf(*hca_).Send(path_, last_sent_);
    } else if (kind != kLookup) {
      Send(wire::Receipt()
               .set_about(kind == kRequest ? wire::About::kRequest : wire::About::kReply)
               .set_timeout(kReceiptTimeout));
    }
  } else if (kind == kReply && !is_datagram()) {
    OnReply(std::bit_cast<wire::Reply>(message));
  } else if (kind == kLookupReply && is_datagram() && state_ == State::kRequestSent) {
    OnLookupReply(std::bit_cast<wire::LookupReply>(message));
  } else if (kind == kReady && state_ == State::kReplySent) {
    Establish();
  } else if (kind == kReceipt && is_waiting) {
    deadline_ = manager_.Now() + Timeout(std::bit_cast<wire::Receipt>(message).timeout());
  } else if (kind == kReject && state_ <= State::kDisconnecting) {
    const auto reject = std::bit_cast<wire::Reject>(message);
    if (reject.reason() == wire::Reason::kInvalidService && WaitsForListener()) return;
    Enter(State::kClosed);
    Notify(RDMA_CM_EVENT_REJECTED, static_cast<int>(reject.reason()),
           WithData(false, reject.private_data()));
  } else if (kind == kDisconnect) {
    OnDisconnect(message);
  } else if (kind == kDisconnected && state_ == State::kDisconnecting) {
    Enter(State::kTimeWait);
    Notify(RDMA_CM_EVENT_DISCONNECTED);
  }
}

void Id::OnTimer(absl::Time now) {
  if (now < deadline_) return;
  if (state_ == State::kTimeWait) {
    Enter(State::kClosed);
    Notify(RDMA_CM_EVENT_TIMEWAIT_EXIT);
  } else if (retries_left_-- > 0) {
    deadline_ = now + Timeout(kAnswerTimeout);
    manager_.ManagementQpOf(*hca_).Send(path_, last_sent_);
  } else if (state_ == State::kDisconnecting) {
    Enter(State::kTimeWait);
    Notify(RDMA_CM_EVENT_DISCONNECTED, -ETIMEDOUT);
  } else {
    Enter(State::kClosed);
    Notify(RDMA_CM_EVENT_UNREACHABLE, -ETIMEDOUT);
  }
}

void Id::OnFailure(const Hca& hca) {
  if (hca_ != &hca && std::ranges::count(claimed_, &hca) == 0) return;
  // Few programs act on the removal of a device, but all act on these.
  if (state_ == State::kEstablished || state_ == State::kDisconnecting) {
    Notify(RDMA_CM_EVENT_DISCONNECTED, -ENETDOWN);
  } else if (state_ == State::kRequestSent || state_ == State::kReplySent) {
    Notify(RDMA_CM_EVENT_UNREACHABLE, -ENETDOWN);
  }
  Enter(State::kClosed);
  Notify(RDMA_CM_EVENT_DEVICE_REMOVAL);
}

}  // namespace wick::shim::cm
