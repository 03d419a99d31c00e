// What joins an adapter's port to its place in a subnet.
#pragma once

#include "subnet/management.h"

namespace wick::emu::internal {

struct Attachment {
  SubnetPort& port() const { return subnet.ports[index]; }

  Subnet& subnet;
  Management& management;
  u32 index;
  u32 owner = 0;  // Tells the functions of one port apart.
};

}  // namespace wick::emu::internal
