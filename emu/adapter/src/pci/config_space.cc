#include "wick/internal/adapter/config_space.h"

#include <linux/pci_regs.h>

#include "pci/vendor_gateway.h"
#include "wick/fw/bar.h"
#include "wick/internal/adapter/card.h"

namespace wick::emu::internal {
namespace {

constexpr uint32_t kExpress = 0x60;
constexpr uint32_t kInfiniBandClass = 0x020700, kEthernetClass = 0x020000;
constexpr uint32_t kMultiFunction = 0x80;

}  // namespace

ConfigSpace::ConfigSpace(const AdapterConfig& config, Bus& bus)
    : bus_(bus), vectors_(config.options.profile.completion_vectors + 1) {
  Define(PCI_VENDOR_ID, 2, config.options.profile.vendor_id);
  Define(PCI_DEVICE_ID, 2, config.options.profile.device_id);
  Define(PCI_COMMAND, 2, 0, PCI_COMMAND_MEMORY | PCI_COMMAND_MASTER | PCI_COMMAND_INTX_DISABLE);
  Define(PCI_STATUS, 2, PCI_STATUS_CAP_LIST);
  Define(PCI_CLASS_PROG, 3, config.link == LinkType::kRoce ? kEthernetClass : kInfiniBandClass);
  Define(PCI_CACHE_LINE_SIZE, 1, 0, 0xff);
  Define(PCI_HEADER_TYPE, 1, PortsOf(config) > 1 && !config.virtual_function ? kMultiFunction : 0);
  Define(PCI_BASE_ADDRESS_0, 4, PCI_BASE_ADDRESS_MEM_TYPE_64 | PCI_BASE_ADDRESS_MEM_PREFETCH,
         ~(Adapter::kBarBytes - 1));
  Define(PCI_BASE_ADDRESS_1, 4, 0, ~0U);
  Define(PCI_SUBSYSTEM_VENDOR_ID, 2, config.options.profile.vendor_id);
  Define(PCI_CAPABILITY_LIST, 1, kExpress);
  Define(PCI_INTERRUPT_LINE, 1, 0, 0xff);

  Define(kExpress, 2, PCI_CAP_ID_EXP | kMsixCapability << 8);
  Define(kExpress + PCI_EXP_FLAGS, 2, 2 | PCI_EXP_TYPE_ENDPOINT << 4);
  Define(kExpress + PCI_EXP_DEVCAP, 4, PCI_EXP_DEVCAP_FLR | PCI_EXP_DEVCAP_RBER);
  Define(kExpress + PCI_EXP_DEVCTL, 2, PCI_EXP_DEVCTL_READRQ_512B, ~PCI_EXP_DEVCTL_BCR_FLR);
  Define(kExpress + PCI_EXP_LNKCAP, 4, PCI_EXP_LNKCAP_SLS_16_0GB | 16 << 4);
  Define(kExpress + PCI_EXP_LNKSTA, 2, PCI_EXP_LNKSTA_CLS_16_0GB | 16 << 4);
  Define(kExpress + PCI_EXP_LNKCAP2, 4,
         PCI_EXP_LNKCAP2_SLS_2_5GB | PCI_EXP_LNKCAP2_SLS_5_0GB | PCI_EXP_LNKCAP2_SLS_8_0GB |
             PCI_EXP_LNKCAP2_SLS_16_0GB);

  Define(kMsixCapability, 2, PCI_CAP_ID_MSIX | VendorGateway::kStart << 8);
  Define(kMsixCapability + PCI_MSIX_FLAGS, 2, vectors() - 1,
         PCI_MSIX_FLAGS_ENABLE | PCI_MSIX_FLAGS_MASKALL);
  Define(kMsixCapability + PCI_MSIX_TABLE, 4, kMsixTable);
  Define(kMsixCapability + PCI_MSIX_PBA, 4, kMsixPending);

  Define(VendorGateway::kStart, 3, PCI_CAP_ID_VNDR | VendorGateway::kBytes << 16);
  if (config.options.virtual_functions != 0) DefineSriov(config);
  Reset();
}

// The virtual functions follow the card's physical ones on the bus, port after port.
void ConfigSpace::DefineSriov(const AdapterConfig& config) {
  constexpr uint32_t kSriov = kSriovCapability, kVersion = 1, kPagesOf4Kib = 1;
  const uint32_t total = config.options.virtual_functions;
  Define(kSriov, 4, PCI_EXT_CAP_ID_SRIOV | kVersion << 16);
  Define(kSriov + PCI_SRIOV_CTRL, 2, 0, PCI_SRIOV_CTRL_VFE | PCI_SRIOV_CTRL_MSE);
  Define(kSriov + PCI_SRIOV_INITIAL_VF, 2, total);
  Define(kSriov + PCI_SRIOV_TOTAL_VF, 2, total);
  Define(kSriov + PCI_SRIOV_NUM_VF, 2, 0, 0xffff);
  Define(kSriov + PCI_SRIOV_FUNC_LINK, 1, config.port);
  Define(kSriov + PCI_SRIOV_VF_OFFSET, 2, PortsOf(config) + config.port * (total - 1));
  Define(kSriov + PCI_SRIOV_VF_STRIDE, 2, 1);
  Define(kSriov + PCI_SRIOV_VF_DID, 2, AsVirtualFunction(config.options.profile).device_id);
  Define(kSriov + PCI_SRIOV_SUP_PGSIZE, 4, kPagesOf4Kib);
  Define(kSriov + PCI_SRIOV_SYS_PGSIZE, 4, kPagesOf4Kib);
}

uint32_t ConfigSpace::virtual_functions() const {
  if ((Read(kSriovCapability + PCI_SRIOV_CTRL, 2) & PCI_SRIOV_CTRL_VFE) == 0) return 0;
  return std::min(Read(kSriovCapability + PCI_SRIOV_NUM_VF, 2),
                  Read(kSriovCapability + PCI_SRIOV_TOTAL_VF, 2));
}

void ConfigSpace::Define(uint32_t offset, uint32_t size, uint32_t value, uint32_t writable) {
  std::memcpy(&at_reset_[offset], &value, size);
  std::memcpy(&writable_[offset], &writable, size);
}

void ConfigSpace::Reset() {
  bytes_ = at_reset_;
  vectors_.assign(vectors_.size(), Vector{});
}

uint32_t ConfigSpace::Read(uint32_t offset, uint32_t size) const {
  if (size > 4 || offset > bytes_.size() - size) return ~0U;
  uint32_t value = 0;
  std::memcpy(&value, bytes_.data() + offset, size);
  return value;
}

bool ConfigSpace::Write(uint32_t offset, uint32_t size, uint32_t value) {
  if (size > 4 || offset > bytes_.size() - size) return false;
  bool reset = false;
  for (uint32_t at = offset; at < offset + size; ++at, value >>= 8) {
    bytes_[at] = (bytes_[at] & ~writable_[at]) | (value & writable_[at]);
    reset |= at == kExpress + PCI_EXP_DEVCTL + 1 && (value << 8 & PCI_EXP_DEVCTL_BCR_FLR) != 0;
  }
  for (Vector& vector : vectors_) DeliverPending(vector);
  return reset;
}

bool ConfigSpace::memory_enabled() const { return bytes_[PCI_COMMAND] & PCI_COMMAND_MEMORY; }
bool ConfigSpace::bus_master() const { return bytes_[PCI_COMMAND] & PCI_COMMAND_MASTER; }
uint64_t ConfigSpace::bar_address() const {
  return fw::Load<uint64_t>(&bytes_[PCI_BASE_ADDRESS_0]) & PCI_BASE_ADDRESS_MEM_MASK;
}

uint32_t ConfigSpace::ReadMsix(uint32_t bar_offset) const {
  if (bar_offset < kMsixPending) {
    const uint32_t index = (bar_offset - kMsixTable) / PCI_MSIX_ENTRY_SIZE;
    return index < vectors() ? vectors_[index].entry[bar_offset / 4 % 4] : 0;
  }
  const uint32_t first = (bar_offset - kMsixPending) * 8;
  uint32_t bits = 0;
  for (uint32_t bit = 0; bit < 32 && first + bit < vectors(); ++bit) {
    bits |= (vectors_[first + bit].pending ? 1U : 0U) << bit;
  }
  return bits;
}

void ConfigSpace::WriteMsix(uint32_t bar_offset, uint32_t value) {
  const uint32_t index = (bar_offset - kMsixTable) / PCI_MSIX_ENTRY_SIZE;
  if (index >= vectors()) return;
  vectors_[index].entry[bar_offset / 4 % 4] = value;
  DeliverPending(vectors_[index]);
}

void ConfigSpace::Raise(uint32_t vector) {
  if ((Read(kMsixCapability + PCI_MSIX_FLAGS, 2) & PCI_MSIX_FLAGS_ENABLE) == 0) return;
  vectors_[vector].pending = true;
  DeliverPending(vectors_[vector]);
}

void ConfigSpace::DeliverPending(Vector& vector) {
  if (!vector.pending || !bus_master()) return;
  const uint32_t flags = Read(kMsixCapability + PCI_MSIX_FLAGS, 2);
  const auto [low, high, data, control] = vector.entry;
  if ((flags & (PCI_MSIX_FLAGS_ENABLE | PCI_MSIX_FLAGS_MASKALL)) != PCI_MSIX_FLAGS_ENABLE ||
      (control & PCI_MSIX_ENTRY_CTRL_MASKBIT) != 0) {
    return;
  }
  vector.pending = false;
  bus_.Interrupt(uint64_t{high} << 32 | low, data);
}

}  // namespace wick::emu::internal
