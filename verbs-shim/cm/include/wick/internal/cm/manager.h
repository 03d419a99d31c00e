// All of a process's ids, their ports, and the way from a message to its id.
#pragma once

#include <random>

#include "wick/internal/cm/id.h"
#include "wick/internal/os/waiting.h"

namespace wick::shim::cm {

class Manager {
 public:
  explicit Manager(Kernel& kernel) : kernel_(kernel), next_connection_(Random()) {}

  Id& Create(CmFile& file, uint16_t port_space, uint8_t qp_type);
  Id* Find(uint32_t handle) const;
  void Destroy(Id& id);
  void DestroyAllOf(const CmFile& file);
  uint32_t NewHandle() { return next_handle_++; }

  // For the helper threads.
  std::vector<Id::Summary> Summarize(const Hca& hca) const;
  void FireTimers();
  void OnFailure(const Hca& hca);
  // The card of the adapter with this index has come back.
  void OnReturn(uint32_t index);
  // An active-backup bond has changed its port.
  void OnFailover(const Hca& hca);

  // For ids.
  bool Claim(Hca& hca, uint64_t service, Id& id, bool may_share);
  void Release(Hca& hca, uint64_t service, Id& id);
  // Whether `id` may share the port with every other id that holds it.
  bool IsAlone(Hca& hca, uint64_t service, const Id& id);
  // This process's ids that hold the port, on any adapter.
  std::vector<const Id*> HoldersOf(uint64_t service) const;
  uint32_t NewConnection(const Hca& hca, Id& id);
  void Forget(uint32_t local_id) { connections_.erase(local_id); }
  ManagementQp& ManagementQpOf(Hca& hca);
  Kernel& kernel() const { return kernel_; }
  uint32_t Random() { return random_(); }
  static absl::Time Now() { return internal::MonotonicNow(); }

 private:
  // False if it is for no id.
  bool OnMessage(Hca& hca, const wire::Header& message, const Path& way_back);
  Id* FindConnection(const wire::Header& message, const Path& way_back) const;
  bool OnRequest(Hca& hca, const wire::Header& request, const Path& way_back);

  Kernel& kernel_;
  std::mt19937 random_{std::random_device()()};
  uint32_t next_handle_ = 0, next_connection_;
  std::map<std::pair<const Hca*, uint64_t>, std::vector<Id*>> ports_;
  std::map<uint32_t, Id*> connections_;  // By their communication id.
  std::map<uint32_t, std::unique_ptr<Id>> ids_;
};

inline Manager& ManagerOf(Kernel& kernel) { return kernel.layers.Get<Manager>(kernel); }

// The IP header at the start of the private data of a REQ or a SIDR request.
wire::IpHeader IpHeaderOf(const wire::Header& request);

}  // namespace wick::shim::cm
