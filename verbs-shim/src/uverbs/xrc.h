// XRC domains, which are shared within a process by the inode of a file.
#pragma once

#include "uverbs/objects.h"

namespace wick::shim {

class XrcDomain {
 public:
  explicit XrcDomain(const Hca& hca);

  std::unique_ptr<FirmwareObject> object;
  const uint32_t number;
  std::map<uint32_t, std::weak_ptr<QueuePair>> targets;
};

class XrcDomains {
 public:
  explicit XrcDomains(Hca& hca) : hca_(hca) {}

  // `fd` may be -1, for a domain of the caller's own.
  std::shared_ptr<XrcDomain> Open(int fd, int flags);
  // An XRC QP's context must name objects that it never uses. This fills them in, as Linux does.
  void AddPlaceholders(bool is_target, fw::QpContext& context);

 private:
  struct Placeholders {
    std::unique_ptr<DmaMemory> memory;
    std::unique_ptr<internal::Domain> pd;
    std::unique_ptr<XrcDomain> domain;
    std::unique_ptr<FirmwareObject> cq, srq;
    uint32_t cqn = 0, srqn = 0;
  };

  std::unique_ptr<Placeholders> MakePlaceholders() const;

  Hca& hca_;
  std::map<Inode, std::weak_ptr<XrcDomain>> by_inode_;
  std::unique_ptr<Placeholders> placeholders_;
};

}  // namespace wick::shim
