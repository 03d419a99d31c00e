// What an adapter does on its bus and its cable, one access at a time.
#pragma once

#include <functional>
#include <string>

#include "wick/emu/time.h"
#include "wick/fw/layout.h"

namespace wick::emu {

struct Transaction {
  enum class Kind : uint8_t { kRead, kWrite, kInterrupt, kPacketOut, kPacketIn };
  enum class Purpose : uint8_t {
    kNone,     // Of an interrupt or a packet.
    kCommand,  // An entry of the command queue.
    kMailbox,
    kFirmwarePage,
    kDoorbellRecord,
    kSendWqe,
    kReceiveWqe,
    kPayload,
    kCqe,
    kMiniCqes,
    kEqe,
  };

  // "write of 64 bytes at 0x1000 (cqe)".
  std::string ToString() const;

  Kind kind;
  uint64_t address = 0;  // On the bus. No read or write crosses a 4 KiB page.
  // What was read or written; an interrupt's four bytes of data; or a frame, as captures have it.
  // A read that faulted is not reported.
  Bytes bytes{};
  Purpose purpose = Purpose::kNone;
  uint32_t queue = 0;  // The QP or raw queue of a payload, the CQ of a CQE, or the EQ of an EQE.
  uint32_t node = 0;
  Time time{};
};

// "read", "packet_out", "send_wqe" and so on. Null for a value that is none of them.
const char* ToString(Transaction::Kind kind);
const char* ToString(Transaction::Purpose purpose);

// Called in the middle of the adapter's work, so it must not call back into it. The bytes are good
// only for the call.
using TransactionSink = std::function<void(const Transaction&)>;

}  // namespace wick::emu
