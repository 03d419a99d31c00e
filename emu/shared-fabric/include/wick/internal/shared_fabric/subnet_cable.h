// What a member needs of an InfiniBand fabric's subnet: its port there, and its routes from it.
#pragma once

#include "wick/internal/network/subnet_attachment.h"
#include "wick/internal/network/subnet_routes.h"
#include "wick/internal/shared_fabric/shared_subnet.h"

namespace wick::emu::internal {

struct SubnetCable {
  SubnetCable(std::unique_ptr<SharedSubnet> shared, u32 port_id, MemberId id,
              Management::Hosts hosts)
      : subnet(std::move(shared)),
        management(*subnet, std::move(hosts)),
        attachment{*subnet, management, subnet->PortOf(port_id), id},
        routes(*subnet, attachment.index, subnet->adapter_count()) {
    if (wick::internal::IsVirtualPortId(port_id)) {
      attachment.virtual_guid = wick::internal::NodeGuid(port_id);
    }
  }

  const std::unique_ptr<SharedSubnet> subnet;
  Management management;
  SubnetAttachment attachment;
  SubnetRoutes routes;
};

}  // namespace wick::emu::internal
