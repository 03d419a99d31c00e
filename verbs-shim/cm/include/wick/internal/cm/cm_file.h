// An event channel of rdma_cm. Every command is a write, and it is readable while events wait.
#pragma once

#include "wick/internal/cm/id.h"

namespace wick::shim::cm {

class CmFile final : public SocketFile {
 public:
  struct Event {
    abi::rdma_ucm_event_resp response;
    uint32_t owner;                   // The id that counts it: for a request, the listener.
    std::optional<uint32_t> group{};  // A multicast group counts it too.
  };

  // Puts the program's descriptor in `theirs`.
  CmFile(Kernel& kernel, UniqueFd& theirs);
  ~CmFile() override;

  void Write(int fd, uint64_t bytes, size_t size) override;
  void Post(const Event& event);
  bool HasGroup(uint32_t handle) const { return groups_.contains(handle); }

 private:
  class Command;
  struct Group {
    uint32_t owner;
    uint32_t events_reported = 0;
  };

  void Run(const Command& command);
  Id& Find(uint32_t handle) const;
  void CreateId(const Command& command);
  void DestroyId(const Command& command);
  void GetEvent(const Command& command);
  void WriteEvent(const Command& command);
  void SetOption(const Command& command);
  void JoinGroup(const Command& command);
  void LeaveGroup(const Command& command);
  void Migrate(const Command& command);
  // Keeps as many tokens in the socket as there are events. Only the program's descriptor can take
  // one out.
  void MatchTokens(int fd);

  Kernel& kernel_;
  Manager& manager_;
  std::deque<Event> events_;
  std::map<uint32_t, Group> groups_;
  uint32_t tokens_ = 0;
};

}  // namespace wick::shim::cm
