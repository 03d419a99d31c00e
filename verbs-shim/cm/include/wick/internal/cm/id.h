// One rdma_cm_id. Its addresses and ports are in id.cc, what its messages say in
// id_connection.cc, and its questions to the subnet in administrator.cc.
#pragma once

#include <rdma/rdma_cma.h>

#include "absl/functional/function_ref.h"
#include "wick/internal/cm/abi.h"
#include "wick/internal/cm/addresses.h"
#include "wick/internal/cm/connection.h"
#include "wick/internal/mad/management_port.h"

namespace wick::shim::cm {

class CmFile;
class Manager;

class Id {
 public:
  // What `rdma resource` shows of it.
  struct Summary {
    // By Linux's numbers, which the tool names.
    enum class State : uint8_t {
      kIdle,
      kAddressQuery,
      kAddressResolved,
      kRouteQuery,
      kRouteResolved,
      kConnect,
      kDisconnect,
      kAddressBound,
      kListen,
    };
    uint32_t handle;
    State state;
    uint16_t port_space;
    uint8_t qp_type;
    uint32_t qpn;
    Address local, peer;
  };

  Id(Manager& manager, CmFile& owner, uint32_t id_handle, uint16_t port_space, uint8_t qp_type);
  Id(const Id&) = delete;
  // Tells the peer, if there is one.
  ~Id();

  // The program's commands. Each throws its errno.
  void Bind(const Address& address);
  void ResolveAddress(const Address& from, const Address& to, absl::Duration patience);
  void ResolveRoute();
  void Listen(uint32_t backlog);
  void SetOption(uint32_t name, uint32_t value);
  void JoinGroup(const Address& group, uint64_t group_uid, uint32_t group_handle);
  abi::rdma_ucm_query_route_resp DescribeRoute() const;
  void Connect(const abi::rdma_ucm_conn_param& parameters);
  void Accept(const abi::rdma_ucm_conn_param& parameters);
  void Reject(wire::Reason reason, Bytes private_data);
  void Disconnect();
  // Data has come, though the message that ends the handshake has not.
  void Establish();
  ib_uverbs_qp_attr QpAttributes(uint32_t state) const;

  // For the manager.
  bool Takes(const Hca& hca, uint64_t service, const wire::IpHeader& header) const;
  // Whether two ids on one adapter may have the same port.
  bool MayShareWith(const Id& other) const;
  void OnRequest(Id& listener, Hca& hca, const wire::Header& request, const Path& way_back);
  void OnMessage(const wire::Header& message);
  void OnTimer(absl::Time now);
  void OnFailure(const Hca& hca);
  void OnReturn(uint32_t index);
  void OnFailover(const Hca& hca);
  bool IsFrom(const wire::Header& message, const Path& way_back) const;
  // Nothing unless it is on this adapter.
  std::optional<Summary> SummaryOn(const Hca& hca) const;

  CmFile* file;
  const uint32_t handle;
  uint64_t uid = 0;  // Zero until a request is accepted, and no event goes out meanwhile.
  uint32_t events_reported = 0;
  uint32_t backlog = 0;  // How many more requests may wait to be read.

 private:
  enum class State : uint8_t {
    kIdle,
    kBound,
    kResolvingAddress,  // On a port that has no link.
    kAddressResolved,
    kResolvingRoute,
    kRouteResolved,
    kListening,
    kConnection,  // From here on, `connection_` has the state.
    kRemoved,     // Its adapter has failed.
  };

  // What the two sides have told each other of their QPs.
  struct Agreement {
    uint32_t peer_psn = 0;
    uint8_t responder_resources = 0, initiator_depth = 0;
    uint8_t retry_count = 0, rnr_retry = 0;
    uint8_t ack_timeout = 0;
  };

  struct AwaitedLink {
    Hca* hca = nullptr;
    Address to;
    absl::Time deadline;
  };

  bool is_datagram() const { return qp_type_ == IBV_QPT_UD; }
  uint64_t Service(uint16_t port) const { return uint64_t{port_space_} << 16 | port; }
  Hca* AdapterFor(const Address& local) const;
  Hca* FirstThatIsUp() const;
  void AwaitLink(absl::Time now);
  void FinishResolving(Hca& hca, const Address& to);
  void StartListening(Hca& hca);
  int ErrnoOfClash() const;
  void ClaimPort(const std::vector<Hca*>& adapters, uint16_t port);
  void ReleasePort();
  void Notify(rdma_cm_event_type type, int status = 0, const abi::Parameters& parameters = {});

  void AskAdministrator(const mad::Mad& query,
                        std::function<void(Id&, const mad::Mad&, int error)> done);
  void AskForPath();
  void NotifyJoined(const Path& path, uint64_t group_uid, uint32_t group_handle, int error);

  wire::IpHeader MakeIpHeader() const;
  wire::Request MakeRequest(const abi::rdma_ucm_conn_param& parameters) const;
  Connection NewConnection() const;
  // Takes a step that the program has asked for. If its message cannot be sent, nothing changes.
  void Command(absl::FunctionRef<Connection::Actions(Connection&)> step);
  // `cause` is the message that has led to the actions, if one has.
  void Perform(const Connection::Actions& actions, const wire::Header& cause = {});
  // The peer's request or reply as the program gets it, once it is in `agreed_`.
  template <class Message>
  abi::Parameters DescribeOffer(const Message& message, Bytes private_data) const;
  void TakeTerms(const wire::Request& request);
  void OnReply(const wire::Reply& reply);
  void OnSidrReply(const wire::SidrReply& reply);

  Manager& manager_;
  const uint16_t port_space_;
  uint8_t qp_type_;
  State state_ = State::kIdle;
  Address local_, peer_;
  Hca* hca_ = nullptr;         // Null while it is bound to every adapter.
  std::vector<Hca*> claimed_;  // Where it holds its port.
  AwaitedLink awaited_link_;   // In kResolvingAddress.
  Path path_;
  bool has_route_ = false, reuses_address_ = false, is_one_family_ = false;
  std::optional<uint8_t> type_of_service_, ack_timeout_;
  uint32_t qkey_;

  uint32_t local_id_ = 0;
  const uint32_t psn_;
  uint32_t qpn_ = 0;
  Agreement agreed_;
  Connection connection_{{}};  // Idle until the id is in kConnection.
};

}  // namespace wick::shim::cm
