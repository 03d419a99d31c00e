#include "wick/internal/netdev/changes.h"

#include "wick/internal/core/errors.h"

namespace wick::shim {

InterfaceChange ChangeOfFlags(const AdapterView& view, const Interface& interface,
                              uint32_t wanted) {
  // Linux takes these too. It ignores all others, which only describe the device.
  constexpr uint32_t kOtherSettings = IFF_DEBUG | IFF_NOTRAILERS | IFF_NOARP | IFF_DYNAMIC |
                                      IFF_MULTICAST | IFF_PORTSEL | IFF_AUTOMEDIA;
  const uint32_t changed = wanted ^ interface.flags;
  if (changed & kOtherSettings) RefuseOtherChanges(view);
  InterfaceChange change{};
  if (changed & IFF_UP) change.is_down = (wanted & IFF_UP) == 0;
  if (changed & IFF_PROMISC) change.is_promiscuous = (wanted & IFF_PROMISC) != 0;
  if (changed & IFF_ALLMULTI) change.takes_all_multicast = (wanted & IFF_ALLMULTI) != 0;
  return change;
}

void RequireSameHardwareAddress(const AdapterView& view, const Interface& interface, Bytes wanted) {
  Require(std::ranges::equal(wanted, Bytes(interface.address, interface.address_size)), EOPNOTSUPP,
          "the hardware address of %s follows from its node, which --node chooses",
          view.settings.interface);
}

void RefuseOtherChanges(const AdapterView& view) {
  Refuse(EOPNOTSUPP,
         "of %s, only the MTU, the state, and promiscuous and all-multicast mode can be set",
         view.settings.interface);
}

}  // namespace wick::shim
