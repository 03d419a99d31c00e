// The files of sysfs whose text changes while a run lasts: a port's state, its counters, and the
// settings of the network device. Their names are paths under the PCI function's folder.
#pragma once

#include <map>

#include "wick/internal/view/adapter_view.h"

namespace wick::shim {

// Without the line's end.
using FileTexts = std::map<std::string, std::string>;

// Under the root of the tree.
std::string FunctionFolder(const Settings::Adapter& adapter);
// Under the function's folder, each with a slash at its end.
std::string PortFolder(const AdapterView& view);
std::string InterfaceFolder(const AdapterView& view);

absl::StatusOr<FileTexts> ReadLiveFiles(const AdapterView& view);
// Nothing if the fabric does not know that file, as for the port of a real adapter.
absl::StatusOr<std::optional<std::string>> ReadLiveFile(const AdapterView& view,
                                                        const std::string& name);

// As sysfs and ip write a hardware address.
std::string HardwareAddress(Bytes address);

}  // namespace wick::shim
