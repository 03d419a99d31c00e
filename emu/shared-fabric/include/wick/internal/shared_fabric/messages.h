// What the service of a fabric and its users say to each other, over Unix sockets.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "wick/internal/shared_fabric/directory.h"
#include "wick/private_fd.h"

namespace wick::emu::internal {

using wick::internal::PrivateFd;
using wick::internal::UniqueFd;

// Every message starts with it. Raise it when a message, the directory or the rings change.
inline constexpr uint32_t kFabricVersion = 12;

namespace message {

enum class Kind : uint32_t {
  kRefusal,  // The answer to any request that fails. Its tail says why.
  kDone,
  kDescribe,
  kBeginRun,
  kJoin,
  kCount,
  kReport,
  kClaim,
  kListen,
  kRelease,
  kLeave,
  kDown,
  kRing,
  kManagement,
  kWhoHas,
  kMapSubnet,
  kChangeCable,
  kMoveCard,
  kMapDirectory,
  kFaults,
  kTally,
  kReadTallies,
  kInterface,
  kCensus,
  kLastAcks,
  kFindNode,
};

// Requests, each with the Reply that comes back as kDone.

struct Done {};

struct MemberInfo {
  uint32_t port_id, pid, qps;
  uint16_t is_guest;
  uint16_t listens;  // One of the rdma_cm ports on which it listens. Zero for none.
  char name[16];
};

struct Describe {
  static constexpr Kind kKind = Kind::kDescribe;
  struct Reply {  // A list of MemberInfo follows.
    LinkType link;
    bool has_router;
    bool persistent;
    uint32_t pid;
    bool has_outsiders;  // Users whose PID namespace the service cannot see into.
  };
};

// Fails if the fabric has no such node. Zero asks for the first host.
struct FindNode {
  static constexpr Kind kKind = Kind::kFindNode;
  uint32_t node;
  struct Reply {
    uint32_t node;
    bool is_aggregation_node;
  };
};

// A run is one command and its children. The tail is its faults, a zero byte, and its capture's
// path. Where it has none, those of the fabric's first run apply if that made the fabric persist.
struct BeginRun {
  static constexpr Kind kKind = Kind::kBeginRun;
  uint64_t seed;
  uint32_t persists;
  struct Reply {
    uint32_t run;
  };
};

enum class Role : uint32_t {
  kProcess,
  kGuest,
  kGuestWithUplink,  // Frames for no node go to it.
  kOnOwnAdapter,     // It takes no seat, and reports its counters.
};

// The reply's tail is the faults. With it come the directory, the inbox, and perhaps a socket for
// captured frames.
struct Join {
  static constexpr Kind kKind = Kind::kJoin;
  uint32_t run, port_id;
  Role role;
  struct Reply {
    MemberId id;
    uint32_t block;
    uint64_t seed;
  };
};

// Asks for the totals of all members, past and present, of one port or else of one run.
struct Count {
  static constexpr Kind kKind = Kind::kCount;
  uint32_t port_id, run;
  // In place of the function's traffic: all that has used the port, and nothing that a bond has
  // sent by its other one.
  bool is_of_cable = false;
  struct Reply {
    Totals totals;
    uint64_t processes;
  };
};

struct Report {
  static constexpr Kind kKind = Kind::kReport;
  Totals totals;
  using Reply = Done;
};

// A port of rdma_cm, by its service id, on the caller's function.
struct Claim {
  static constexpr Kind kKind = Kind::kClaim;
  uint64_t service;
  struct Reply {
    bool granted;
  };
};

// Only for the status to show.
struct Listen {
  static constexpr Kind kKind = Kind::kListen;
  uint64_t service;
  using Reply = Done;
};

struct Release {
  static constexpr Kind kKind = Kind::kRelease;
  uint64_t service;
  using Reply = Done;
};

// Completes the run's capture. If that fails, the reply's tail says why. The caller then hangs up.
struct Leave {
  static constexpr Kind kKind = Kind::kLeave;
  struct Reply {
    bool was_last;  // The service is exiting.
  };
};

struct Down {
  static constexpr Kind kKind = Kind::kDown;
  using Reply = Leave::Reply;
};

// The subnet's memory comes with the reply.
struct MapSubnet {
  static constexpr Kind kKind = Kind::kMapSubnet;
  struct Reply {
    bool exists;
  };
};

// The directory's memory comes with the reply.
struct MapDirectory {
  static constexpr Kind kKind = Kind::kMapDirectory;
  using Reply = Done;
};

// The tail names the node. Its ports count from 1.
struct ChangeCable {
  static constexpr Kind kKind = Kind::kChangeCable;
  uint32_t port;
  CableChange change;
  using Reply = Done;
};

// Pulls the card that has this port out of its node, or puts it back.
struct MoveCard {
  static constexpr Kind kKind = Kind::kMoveCard;
  uint32_t port_id;
  bool is_removed;
  using Reply = Done;
};

// The tail has faults for every member. With none, it ends all that there are. The service passes
// it on to each inbox.
struct Faults {
  static constexpr Kind kKind = Kind::kFaults;
  using Reply = Done;
};

// The reply's tail has a line "COUNT NAME" for each tally of the run, or of all runs if that is
// zero.
struct ReadTallies {
  static constexpr Kind kKind = Kind::kReadTallies;
  uint32_t run;
};

// Changes the given settings of a port's network device, and tells the port's members if that
// made a difference. The reply has all of them.
struct Interface {
  static constexpr Kind kKind = Kind::kInterface;
  uint32_t port_id;
  bool is_bond = false;  // It is the device of that port's bond with the next.
  std::optional<uint32_t> mtu{};
  std::optional<bool> is_down{}, is_promiscuous{}, takes_all_multicast{};
  using Reply = InterfaceSettings;
};

// Has each process of a function list its verbs objects. A socket comes with the request, and the
// service passes it on to their inboxes, with `pid` set. Each process sends the same message back
// on that socket, with a memory file. The reply's tail has the ids of the processes that were
// asked.
struct Census {
  static constexpr Kind kKind = Kind::kCensus;
  uint32_t port_id, pid = 0;
};

// What passes through a member's inbox, both ways, with no reply.

// How much more often the fault in the tail has fired, or else kViolations.
struct Tally {
  static constexpr Kind kKind = Kind::kTally;
  static constexpr char kViolations[] = "violations";
  uint64_t more;
};

// Comes with the ring's memory. `peer` is the reader on the way in, and the writer on the way out.
struct NewRing {
  static constexpr Kind kKind = Kind::kRing;
  MemberId peer;
};

// A packet for QP 0 or QP 1 follows, as a record.
struct Management {
  static constexpr Kind kKind = Kind::kManagement;
  MemberId sender = 0;   // Set on the way out, unless the service made the packet.
  uint32_t port_id = 0;  // Set on the way in, if the packet has crossed the subnet already.
};

// A member has gone. Some of its promises follow, each an AckPromise.
struct LastAcks {
  static constexpr Kind kKind = Kind::kLastAcks;
  MemberId member;
  uint32_t port_id, block;
};

// Has uplinks send an ARP request.
struct WhoHas {
  static constexpr Kind kKind = Kind::kWhoHas;
  uint32_t port_id, address;
};

}  // namespace message

struct Message {
  template <class T>
  static Message Of(message::Kind kind, const T& body, Bytes tail = {}) {
    Message made{kind, std::vector<uint8_t>(sizeof(T) + tail.size())};
    // The one byte of an empty body has no value.
    if constexpr (!std::is_empty_v<T>) std::ranges::copy(fw::AsBytes(body), made.bytes.begin());
    std::ranges::copy(tail, made.bytes.begin() + sizeof(T));
    return made;
  }
  template <class T>
  static Message Of(const T& body, Bytes tail = {}) {
    return Of(T::kKind, body, tail);
  }

