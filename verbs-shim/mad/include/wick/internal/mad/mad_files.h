// The two devices of libibumad.
#pragma once

#include <rdma/ib_user_mad.h>

#include "wick/internal/mad/agents.h"

namespace wick::shim {

// umadN. It is readable while messages wait.
class MadFile final : public SocketFile {
 public:
  using WakeUp = std::shared_ptr<const PrivateFd>;

  MadFile(Hca& hca, UniqueFd& theirs);
  ~MadFile() override;

  void Control(uint32_t request, uint64_t argument);
  // Sends the program's datagram. If an answer has come at once, it gives the socket that wakes the
  // reader. The caller passes that to Wake once it has let go of the kernel's lock, so that the
  // reader does not wake only to wait for the lock.
  WakeUp Send(uint64_t bytes, size_t size);
  static void Wake(const WakeUp& wake_up);
  size_t Read(int fd, uint64_t bytes, size_t size);

 private:
  struct Waiting {
    ib_user_mad_hdr header;
    std::vector<uint8_t> bytes;
  };

  void Register(uint64_t id_address, MadAgents::Agent agent);
  void Queue(uint32_t id, const MadAgents::Message& message, int error);
  size_t header_size() const {
    return has_pkey_index_ ? sizeof(ib_user_mad_hdr) : sizeof(ib_user_mad_hdr_old);
  }

  Hca& hca_;
  MadAgents& agents_;
  WakeUp wake_up_;
  std::array<uint32_t, 32> numbers_{};  // Of the agents, by the program's ids. Zero is none.
  std::deque<Waiting> waiting_;
  bool has_pkey_index_ = false, has_had_agents_ = false, is_sending_ = false;
};

// issmN. While it is open, the port says that a subnet manager runs on it.
class ManagerFile final : public SocketFile {
 public:
  ManagerFile(Hca& hca, UniqueFd& theirs);
  ~ManagerFile() override;

 private:
  void SetFlag(bool is_manager) const;

  Hca& hca_;
};

}  // namespace wick::shim
