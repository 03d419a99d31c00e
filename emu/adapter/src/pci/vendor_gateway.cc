#include "pci/vendor_gateway.h"

#include "firmware/chip_registers.h"

namespace wick::emu::internal {
namespace {

constexpr u32 kSpaceIsOffered = 1 << 29;
// Written set, this bit of the address asks for a write. The adapter flips it when it is done.
constexpr u32 kGatewayFlag = 1U << 31;
constexpr u32 kGatewayAddressMask = (1 << 30) - 1;

// A semaphore holds its owner's number until zero is written.
bool TakeOrRelease(u32& semaphore, u32 owner) {
  if (semaphore != 0 && owner != 0) return false;
  semaphore = owner;
  return true;
}

}  // namespace

// Whether the selected space exists. That of a crash dump does not, so Linux never tries to collect
// one.
bool VendorGateway::OffersSpace(const Firmware& firmware) const {
  using enum fw::GatewaySpace;
  return !firmware.core.config.options.profile.virtual_function &&
         (space_ == kExtendedMailbox || space_ == kChip || space_ == kMailbox ||
          space_ == kSemaphores);
}

u32 VendorGateway::Read(const Firmware& firmware, u32 offset, u32 size) const {
  if (size > 4 || offset % 4 + size > 4) return ~0U;
  const u64 shifted = ReadDword(firmware, offset - offset % 4) >> (offset % 4 * 8);
  return shifted & ((u64{1} << size * 8) - 1);
}

u32 VendorGateway::ReadDword(const Firmware& firmware, u32 offset) const {
  switch (offset) {
    case kControl: return static_cast<u16>(space_) | (OffersSpace(firmware) ? kSpaceIsOffered : 0);
    case kTicket: return ticket_;
    case kLock: return lock_;
    case kAddress: return address_;
    default: return data_;
  }
}

void VendorGateway::Write(Firmware& firmware, u32 offset, u32 size, u32 value) {
  if (size != 4) return;
  switch (offset) {
    case kControl: space_ = static_cast<fw::GatewaySpace>(value & 0xffff); break;
    case kLock:
      if (TakeOrRelease(lock_, value)) ticket_ = std::max(ticket_ + 1, 1U);
      break;
    case kData: data_ = value; break;
    case kAddress:
      address_ = value ^ kGatewayFlag;
      if ((value & kGatewayFlag) == 0) {
        data_ = OffersSpace(firmware) ? ReadSpace(firmware, value & kGatewayAddressMask) : 0;
      } else if (OffersSpace(firmware)) {
        WriteSpace(firmware, value & kGatewayAddressMask, data_);
      }
      break;
    default: break;
  }
}

u32 VendorGateway::ReadSpace(const Firmware& firmware, u32 address) const {
  switch (space_) {
    case fw::GatewaySpace::kChip: return ReadChip(firmware.core.config.options.profile, address);
    case fw::GatewaySpace::kSemaphores:
      return address < semaphores_.size() ? semaphores_[address] : 0;
    default: return mailbox_.Read(address);
  }
}

void VendorGateway::WriteSpace(Firmware& firmware, u32 address, u32 value) {
  switch (space_) {
    case fw::GatewaySpace::kChip: break;
    case fw::GatewaySpace::kSemaphores:
      if (address < semaphores_.size()) TakeOrRelease(semaphores_[address], value);
      break;
    default: mailbox_.Write(firmware, address, value);
  }
}

}  // namespace wick::emu::internal
