// What a program may change on an adapter's network device, alike by ioctl and by rtnetlink.
#pragma once

#include "wick/internal/view/adapter_view.h"

namespace wick::shim {

// Each throws the errno of a change that the network device cannot take.
InterfaceChange ChangeOfFlags(const AdapterView& view, const Interface& interface, uint32_t wanted);
void RequireSameHardwareAddress(const AdapterView& view, const Interface& interface, Bytes wanted);
[[noreturn]] void RefuseOtherChanges(const AdapterView& view);

}  // namespace wick::shim
