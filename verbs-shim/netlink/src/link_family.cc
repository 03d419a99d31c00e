#include "link_family.h"

#include <linux/if_bonding.h>
#include <linux/if_link.h>

#include "wick/internal/core/errors.h"

namespace wick::shim::netlink {
namespace {

using Role = Settings::Adapter::Role;

Builder DescribeBond(const AdapterView& view) {
  const bool is_hashed = view.settings.role == Role::kHashedBond;
  Builder bond;
  bond.Put<uint8_t>(IFLA_BOND_MODE, is_hashed ? BOND_MODE_XOR : BOND_MODE_ACTIVEBACKUP)
      .Put<uint32_t>(IFLA_BOND_MIIMON, kBondMonitorMillis);
  if (const LinkState link = Check(view.ReadLink()); !is_hashed && link.has_carrier()) {
    bond.Put<uint32_t>(IFLA_BOND_ACTIVE_SLAVE,
                       view.Other(view.settings.first_child + link.active_port).interface_index());
  }
  return Builder().PutText(IFLA_INFO_KIND, "bond").Nest(IFLA_INFO_DATA, bond);
}

Builder DescribePortOfBond(const AdapterView& view) {
  const AdapterView bond = view.Other(view.settings.parent);
  const LinkState link = Check(bond.ReadLink());
  const uint32_t port = view.index - bond.settings.first_child;
  const bool is_active =
      link.has_link[port] && (bond.settings.role == Role::kHashedBond || link.active_port == port);
  return Builder()
      .PutText(IFLA_INFO_SLAVE_KIND, "bond")
      .Nest(IFLA_INFO_SLAVE_DATA,
            Builder()
                .Put<uint8_t>(IFLA_BOND_SLAVE_STATE,
                              is_active ? BOND_STATE_ACTIVE : BOND_STATE_BACKUP)
                .Put<uint8_t>(IFLA_BOND_SLAVE_MII_STATUS,
                              link.has_link[port] ? BOND_LINK_UP : BOND_LINK_DOWN)
                .PutBytes(IFLA_BOND_SLAVE_PERM_HWADDR, view.settings.mac));
}

Builder DescribeVirtualFunction(const AdapterView& view, uint32_t number) {
  const Interface interface = Check(view.ReadInterface());
  ifla_vf_mac address = {number, {}};
  ifla_vf_broadcast broadcast{};
  std::copy_n(interface.address, interface.address_size, address.mac);
  std::copy_n(interface.broadcast, interface.address_size, broadcast.broadcast);
  Builder info;
  info.Put<ifla_vf_mac>(IFLA_VF_MAC, address)
      .Put<ifla_vf_broadcast>(IFLA_VF_BROADCAST, broadcast)
      .Put<ifla_vf_vlan>(IFLA_VF_VLAN, {number, 0, 0})
      .Put<ifla_vf_tx_rate>(IFLA_VF_TX_RATE, {number, 0})
      .Put<ifla_vf_spoofchk>(IFLA_VF_SPOOFCHK, {number, 0})
      .Put<ifla_vf_link_state>(IFLA_VF_LINK_STATE, {number, IFLA_VF_LINK_STATE_AUTO})
      .Put<ifla_vf_trust>(IFLA_VF_TRUST, {number, 0});
  if (view.settings.is_ethernet) return info;
  for (const uint16_t type : {IFLA_VF_IB_NODE_GUID, IFLA_VF_IB_PORT_GUID}) {
    ifla_vf_guid guid{};
    guid.vf = number;
    guid.guid = view.settings.node_guid;
    info.Put<ifla_vf_guid>(type, guid);
  }
  return info;
}

}  // namespace

uint32_t MasterOf(const AdapterView& view) {
  return view.settings.role == Role::kInBond ? view.Other(view.settings.parent).interface_index()
                                             : 0;
}

void DescribeRelatives(const AdapterView& view, bool lists_virtual_functions, Builder& link) {
  const Settings::Adapter& adapter = view.settings;
  if (adapter.is_bond()) {
    link.Nest(IFLA_LINKINFO, DescribeBond(view));
    return;
  }
  link.PutText(IFLA_PARENT_DEV_NAME, adapter.pci_address).PutText(IFLA_PARENT_DEV_BUS_NAME, "pci");
  if (adapter.role == Role::kInBond) {
    link.Put<uint32_t>(IFLA_MASTER, MasterOf(view)).Nest(IFLA_LINKINFO, DescribePortOfBond(view));
  }
  if (!lists_virtual_functions || adapter.children == 0) return;
  Builder list;
  for (uint32_t i = 0; i < adapter.children; ++i) {
    list.Nest(IFLA_VF_INFO, DescribeVirtualFunction(view.Other(adapter.first_child + i), i));
  }
  link.Put<uint32_t>(IFLA_NUM_VF, adapter.children).Nest(IFLA_VFINFO_LIST, list);
}

}  // namespace wick::shim::netlink
