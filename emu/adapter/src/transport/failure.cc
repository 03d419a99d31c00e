#include "transport/failure.h"

namespace wick::emu::internal {

using fw::Syndrome;
using fw::VendorSyndrome;

Failure RequesterKeyFailure(const Keys& keys, KeyFault fault) {
  Failure failure{Syndrome::kLocalProtection, VendorSyndrome::kUnknownLkey,
                  keys.DescribeLastFault(fault)};
  switch (fault) {
    case KeyFault::kListTooShort:
      failure.syndrome = Syndrome::kLocalLength;
      failure.vendor = VendorSyndrome::kNone;
      break;
    case KeyFault::kNoRight: failure.vendor = VendorSyndrome::kNoLocalWrite; break;
    case KeyFault::kOutOfBounds: failure.vendor = VendorSyndrome::kOutsideRegion; break;
    case KeyFault::kRingNotMapped:
    case KeyFault::kDma: failure.vendor = VendorSyndrome::kRequesterDma; break;
    default: break;
  }
  return failure;
}

Failure ReceiveKeyFailure(const Keys& keys, KeyFault fault) {
  std::string rule = keys.DescribeLastFault(fault);
  if (fault == KeyFault::kListTooShort) {
    return {Syndrome::kLocalLength, VendorSyndrome::kNone, std::move(rule)};
  }
  return {Syndrome::kLocalProtection,
          fault == KeyFault::kDma || fault == KeyFault::kRingNotMapped
              ? VendorSyndrome::kResponderDma
              : VendorSyndrome::kReceiveKey,
          std::move(rule)};
}

}  // namespace wick::emu::internal
