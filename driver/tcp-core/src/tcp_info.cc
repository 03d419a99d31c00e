#include "wick/driver/tcp_info.h"

#include "absl/strings/str_format.h"

namespace wick {

const char* ToString(TcpState state) {
  constexpr const char* kNames[] = {"CLOSED",     "SYN-SENT",   "SYN-RECEIVED", "ESTABLISHED",
                                    "FIN-WAIT-1", "FIN-WAIT-2", "CLOSE-WAIT",   "CLOSING",
                                    "LAST-ACK",   "TIME-WAIT"};
  return kNames[static_cast<size_t>(state)];
}

std::string TcpInfo::ToString() const {
  std::string text = absl::StrFormat("state=%s sack=%s round_trip=%s rto=%s", wick::ToString(state),
                                     has_sack ? "yes" : "no", absl::FormatDuration(round_trip),
                                     absl::FormatDuration(rto));
  const std::pair<const char*, uint64_t> numbers[] = {
      {"mss", mss},
      {"congestion_window", congestion_window},
      {"send_window", send_window},
      {"receive_window", receive_window},
      {"unsent", unsent},
      {"unacknowledged", unacknowledged},
      {"unread", unread},
      {"segments_sent", counters.segments_sent},
      {"segments_received", counters.segments_received},
      {"bytes_sent", counters.bytes_sent},
      {"bytes_received", counters.bytes_received},
      {"retransmits", counters.retransmits},
      {"fast_recoveries", counters.fast_recoveries},
      {"timeouts", counters.timeouts},
      {"out_of_order", counters.out_of_order},
      {"duplicates", counters.duplicates},
      {"window_probes", counters.window_probes},
      {"keep_alive_probes", counters.keep_alive_probes},
      {"challenge_acks", counters.challenge_acks}};
  for (const auto& [name, value] : numbers) absl::StrAppendFormat(&text, " %s=%d", name, value);
  return text;
}

}  // namespace wick
