// What the two trading examples share: a MoldUDP64 feed that comes in two copies, and a strategy
// that buys on every low quote.
#pragma once

#include <algorithm>
#include <iostream>
#include <map>

#include "wick/driver.h"

// It is big-endian.
struct [[gnu::packed]] Packet {
  char session[10];
  uint64_t sequence;  // Of its first message.
  uint16_t count;
  uint16_t message_size;
  char type;
  uint32_t price;
};

constexpr int64_t kLongestSilenceNanos = 20'000'000'000;

class Arbiter {
 public:
  // True for the messages that nobody has seen, unless newer ones have overtaken them.
  bool IsNews(uint64_t first, uint64_t count) {
    if (next_ != 0 && first > next_) gaps_[first] = next_;
    if (first >= next_) {
      next_ = first + count;
      return count != 0;
    }
    // The slower feed may fill a gap that the faster one left.
    const auto gap = gaps_.upper_bound(first);
    if (gap == gaps_.end() || gap->second > first) return false;
    if (gap->second < first) gaps_[first] = gap->second;
    gap->second = first + count;
    if (gap->second >= gap->first) gaps_.erase(gap);
    return false;
  }

  void PrintGaps() const {
    for (const auto& [end, first] : gaps_) std::cout << "lost " << first << '-' << end - 1 << '\n';
  }

 private:
  uint64_t next_ = 0;
  std::map<uint64_t, uint64_t> gaps_;  // From the end of each to its start.
};

struct Tick {
  uint64_t sequence = 0;  // Both are as on the wire.
  uint32_t price = 0;
  bool is_news = false, buys = false, ends = false;
};

inline Tick ReadTick(const wick::Frame& frame, Arbiter& arbiter) {
  using wick::fw::Be16, wick::fw::Be32, wick::fw::Be64;
  constexpr uint32_t kLimitPrice = 100;
  constexpr uint16_t kEndOfSession = 0xffff;
  const wick::Bytes payload = frame.udp_payload();
  if (payload.size() < offsetof(Packet, message_size)) return {};
  Packet packet{};
  std::memcpy(&packet, payload.data(), std::min(payload.size(), sizeof(packet)));
  const bool ends = Be16(packet.count) == kEndOfSession;
  const bool is_news = arbiter.IsNews(Be64(packet.sequence), ends ? 0 : Be16(packet.count));
  const bool buys = is_news && packet.type == 'Q' && Be32(packet.price) <= kLimitPrice;
  return {packet.sequence, packet.price, is_news, buys, ends};
}

inline void PrintPercentiles(std::vector<int64_t> nanos) {
  std::cout << nanos.size() << " orders\n";
  if (nanos.empty()) return;
  std::ranges::sort(nanos);
  const auto at = [&](size_t per_mille) { return nanos[(nanos.size() - 1) * per_mille / 1000]; };
  std::cout << "tick to trade: median " << at(500) << " ns, 99% " << at(990) << " ns, 99.9% "
            << at(999) << " ns\n";
}
