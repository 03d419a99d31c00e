// What events and work requests are called.
#include "absl/strings/str_format.h"
#include "wick/fw/decode.h"

namespace wick::fw {

std::string NameOf(EventType type) {
  using enum EventType;
  switch (type) {
    case kCompletion: return "completion";
    case kCommunicationEstablished: return "communication established";
    case kSendQueueDrained: return "send queue drained";
    case kCqError: return "CQ error";
    case kQpFatal: return "QP fatal";
    case kInternalError: return "internal error";
    case kPortChange: return "port change";
    case kCommandDone: return "command done";
    case kPageRequest: return "page request";
    case kPageFault: return "page fault";
    case kQpInvalidRequest: return "QP invalid request";
    case kQpAccessError: return "QP access error";
    case kSrqError: return "SRQ error";
    case kLastWqeReached: return "last WQE reached";
    case kSrqLimit: return "SRQ limit";
    case kDctDrained: return "DCT drained";
    case kDctKeyViolation: return "DCT key violation";
  }
  return absl::StrFormat("event %#x", static_cast<u8>(type));
}

std::string NameOf(WqeOpcode opcode) {
  using enum WqeOpcode;
  switch (opcode) {
    case kNop: return "NOP";
    case kSendInvalidate: return "send with invalidate";
    case kWrite: return "write";
    case kWriteImmediate: return "write with immediate";
    case kSend: return "send";
    case kSendImmediate: return "send with immediate";
    case kLargeSend: return "large send";
    case kRead: return "read";
    case kCompareSwap: return "compare-and-swap";
    case kFetchAdd: return "fetch-and-add";
    case kMaskedCompareSwap: return "masked compare-and-swap";
    case kMaskedFetchAdd: return "masked fetch-and-add";
    case kUmr: return "UMR";
    case kSetPsv: return "set PSV";
    case kTagList: return "tag list operation";
    case kMemoryMove: return "memory move";
  }
  return absl::StrFormat("opcode %#x", static_cast<u8>(opcode));
}

}  // namespace wick::fw
