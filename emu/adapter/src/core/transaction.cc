#include "wick/emu/transaction.h"

#include "absl/strings/str_format.h"

namespace wick::emu {

const char* ToString(Transaction::Kind kind) {
  constexpr const char* kNames[] = {"read", "write", "interrupt", "packet_out", "packet_in"};
  const auto index = static_cast<size_t>(kind);
  return index < std::size(kNames) ? kNames[index] : nullptr;
}

const char* ToString(Transaction::Purpose purpose) {
  constexpr const char* kNames[] = {
      "none",     "command",     "mailbox", "firmware_page", "doorbell_record",
      "send_wqe", "receive_wqe", "payload", "cqe",           "mini_cqes",
      "eqe"};
  const auto index = static_cast<size_t>(purpose);
  return index < std::size(kNames) ? kNames[index] : nullptr;
}

std::string Transaction::ToString() const {
  std::string text = absl::StrFormat("%s of %d bytes", emu::ToString(kind), bytes.size());
  if (kind <= Kind::kInterrupt) absl::StrAppendFormat(&text, " at %#x", address);
  if (purpose != Purpose::kNone) absl::StrAppendFormat(&text, " (%s)", emu::ToString(purpose));
  return text;
}

}  // namespace wick::emu
