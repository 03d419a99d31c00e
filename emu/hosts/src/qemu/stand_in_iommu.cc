#include "qemu/stand_in_iommu.h"

#include <linux/pci_regs.h>

#include <numeric>

namespace wick::emu::internal {
namespace {

// Where microvm has its config space, and the last page of its window for 32-bit BARs. The guest
// places its own BARs from the other end.
constexpr uint64_t kConfigSpaceAddress = 0xe000'0000;
constexpr uint32_t kRegisterAddress = 0xdfff'f000;

// The registers, with the names that Linux's drivers/iommu/intel/iommu.h has for them.
constexpr uint32_t kVer = 0x00, kCap = 0x08, kEcap = 0x10, kGcmd = 0x18, kGsts = 0x1c;
constexpr uint32_t kRtaddr = 0x20, kCcmd = 0x28, kFsts = 0x34;
// The capability registers say where these are, in units of 16 bytes.
constexpr uint32_t kInvalidation = 0x100, kIotlb = kInvalidation + 8, kFaultRecords = 0x200;

constexpr uint32_t kVersion1 = 0x10, kAddressBits = 48;
constexpr uint64_t kManyDomains = 6, kFourLevels = 1 << 10, kLargePages = uint64_t{3} << 34;
constexpr uint64_t kCapabilities = kManyDomains | kFourLevels | (kAddressBits - 1) << 16 |
                                   uint64_t{kFaultRecords / 16} << 24 | kLargePages;
constexpr uint64_t kCoherentWalks = 1, kPassThroughContexts = 1 << 6;
constexpr uint64_t kExtendedCapabilities =
    kCoherentWalks | kPassThroughContexts | kInvalidation / 16 << 8;

// A command's bit and its status bit are in the same place.
constexpr uint32_t kTranslate = 1U << 31, kSetRootTable = 1U << 30;
// The busy bit is clear, and the granularity that was applied is "global".
constexpr uint64_t kContextsInvalidated = uint64_t{1} << 59, kIotlbInvalidated = uint64_t{1} << 57;

struct [[gnu::packed]] DmarTable {
  char signature[4] = {'D', 'M', 'A', 'R'};
  uint32_t length = sizeof(DmarTable);
  uint8_t revision = 1;
  uint8_t checksum = 0;
  char oem[6] = "WICK";
  char oem_table[8] = "IOMMU";
  uint32_t oem_revision = 1;
  char creator[4] = {'W', 'I', 'C', 'K'};
  uint32_t creator_revision = 1;
  uint8_t last_address_bit = kAddressBits - 1;
  uint8_t flags_and_reserved[11] = {};
  // One hardware unit, whose length counts its scope.
  uint16_t unit_type = 0, unit_length = 24;
  uint8_t unit_flags = 0, unit_size = 0;
  uint16_t segment = 0;
  uint64_t registers = kRegisterAddress;
  // The unit's scope: one PCI endpoint.
  uint8_t scope_type = 1, scope_length = 8;
  uint8_t scope_reserved[3] = {};
  uint8_t bus = 0, slot = 0, function = 0;
};
static_assert(sizeof(DmarTable) == 72);

}  // namespace

std::string StandInIommu::AcpiTable(uint32_t adapter_slot) {
  DmarTable table;
  table.slot = adapter_slot;
  const Bytes bytes = fw::AsBytes(table);
  table.checksum = -std::accumulate(bytes.begin(), bytes.end(), 0);
  return {bytes.begin(), bytes.end()};
}

Vtd::Registers StandInIommu::registers() const { return {status_, root_table_, 0}; }

// QEMU sizes the BARs by these accesses. To the guest, vendor 0 means that the slot is empty.
uint32_t StandInIommu::ConfigRead(uint32_t offset, uint32_t /*size*/) {
  return offset == PCI_BASE_ADDRESS_0 ? bar_ : 0;
}

void StandInIommu::ConfigWrite(uint32_t offset, uint32_t /*size*/, uint32_t value) {
  if (offset == PCI_BASE_ADDRESS_0) bar_ = value & ~(kBarBytes - 1);
}

// Nothing is cached and no fault is recorded, so each invalidation is over as soon as it is asked
// for.
void StandInIommu::MemoryRead(uint64_t address, MutableBytes bytes) {
  auto shown = written_;
  fw::Store(&shown[kVer], kVersion1);
  fw::Store(&shown[kCap], kCapabilities);
  fw::Store(&shown[kEcap], kExtendedCapabilities);
  fw::Store(&shown[kGsts], status_);
  fw::Store(&shown[kCcmd], kContextsInvalidated);
  fw::Store(&shown[kFsts], uint32_t{0});
  fw::Store(&shown[kIotlb], kIotlbInvalidated);
  std::copy_n(&shown[address % kBarBytes], bytes.size(), bytes.begin());
}

void StandInIommu::MemoryWrite(uint64_t address, Bytes bytes) {
  std::ranges::copy(bytes, &written_[address % kBarBytes]);
  if (address % kBarBytes != kGcmd) return;
  const auto command = fw::Load<uint32_t>(&written_[kGcmd]);
  if ((command & kSetRootTable) != 0) root_table_ = fw::Load<uint64_t>(&written_[kRtaddr]);
  status_ = (status_ & kSetRootTable) | (command & (kTranslate | kSetRootTable));
}

// No firmware sets up a hidden device, so its BAR is placed from here, before the guest starts.
void StandInIommu::Reset() {
  written_ = {};
  status_ = 0;
  const uint64_t config = kConfigSpaceAddress + (kSlot << 15);
  qtest_.Write32(config + PCI_BASE_ADDRESS_0, kRegisterAddress);
  qtest_.Write32(config + PCI_COMMAND, PCI_COMMAND_MEMORY);
}

}  // namespace wick::emu::internal
