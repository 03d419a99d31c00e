#include "qemu/vtd.h"

namespace wick::emu::internal {
namespace {

constexpr uint64_t kRegisterBase = 0xfed90000;  // Fixed on q35.
constexpr uint64_t kGlobalStatus = kRegisterBase + 0x1c;
constexpr uint64_t kRootTableAddress = kRegisterBase + 0x20;
constexpr uint64_t kInterruptTableAddress = kRegisterBase + 0xb8;
constexpr uint64_t kTranslationEnabled = 1U << 31;
constexpr uint64_t kRemappingEnabled = 1U << 25;

constexpr uint64_t kAddressMask = 0x000f'ffff'ffff'f000;
constexpr uint64_t kWideEntryBytes = 16;  // Of context and interrupt entries.
constexpr uint64_t kPresent = 1;
constexpr uint64_t kPassThrough = 2;
constexpr uint64_t kReadable = 1, kWritable = 2, kLargePage = 1 << 7;
constexpr uint32_t kPageBits = 12, kBitsPerLevel = 9;

constexpr uint64_t Bits(uint64_t value, uint32_t high, uint32_t low) {
  return value >> low & ((uint64_t{2} << (high - low)) - 1);
}

}  // namespace

std::optional<Vtd::Registers> Vtd::ReadFromQemu(Qtest& qtest) {
  const auto status = qtest.Read32(kGlobalStatus);
  const auto root_table = qtest.Read64(kRootTableAddress);
  const auto interrupt_table = qtest.Read64(kInterruptTableAddress);
  if (!status || !root_table || !interrupt_table) return std::nullopt;
  return Registers{*status, *root_table, *interrupt_table};
}

bool Vtd::LoadRegisters() {
  if (!registers_) registers_ = read_registers_();
  return registers_.has_value();
}

uint64_t Vtd::Entry(uint64_t table, uint64_t offset) const {
  return memory_.ReadEntry((table & kAddressMask) + offset).value_or(0);
}

std::optional<Vtd::Mapping> Vtd::Translate(uint64_t page_address) {
  if (!LoadRegisters()) return std::nullopt;
  if ((registers_->status & kTranslationEnabled) == 0) return Mapping{page_address, true};
  const uint64_t root = Entry(registers_->root_table, 0);
  if ((root & kPresent) == 0) return std::nullopt;
  const uint64_t context_offset = uint64_t{slot_} * 8 * kWideEntryBytes;
  const uint64_t context = Entry(root, context_offset);
  if ((context & kPresent) == 0) return std::nullopt;
  if (Bits(context, 3, 2) == kPassThrough) return Mapping{page_address, true};
  const uint64_t address_width = Bits(Entry(root, context_offset + 8), 2, 0);
  if (address_width != 1 && address_width != 2) return std::nullopt;
  return Walk(context, address_width + 2, page_address);
}

std::optional<Vtd::Mapping> Vtd::Walk(uint64_t table, uint32_t levels,
                                      uint64_t page_address) const {
  uint32_t shift = kPageBits + levels * kBitsPerLevel;
  if (page_address >> shift != 0) return std::nullopt;
  uint64_t rights = kReadable | kWritable;
  uint64_t entry = table;
  do {
    shift -= kBitsPerLevel;
    entry = Entry(entry, Bits(page_address, shift + kBitsPerLevel - 1, shift) * sizeof(entry));
    rights &= entry;
    if (rights == 0) return std::nullopt;
  } while (shift > kPageBits && (entry & kLargePage) == 0);
  const uint64_t within = (uint64_t{1} << shift) - 1;
  return Mapping{(entry & kAddressMask & ~within) | (page_address & within),
                 (rights & kWritable) != 0};
}

std::optional<Msi> Vtd::Remap(Msi message) {
  if (!LoadRegisters()) return std::nullopt;
  const bool remappable = Bits(message.address, 4, 4);
  if ((registers_->status & kRemappingEnabled) == 0 || !remappable) return message;

  uint64_t index = Bits(message.address, 19, 5) | Bits(message.address, 2, 2) << 15;
  const bool has_subhandle = Bits(message.address, 3, 3);
  if (has_subhandle) index += Bits(message.data, 15, 0);
  const uint64_t table = registers_->interrupt_table;
  if (index >= uint64_t{2} << Bits(table, 3, 0)) return std::nullopt;
  const uint64_t entry = Entry(table, index * kWideEntryBytes);
  if ((entry & kPresent) == 0) return std::nullopt;

  const bool x2apic = Bits(table, 11, 11);
  const uint64_t destination = x2apic ? Bits(entry, 39, 32) : Bits(entry, 47, 40);
  const uint64_t destination_modes = Bits(entry, 3, 2);
  const uint64_t delivery_mode = Bits(entry, 7, 5);
  const uint64_t vector = Bits(entry, 23, 16);
  return Msi{(message.address & ~uint64_t{0xfffff}) | destination << 12 | destination_modes << 2,
             static_cast<uint32_t>(delivery_mode << 8 | vector)};
}

}  // namespace wick::emu::internal
