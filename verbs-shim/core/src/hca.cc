#include "wick/internal/core/hca.h"

#include "wick/internal/objects/hardware_of.h"
#include "wick/internal/view/adapter_view.h"

namespace wick::shim {
namespace {

DeviceOptions OptionsFor(const Settings& settings, uint32_t index) {
  const Settings::Adapter& adapter = settings.adapters[index];
  // An emulated port follows its network device instead.
  const bool sets_mtu =
      settings.has_real_adapter() && adapter.is_ethernet && adapter.mtu != kDefaultEthernetMtu;
  // BlueFlame is off, since the program's doorbells are relayed to the adapter as plain ones.
  return {.roce_address = Ipv4Gid(adapter.address),
          .blueflame = false,
          // The emulator's DMA goes by address, so it follows a remapping by itself.
          .track_remapping = settings.has_real_adapter(),
          .established_events = true,
          .on_warning = Say,
          .mtu = sets_mtu ? std::optional(adapter.mtu) : std::nullopt};
}

internal::PciChannel& OwnedFunctionOf(const internal::Hardware& hardware) {
  Require(hardware.pci != nullptr, ENODEV, "the shim needs a device that the kernel does not own");
  return *hardware.pci;
}

}  // namespace

Hca::Hca(Kernel& owner, uint32_t adapter_index)
    : kernel(owner),
      index(adapter_index),
      backend_(Backend::Open(kernel.run, index, OptionsFor(*kernel.run.settings, index))),
      hardware(internal::HardwareOf(backend_->device())),
      channel(OwnedFunctionOf(hardware)),
      port(*backend_, kernel.run.settings->adapters[index]) {}

bool Hca::has_paging() const {
  return info().paging && (info().tracks_remapping || !hardware.options.track_remapping);
}

std::unique_ptr<DmaMemory> Hca::Pin(uint64_t address, size_t size, size_t alignment) const {
  Require(address % alignment == 0 && address + size > address,
          "the ring or doorbell record at %#x is not aligned to %d bytes, or is empty", address,
          alignment);
  auto pinned = channel.Pin(PointerAt<uint8_t>(address), size);
  Require(!absl::IsInvalidArgument(pinned.status()), EFAULT, "%s", pinned.status().message());
  return Check(std::move(pinned));
}

}  // namespace wick::shim
