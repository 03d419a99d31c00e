#include "wick/fw/codes.h"

namespace wick::fw {
namespace {

constexpr Explanation kUnknown = {"UNKNOWN", "Wick has no record of this value"};

}  // namespace

Explanation Explain(DeliveryStatus status) {
  using enum DeliveryStatus;
  switch (status) {
    case kOk: return {"OK", "the firmware read the command"};
    case kBadSignature: return {"SIGNATURE_ERR", "the entry or a mailbox does not XOR to 0xff"};
    case kBadToken: return {"TOKEN_ERR", "a mailbox of either chain lacks the entry's token"};
    case kBadBlockNumber: return {"BAD_BLOCK_NUMBER", "number each chain's mailboxes from 0"};
    case kBadOutputPointer: return {"BAD_OUTPUT_POINTER", "align output mailboxes to 1024 bytes"};
    case kBadInputPointer: return {"BAD_INPUT_POINTER", "align input mailboxes to 1024 bytes"};
    case kFirmwareError: return {"INTERNAL_ERR", "check the health buffer and the IOMMU's log"};
    case kBadInputLength: return {"INPUT_LEN_ERR", "the length counts the 16 inline bytes too"};
    case kBadOutputLength: return {"OUTPUT_LEN_ERR", "the length counts the 16 inline bytes too"};
    case kReservedNotZero: return {"RESERVED_NOT_ZERO", "clear the entry before filling it"};
    case kBadType: return {"BAD_COMMAND_TYPE", "the entry's type must be 7"};
  }
  return kUnknown;
}

Explanation Explain(CommandStatus status) {
  using enum CommandStatus;
  switch (status) {
    case kOk: return {"OK", "the command succeeded"};
    case kInternalError: return {"INTERNAL_ERR", "check the health buffer, then reset the device"};
    case kBadOpcode: return {"BAD_OP", "this firmware lacks the command, or that op_mod"};
    case kBadParameter: return {"BAD_PARAM", "compare each field with the capabilities"};
    case kBadSystemState: return {"BAD_SYS_STATE", "the command is out of order in start-up"};
    case kBadResource: return {"BAD_RESOURCE", "an object named does not exist, or none is left"};
    case kResourceBusy: return {"RESOURCE_BUSY", "another command is using the object; try again"};
    case kExceedsLimit: return {"EXCEED_LIM", "a size or count is above the adapter's limit"};
    case kBadResourceState: return {"BAD_RES_STATE", "destroy the object's users first"};
    case kBadIndex: return {"BAD_INDEX", "an index lies outside its table"};
    case kNoResources: return {"NO_RESOURCES", "the firmware is out of pages or objects"};
    case kBadQpState: return {"BAD_QP_STATE", "the QP is not in the state that this leaves"};
    case kBadPacket: return {"BAD_PKT", "the management datagram is malformed"};
    case kTooManyCqes: return {"BAD_SIZE", "poll the CQ before shrinking it"};
    case kBadInputLength: return {"BAD_INPUT_LEN", "the input is too short for what it describes"};
    case kBadOutputLength: return {"BAD_OUTPUT_LEN", "the output is too short for the reply"};
  }
  return kUnknown;
}

Explanation Explain(Syndrome syndrome) {
  using enum Syndrome;
  switch (syndrome) {
    case kNone: return {"success", "the work completed"};
    case kLocalLength:
      return {"local length error", "the message is too long for its buffer or QP"};
    case kLocalQpOperation: return {"local QP operation error", "the WQE is malformed"};
    case kLocalProtection:
      return {"local protection error", "check the lkey, its PD, its bounds and its rights"};
    case kFlushed: return {"flushed", "the QP is in error; look at its first failed completion"};
    case kWindowBind: return {"memory window bind error", "the key cannot be changed as asked"};
    case kBadResponse: return {"bad response", "the peer's reply does not fit the request"};
    case kLocalAccess: return {"local access error", "the peer's write named memory it may not"};
    case kRemoteInvalidRequest:
      return {"remote invalid request",
              "check the peer QP's rights, the path MTU, its buffer's size and atomic alignment"};
    case kRemoteAccess:
      return {"remote access error", "check the rkey, its PD, its bounds and its rights"};
    case kRemoteOperation: return {"remote operation error", "the peer's receive WQE is bad"};
    case kRetriesExceeded:
      return {"transport retries ran out",
              "the peer did not answer: check its address, its QP's state and the link"};
    case kRnrRetriesExceeded: return {"RNR retries ran out", "the peer has no receive posted"};
    case kRemoteAborted: return {"remote aborted", "the peer gave up on this message"};
  }
  return kUnknown;
}

Explanation Explain(VendorSyndrome syndrome) {
  using enum VendorSyndrome;
  switch (syndrome) {
    case kNone: return {"none", "no finer cause was given"};
    case kReceiveKey: return {"receive key", "a receive names a bad lkey or unmapped pages"};
    case kNoLocalWrite: return {"no local write", "a read's target lacks local write access"};
    case kRequesterDma: return {"requester DMA", "the PCI bus or IOMMU refused the access"};
    case kUnknownLkey: return {"unknown lkey", "a request names a key that does not exist"};
    case kOutsideRegion: return {"outside region", "a request's buffer exceeds its region"};
    case kResponderDma: return {"responder DMA", "the PCI bus or IOMMU refused the access"};
    case kMalformedSend: return {"malformed send", "two threads may have written one ring"};
    case kUmrRefused: return {"UMR refused", "the key is in the wrong state, or too small"};
    case kNoAnswer: return {"no answer", "the peer's QP is gone, in error or unreachable"};
    case kNotReady: return {"receiver not ready", "the peer has no receive posted"};
    case kRemoteAccess: return {"remote access", "wrong rkey, or a range outside the region"};
    case kRemoteOperation: return {"remote operation", "the peer could not finish the request"};
    case kRemoteInvalidRequest: return {"remote invalid request", "the peer forbids the operation"};
    case kPageFault: return {"page fault", "a shared receive met an absent page; post it again"};
    case kMalformedReceive: return {"malformed receive", "a receive WQE makes no sense"};
    case kFirstFlush: return {"first flush", "software moved the QP to the error state"};
    case kLaterFlush: return {"later flush", "the QP was already in error"};
  }
  return kUnknown;
}

Explanation Explain(HealthSyndrome syndrome) {
  using enum HealthSyndrome;
  switch (syndrome) {
    case kNone: return {"healthy", "no fault is recorded"};
    case kFirmwareError: return {"firmware internal error", "reset the device"};
    case kDeadProcessor: return {"firmware processor stopped", "reset the device"};
    case kHardwareFatal: return {"unrecoverable hardware error", "power-cycle the host"};
    case kFirmwareCrc: return {"firmware CRC error", "flash the firmware again"};
    case kPageFetch: return {"DMA fault on a firmware page", "a given page is no longer mapped"};
    case kPageError: return {"firmware page damaged", "the host wrote to a page that it gave"};
    case kEqOverrun: return {"event queue overrun", "serve events more often"};
    case kEqInError: return {"DMA fault on an event queue", "its ring is no longer mapped"};
    case kInvalidEq: return {"invalid event queue", "an event went to a destroyed EQ"};
    case kFfser: return {"FFSER error", "reset the device"};
    case kHighTemperature: return {"high temperature", "check the airflow"};
  }
  return kUnknown;
}

std::string_view KnownCause(u32 command_syndrome) {
  using namespace syndrome;
  switch (command_syndrome) {
    case kUcListUnsupported: return "log_max_current_uc_list is above its maximum";
    case kEmptyTranslationTable: return "a key for fast registration has room for no pages";
    case kQpsExhausted: return "all QPs are in use";
    case kBadPortNumber: return "the port number is invalid";
    case kOrderingUnsupported: return "data-placement ordering is set but not supported";
    case kBadRetryCount: return "the retry count does not fit its three bits";
    case kDctOnLagVf: return "a virtual function in LAG mode cannot have a DCT";
    case kRoceVersionUnsupported: return "the function lacks that RoCE version";
    case kMulticastSourceMac: return "the source MAC is a multicast address";
    case kPdHasMkey: return "a memory key of the PD still exists";
    case kPdHasEncryptionKey: return "an encryption key of the PD still exists";
    case kBadCounterPort: return "local_port must be 1 on a one-port function";
    case kNoCongestionParameters: return "the function lacks general congestion parameters";
    case kInnerIpVersion: return "the firmware cannot match the inner IP version";
    case kRuleWithoutAction: return "the rule neither forwards nor drops";
    case kMisreadCapabilities: return "the driver had read the capabilities at wrong offsets";
    case kBadFlowLevel: return "the rule forwards to a table of a level that it may not";
    default: return {};
  }
}

}  // namespace wick::fw
