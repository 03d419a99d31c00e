// What rtnetlink says of a link's relatives: its PCI function, its bond, and its virtual functions.
#pragma once

#include "wick/internal/netlink/message.h"
#include "wick/internal/view/adapter_view.h"

namespace wick::shim::netlink {

// The interface index of the bond that it is in, or zero.
uint32_t MasterOf(const AdapterView& view);
void DescribeRelatives(const AdapterView& view, bool lists_virtual_functions, Builder& link);

}  // namespace wick::shim::netlink
