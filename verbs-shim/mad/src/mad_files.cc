#include "wick/internal/mad/mad_files.h"

#include <fcntl.h>
#include <sys/socket.h>

#include "absl/cleanup/cleanup.h"
#include "wick/internal/mad/management_port.h"

namespace wick::shim {
namespace {

// A node has one subnet manager, so its process claims this service id as if it were a port of
// rdma_cm. No real port has this number.
constexpr uint64_t kManagerService = ~uint64_t{0};

template <class Request>
MadAgents::Agent AgentOf(const Request& request, uint32_t oui) {
  const auto words = fw::Load<std::array<uint64_t, 2>>(request.method_mask);
  const auto methods = std::bitset<128>(words[1]) << 64 | std::bitset<128>(words[0]);
  return {request.qpn,
          request.mgmt_class,
          request.mgmt_class_version,
          mad::HasOui(request.mgmt_class) ? oui : 0,
          request.mgmt_class != 0 ? methods : 0,
          request.rmpp_version != 0,
          {}};
}

}  // namespace

MadFile::MadFile(Hca& hca, UniqueFd& theirs)
    : SocketFile(kDeviceMode, theirs), hca_(hca), agents_(ManagementPort::Of(hca).agents) {
  UniqueFd copy(fcntl(ours_.get(), F_DUPFD_CLOEXEC, 0));
  Require(copy.valid(), EMFILE, "too many files are open");
  wake_up_ = std::make_shared<PrivateFd>(std::move(copy));
}

MadFile::~MadFile() {
  for (const uint32_t number : numbers_) agents_.Unregister(number);
}

void MadFile::Control(uint32_t request, uint64_t argument) {
  const UserMemory& user = hca_.kernel.user;
  if (request == IB_USER_MAD_ENABLE_PKEY) {
    Require(!has_had_agents_, "P_Key indexes must be enabled before any agent is registered");
    has_pkey_index_ = true;
  } else if (request == IB_USER_MAD_REGISTER_AGENT) {
    const auto in = user.Read<ib_user_mad_reg_req>(argument);
    Register(argument, AgentOf(in, in.oui[0] << 16 | in.oui[1] << 8 | in.oui[2]));
  } else if (request == IB_USER_MAD_REGISTER_AGENT2) {
    auto in = user.Read<ib_user_mad_reg_req2>(argument);
    if ((in.flags & ~IB_USER_MAD_REG_FLAGS_CAP) != 0) {
      in.flags = IB_USER_MAD_REG_FLAGS_CAP;
      user.Write(argument, fw::AsBytes(in));
      Refuse(EINVAL, "the registration has unknown flags");
    }
    if (in.flags & IB_USER_MAD_USER_RMPP) in.rmpp_version = 0;
    if (!has_had_agents_) has_pkey_index_ = true;
    Register(argument, AgentOf(in, in.oui));
  } else {
    Require(request == IB_USER_MAD_UNREGISTER_AGENT, ENOTTY, "umad has no ioctl %#x", request);
    const auto id = user.Read<uint32_t>(argument);
    Require(id < numbers_.size() && numbers_[id] != 0, "agent %d is not registered", id);
    agents_.Unregister(std::exchange(numbers_[id], 0));
  }
}

void MadFile::Register(uint64_t id_address, MadAgents::Agent agent) {
  const auto id = static_cast<uint32_t>(std::ranges::find(numbers_, 0U) - numbers_.begin());
  Require(id < numbers_.size(), ENOMEM, "a descriptor has at most %d agents", numbers_.size());
  hca_.kernel.user.Write(id_address, fw::AsBytes(id));
  agent.receive = std::bind_front(&MadFile::Queue, this, id);
  numbers_[id] = agents_.Register(std::move(agent));
  has_had_agents_ = true;
}

void MadFile::Wake(const WakeUp& wake_up) {
  send(wake_up->get(), "!", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

MadFile::WakeUp MadFile::Send(uint64_t bytes, size_t size) {
  Require(size >= header_size() + mad::kRmppHeaderEnd && size <= SSIZE_MAX,
          "the datagram is shorter than its headers");
  Require(!hca_.has_failed(), ENODEV, "the adapter has failed");
  std::vector<uint8_t> all(size);
  hca_.kernel.user.Read(bytes, all);
  const auto header = fw::Load<ib_user_mad_hdr_old>(all.data());
  Require(header.id < numbers_.size() && numbers_[header.id] != 0, EIO,
          "agent %d is not registered", header.id);
  all.erase(all.begin(), all.begin() + static_cast<ptrdiff_t>(header_size()));
  const Path path = {.dgid = fw::Load<Gid>(header.gid),
                     .dlid = fw::Be16(header.lid),
                     .flow_label = fw::Be32(header.flow_label),
                     .gid_index = header.gid_index,
                     .is_global = header.grh_present != 0,
                     .service_level = header.sl,
                     .traffic_class = header.traffic_class,
                     .hop_limit = header.hop_limit};
  const bool was_empty = waiting_.empty();
  is_sending_ = true;
  const absl::Cleanup end = [this] { is_sending_ = false; };
  agents_.Send(numbers_[header.id],
               {path, fw::Be32(header.qpn), fw::Be32(header.qkey), std::move(all)},
               absl::Milliseconds(header.timeout_ms), header.retries);
  return was_empty && !waiting_.empty() ? wake_up_ : nullptr;
}

void MadFile::Queue(uint32_t id, const MadAgents::Message& message, int error) {
  constexpr size_t kMostWaiting = 200'000;
  if (waiting_.size() == kMostWaiting) return;
  Waiting& added = waiting_.emplace_back(Waiting{{}, message.bytes});
  if (error != 0) added.bytes.resize(mad::kHeaderBytes);
  ib_user_mad_hdr& header = added.header;
  header.id = id;
  header.status = error;
  header.length = header_size() + added.bytes.size();
  header.qpn = fw::Be32(message.qpn);
  header.lid = fw::Be16(message.path.dlid);
  header.sl = message.path.service_level;
  header.grh_present = message.path.is_global;
  header.gid_index = message.path.gid_index;
  header.hop_limit = message.path.hop_limit;
  fw::Store(header.gid, message.path.dgid);
  if (waiting_.size() == 1 && !is_sending_) Wake(wake_up_);
}

// A message that does not fit stays, and its first packet tells the program how long it is.
size_t MadFile::Read(int fd, uint64_t bytes, size_t size) {
  Require(size >= header_size(), "the buffer has no room for a header");
  const absl::Cleanup take_token = [&] {
    if (char token = 0; waiting_.empty()) recv(fd, &token, 1, MSG_DONTWAIT);
  };
  if (waiting_.empty()) Answer(EAGAIN);
  const auto& [header, message] = waiting_.front();
  const size_t length = header.length;
  const size_t given = size >= length ? message.size() : mad::kBytes;
  Require(size >= header_size() + given, "the buffer has no room for a datagram");
  std::vector<uint8_t> all(header_size() + given);
  std::copy_n(message.begin(), given,
              std::copy_n(fw::AsBytes(header).begin(), header_size(), all.begin()));
  hca_.kernel.user.Write(bytes, all);
  if (size < length) Answer(ENOSPC);
  waiting_.pop_front();
  return length;
}

ManagerFile::ManagerFile(Hca& hca, UniqueFd& theirs) : SocketFile(kDeviceMode, theirs), hca_(hca) {
  const uint32_t mask = hca.Call(fw::QueryHcaVportContext()).hca_vport_context().cap_mask1();
  if ((mask & mad::kIsManager) != 0 || !hca.backend().ClaimService(kManagerService)) {
    Fail(EAGAIN, "a subnet manager runs on this node already");
  }
  absl::Cleanup undo = [&] { hca.backend().ReleaseService(kManagerService); };
  SetFlag(true);
  std::move(undo).Cancel();
}

ManagerFile::~ManagerFile() {
  try {
    SetFlag(false);
  } catch (const Errno&) {
    // The adapter has failed, and its flags with it.
  }
  hca_.backend().ReleaseService(kManagerService);
}

void ManagerFile::SetFlag(bool is_manager) const {
  hca_.Call(fw::ModifyHcaVportContext()
                .set_port_num(fw::kOwnPort)
                .set_hca_vport_context(fw::HcaVportContext()
                                           .set_cap_mask1_field_select(mad::kIsManager)
                                           .set_cap_mask1(is_manager ? mad::kIsManager : 0)));
}

}  // namespace wick::shim
