// What turned out to be behind error completions that real adapters are on record as giving.
#include "wick/fw/codes.h"

namespace wick::fw {

std::vector<std::string_view> KnownCauses(Syndrome syndrome, VendorSyndrome vendor) {
  using enum Syndrome;
  using Vendor = VendorSyndrome;
  static constexpr struct {
    Syndrome syndrome;
    Vendor vendor;
    std::string_view cause;
  } kRecords[] = {
      {kLocalLength, Vendor::kMalformedSend, "an Ethernet frame's headers were not inline"},
      {kLocalQpOperation, Vendor::kMalformedSend, "two CPUs wrote to one send queue with no lock"},
      {kLocalProtection, Vendor::kReceiveKey, "a receive had a bogus lkey"},
      {kLocalProtection, Vendor::kReceiveKey, "a receive's pages were never mapped into its key"},
      {kLocalProtection, Vendor::kReceiveKey, "a receive's header buffer had zero entries"},
      {kLocalProtection, Vendor::kNoLocalWrite, "a read went to a region without LOCAL_WRITE"},
      {kLocalProtection, Vendor::kRequesterDma, "PCIe ACS kept the adapter from GPU memory"},
      {kLocalProtection, Vendor::kUnknownLkey, "a send's lkey did not exist"},
      {kLocalProtection, Vendor::kOutsideRegion, "a send's buffer was longer than its region"},
      {kFlushed, Vendor::kFirstFlush, "software moved its own QP to the error state"},
      {kFlushed, Vendor::kLaterFlush, "it was flushed after an earlier error"},
      {kWindowBind, Vendor::kUmrRefused, "a UMR had more translation entries than its key holds"},
      {kWindowBind, Vendor::kUmrRefused, "a UMR was for a key that had already been freed"},
      {kRemoteInvalidRequest, Vendor::kRemoteInvalidRequest, "a write lacked REMOTE_WRITE"},
      {kRemoteAccess, Vendor::kRemoteAccess, "a wrong rkey, or a range outside the peer's region"},
      {kRemoteAccess, Vendor::kRemoteAccess, "an atomic was aimed at GPU memory"},
      {kRetriesExceeded, Vendor::kNoAnswer, "the peer's QP was in error, or destroyed"},
      {kRetriesExceeded, Vendor::kNoAnswer, "the RoCE GID index could not reach the peer"},
      {kRnrRetriesExceeded, Vendor::kNotReady, "a send found no receive posted"},
  };
  std::vector<std::string_view> causes;
  for (const auto& record : kRecords) {
    if (record.vendor == vendor && (record.syndrome == syndrome || syndrome == kNone)) {
      causes.push_back(record.cause);
    }
  }
  return causes;
}

}  // namespace wick::fw
