// Statuses and syndromes, with what each means.
#pragma once

#include <string_view>
#include <vector>

#include "wick/fw/layout.h"

namespace wick::fw {

// Each PCI function has one port, and calls it port 1, whichever of its card's ports that is.
inline constexpr u8 kOwnPort = 1;

// These have 24 bits: the numbers of QPs, CQs and SRQs; PSNs; the indexes of a CQ or an EQ; the
// tags that flow rules give; and the health counter.
inline constexpr u32 kQueueNumberMask = 0xffffff, kLargestPsn = 0xffffff, kRingIndexMask = 0xffffff;
inline constexpr u32 kLargestFlowTag = 0xffffff, kHealthCounterMask = 0xffffff;
// What a multicast packet has in place of its QP's number.
inline constexpr u32 kMulticastQpn = 0xffffff;

// Whether the firmware could read a command at all.
enum class DeliveryStatus : u8 {
  kOk = 0x0,
  kBadSignature = 0x1,
  kBadToken = 0x2,
  kBadBlockNumber = 0x3,
  kBadOutputPointer = 0x4,
  kBadInputPointer = 0x5,
  kFirmwareError = 0x6,
  kBadInputLength = 0x7,
  kBadOutputLength = 0x8,
  kReservedNotZero = 0x9,
  kBadType = 0x10,
};

// What the firmware made of a command that it could read.
enum class CommandStatus : u8 {
  kOk = 0x0,
  kInternalError = 0x1,
  kBadOpcode = 0x2,
  kBadParameter = 0x3,
  kBadSystemState = 0x4,
  kBadResource = 0x5,
  kResourceBusy = 0x6,
  kExceedsLimit = 0x8,
  kBadResourceState = 0x9,
  kBadIndex = 0xa,
  kNoResources = 0xf,
  kBadQpState = 0x10,
  kBadPacket = 0x30,
  kTooManyCqes = 0x40,
  kBadInputLength = 0x50,
  kBadOutputLength = 0x51,
};

// Why a request or a receive failed.
enum class Syndrome : u8 {
  kNone = 0x00,
  kLocalLength = 0x01,
  kLocalQpOperation = 0x02,
  kLocalProtection = 0x04,
  kFlushed = 0x05,
  kWindowBind = 0x06,
  kBadResponse = 0x10,
  kLocalAccess = 0x11,
  kRemoteInvalidRequest = 0x12,
  kRemoteAccess = 0x13,
  kRemoteOperation = 0x14,
  kRetriesExceeded = 0x15,
  kRnrRetriesExceeded = 0x16,
  kRemoteAborted = 0x22,
};

// The finer cause beside a Syndrome. The vendor publishes no list: these are from records of
// real adapters.
enum class VendorSyndrome : u8 {
  kNone = 0x00,
  kReceiveKey = 0x32,
  kNoLocalWrite = 0x33,
  kRequesterDma = 0x51,
  kUnknownLkey = 0x52,
  kOutsideRegion = 0x53,
  kResponderDma = 0x56,
  kMalformedSend = 0x68,
  kUmrRefused = 0x78,
  kNoAnswer = 0x81,
  kNotReady = 0x87,
  kRemoteAccess = 0x88,
  kRemoteOperation = 0x89,
  kRemoteInvalidRequest = 0x8a,
  kPageFault = 0x93,  // A shared receive met an absent page, and is to be posted again.
  kMalformedReceive = 0xd6,
  kFirstFlush = 0xf5,
  kLaterFlush = 0xf9,
};

enum class HealthSyndrome : u8 {
  kNone = 0x0,
  kFirmwareError = 0x1,
  kDeadProcessor = 0x7,
  kHardwareFatal = 0x8,
  kFirmwareCrc = 0x9,
  kPageFetch = 0xa,
  kPageError = 0xb,
  kEqOverrun = 0xc,
  kEqInError = 0xd,
  kInvalidEq = 0xe,
  kFfser = 0xf,
  kHighTemperature = 0x10,
};

struct Explanation {
  std::string_view name;
  std::string_view hint;  // What to look at or try.
};

// Each gives the name "UNKNOWN" for a value that it does not know.
Explanation Explain(DeliveryStatus status);
Explanation Explain(CommandStatus status);
Explanation Explain(Syndrome syndrome);
Explanation Explain(VendorSyndrome syndrome);
Explanation Explain(HealthSyndrome syndrome);

// Command syndromes that real firmware is on record as giving.
namespace syndrome {
inline constexpr u32 kUcListUnsupported = 0x537801;
inline constexpr u32 kEmptyTranslationTable = 0x3bf6f;
inline constexpr u32 kQpsExhausted = 0x65b500;
inline constexpr u32 kBadPortNumber = 0x177405;
inline constexpr u32 kOrderingUnsupported = 0x823f8d;
inline constexpr u32 kBadRetryCount = 0x4bb88f;
inline constexpr u32 kDctOnLagVf = 0xa22b82;
inline constexpr u32 kRoceVersionUnsupported = 0x12822d;
inline constexpr u32 kMulticastSourceMac = 0x63c66;
inline constexpr u32 kPdHasMkey = 0x31b635;
inline constexpr u32 kPdHasEncryptionKey = 0xef0c8a;
inline constexpr u32 kBadCounterPort = 0x1e5585;
inline constexpr u32 kNoCongestionParameters = 0x325a82;
inline constexpr u32 kInnerIpVersion = 0x562b00;
inline constexpr u32 kRuleWithoutAction = 0x144b7a;
inline constexpr u32 kMisreadCapabilities = 0x8fef;
inline constexpr u32 kBadFlowLevel = 0x6ae84c;
}  // namespace syndrome

// The recorded cause of a command syndrome, or nothing.
std::string_view KnownCause(u32 command_syndrome);
// The recorded causes of an error completion. kNone stands for any syndrome.
std::vector<std::string_view> KnownCauses(Syndrome syndrome, VendorSyndrome vendor);

}  // namespace wick::fw
