// For LD_PRELOAD: gives wick a device called `mine`, as docs/vfio-user.md shows.
#include "wick/devices.h"
#include "wick/emu/virtual_host.h"

namespace {

absl::StatusOr<std::unique_ptr<wick::PciFunction>> OpenMine(std::string_view /*settings*/) {
  wick::emu::AdapterOptions adapter;
  adapter.profile.board_id = "MINE";
  const auto host = wick::emu::VirtualHost::Create({});
  return host->Open(host->AddNode({adapter}));
}

const absl::Status kRegistered = wick::RegisterDevice("mine", OpenMine);

}  // namespace