  // What is missing of the body reads as zero.
  template <class T>
  T Body() const {
    T body{};
    std::copy_n(bytes.begin(), std::min(bytes.size(), sizeof(T)), fw::AsMutableBytes(body).begin());
    return body;
  }
  template <class T>
  Bytes Tail() const {
    return Bytes(bytes).subspan(std::min(bytes.size(), sizeof(T)));
  }
  // Fails if fewer descriptors have come with it, for want of room.
  absl::Status ExpectFds(size_t count) const;

  message::Kind kind{};
  std::vector<uint8_t> bytes{};
  std::vector<UniqueFd> fds{};
  bool has_lost_fds = false;  // The receiver had no room for them.
};

inline Bytes TextBytes(std::string_view text) {
  return {reinterpret_cast<const uint8_t*>(text.data()), text.size()};
}
inline std::string TextOf(Bytes bytes) { return {bytes.begin(), bytes.end()}; }

// Both take the flags of send and recv. With MSG_DONTWAIT they may fail as kDeadlineExceeded. A
// peer that has gone is kUnavailable.
absl::Status SendMessage(int socket, const Message& message, int flags = 0);
absl::StatusOr<Message> ReceiveMessage(int socket, int flags = 0);
// Drops the message that MSG_PEEK has shown.
void SkipMessage(int socket);

// A user's connection to the service. One thread at a time may use it.
class ServiceClient {
 public:
  // `folder` is the fabric's. Fails as kNotFound if no service is there.
  static absl::StatusOr<ServiceClient> Connect(const std::string& folder);
  static absl::StatusOr<UniqueFd> Listen(const std::string& folder);

  absl::StatusOr<Message> Exchange(const Message& request) const;

  template <class Request>
  absl::StatusOr<typename Request::Reply> Call(const Request& request, Bytes tail = {}) const {
    const absl::StatusOr<Message> reply = Exchange(Message::Of(request, tail));
    if (!reply.ok()) return reply.status();
    return reply->Body<typename Request::Reply>();
  }

  // Readable between calls only once the service has gone.
  int fd() const { return socket_.get(); }

 private:
  explicit ServiceClient(UniqueFd socket) : socket_(std::move(socket)) {}

  PrivateFd socket_;
};

// Whether the other end of a socket is this user's.
bool IsSameUser(int socket, uint32_t& pid);

}  // namespace wick::emu::internal
