// XRC domains, which are shared within a process by the inode of a file.
#pragma once

#include "wick/internal/uverbs/objects.h"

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
  explicit XrcDomains(const Hca& hca) : hca_(hca) {}

  // `fd` may be -1, for a domain of the caller's own.
  std::shared_ptr<XrcDomain> Open(int fd, int flags);

 private:
  const Hca& hca_;
  std::map<Inode, std::weak_ptr<XrcDomain>> by_inode_;
};

}  // namespace wick::shim
