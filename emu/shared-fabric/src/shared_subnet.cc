#include "wick/internal/shared_fabric/shared_subnet.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include "absl/strings/str_format.h"
#include "wick/status_macros.h"

namespace wick::emu::internal {
namespace {

absl::StatusOr<MutableBytes> MapSubnetFile(const UniqueFd& memory) {
  struct stat file {};
  fstat(memory.get(), &file);
  void* mapped = mmap(nullptr, file.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, memory.get(), 0);
  if (mapped == MAP_FAILED) return absl::ErrnoToStatus(errno, "cannot map the subnet's tables");
  return MutableBytes(static_cast<u8*>(mapped), file.st_size);
}

}  // namespace

absl::StatusOr<std::unique_ptr<SharedSubnet>> SharedSubnet::Create(const Topology& topology) {
  WICK_ASSIGN_OR_RETURN(UniqueFd memory,
                        wick::internal::MakeMemoryFile("wick-subnet", BytesFor(topology), 1));
  WICK_ASSIGN_OR_RETURN(const MutableBytes mapping, MapSubnetFile(memory));
  std::unique_ptr<SharedSubnet> subnet(new SharedSubnet(mapping, topology));
  subnet->memory = std::move(memory);
  return subnet;
}

absl::StatusOr<std::unique_ptr<SharedSubnet>> SharedSubnet::Map(const ServiceClient& service) {
  WICK_ASSIGN_OR_RETURN(const Message reply, service.Exchange(Message::Of(message::MapSubnet{})));
  if (!reply.Body<message::MapSubnet::Reply>().exists) return nullptr;
  if (reply.fds.empty())
    return absl::ResourceExhaustedError("too many files are open; see 'ulimit -n'");
  WICK_ASSIGN_OR_RETURN(const MutableBytes mapping, MapSubnetFile(reply.fds[0]));
  return std::unique_ptr<SharedSubnet>(new SharedSubnet(mapping));
}

SharedSubnet::~SharedSubnet() { munmap(mapping_.data(), mapping_.size()); }

absl::Status SharedSubnet::CheckNode(u32 node) const {
  if (node <= adapter_count()) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrFormat(
      "there is no node %d; the topology's nodes go from 1 to %d", node, adapter_count()));
}

}  // namespace wick::emu::internal
