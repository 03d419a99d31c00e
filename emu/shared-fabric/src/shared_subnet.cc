#include "wick/internal/shared_fabric/shared_subnet.h"

#include "absl/strings/str_format.h"
#include "whole_file.h"
#include "wick/status_macros.h"

namespace wick::emu::internal {
namespace {

constexpr std::string_view kWhat = "the subnet's tables";

}  // namespace

absl::StatusOr<std::unique_ptr<SharedSubnet>> SharedSubnet::Create(const Topology& topology) {
  WICK_ASSIGN_OR_RETURN(UniqueFd memory,
                        wick::internal::MakeMemoryFile("wick-subnet", BytesFor(topology), 1));
  WICK_ASSIGN_OR_RETURN(auto mapping, MapWholeFile(memory, kWhat));
  std::unique_ptr<SharedSubnet> subnet(new SharedSubnet(std::move(mapping), topology));
  subnet->memory = std::move(memory);
  return subnet;
}

absl::StatusOr<std::unique_ptr<SharedSubnet>> SharedSubnet::Map(const ServiceClient& service) {
  WICK_ASSIGN_OR_RETURN(const Message reply, service.Exchange(Message::Of(message::MapSubnet{})));
  if (!reply.Body<message::MapSubnet::Reply>().exists) return nullptr;
  WICK_RETURN_IF_ERROR(reply.ExpectFds(1));
  WICK_ASSIGN_OR_RETURN(auto mapping, MapWholeFile(reply.fds[0], kWhat));
  return std::unique_ptr<SharedSubnet>(new SharedSubnet(std::move(mapping)));
}

absl::Status SharedSubnet::CheckPort(u32 port_id) const {
  const u32 node = wick::internal::NodeOfPortId(port_id);
  if (node - 1 >= adapter_count()) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "there is no node %d; the topology's nodes go from 1 to %d", node, adapter_count()));
  }
  const u32 index = wick::internal::IndexOfPortId(wick::internal::PhysicalPortId(port_id));
  if (index == 0 || index < CablesOf(node)) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrFormat("the fabric has no cable for port %d of node %d; start it with enough "
                      "--ports and --cards, or "
                      "on a topology that cables them",
                      index + 1, node));
}

}  // namespace wick::emu::internal
