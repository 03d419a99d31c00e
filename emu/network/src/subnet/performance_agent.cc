// The performance agent of every switch and adapter.
#include "wick/internal/network/management.h"

namespace wick::emu::internal {
namespace {

constexpr u32 kCountersStart = 64;
constexpr u8 kAllPorts = 0xff;

// A counter's bytes in its attribute, and the bit that selects it for clearing.
struct CounterField {
  u8 offset, bytes, select;
  Tally tally;
  Tally plus = Tally::kCount;
};

constexpr CounterField kNarrowCounters[] = {
    {4, 2, 0, Tally::kSymbolErrors},
    {6, 1, 1, Tally::kRecoveries},
    {7, 1, 2, Tally::kLinkDowned},
    {8, 2, 3, Tally::kReceiveErrors},
    {12, 2, 5, Tally::kRelayErrors},
    {14, 2, 6, Tally::kDiscards},
    {16, 1, 7, Tally::kSendConstraints},
    {17, 1, 8, Tally::kReceiveConstraints},
    {24, 4, 12, Tally::kSentOctets},
    {28, 4, 13, Tally::kReceivedOctets},
    {32, 4, 14, Tally::kSentUnicast, Tally::kSentMulticast},
    {36, 4, 15, Tally::kReceivedUnicast, Tally::kReceivedMulticast},
    {40, 4, 16, Tally::kSendWait}};
constexpr CounterField kWideCounters[] = {
    {8, 8, 0, Tally::kSentOctets},
    {16, 8, 1, Tally::kReceivedOctets},
    {24, 8, 2, Tally::kSentUnicast, Tally::kSentMulticast},
    {32, 8, 3, Tally::kReceivedUnicast, Tally::kReceivedMulticast},
    {40, 8, 4, Tally::kSentUnicast},
    {48, 8, 5, Tally::kReceivedUnicast},
    {56, 8, 6, Tally::kSentMulticast},
    {64, 8, 7, Tally::kReceivedMulticast}};

}  // namespace

u16 AccessCounters(const Subnet& subnet, u32 port, mad::Mad& mad) {
  const MutableBytes data = fw::AsMutableBytes(mad).subspan(kCountersStart);
  if (mad.attribute() == mad::kClassPortInfo) {
    // ClassPortInfo: the versions; the capabilities of summing all ports, of wide counters and of
    // PortXmitWait; and the response time.
    std::ranges::fill(data, 0);
    fw::Store(data.data(), std::array<u8, 8>{1, 1, 0x13, 0, 0, 0, 0, 18});
    return mad::kFine;
  }
  const bool is_wide = mad.attribute() == mad::kWidePortCounters;
  if (!is_wide && mad.attribute() != mad::kPortCounters) return mad::kBadAttribute;
  const SubnetNode& node = subnet.NodeAt(port);
  const u8 number = data[1];
  if (number != kAllPorts && number > node.port_count) return mad::kBadValue;
  const u32 asked = number == 0 ? subnet.EndPort(port) : node.first_port + number;
  const auto ports = number == kAllPorts
                         ? subnet.ports.subspan(node.first_port, node.port_count + 1)
                         : subnet.ports.subspan(asked, 1);
  const u32 selected = data[2] << 8 | data[3] | (is_wide ? 0 : data[18] << 16);
  const u32 to_clear = mad.method() == mad::kSet ? selected : 0;
  std::ranges::fill(data.subspan(4), 0);
  using Fields = std::span<const CounterField>;
  for (const CounterField& field : is_wide ? Fields(kWideCounters) : Fields(kNarrowCounters)) {
    u64 sum = 0;
    for (SubnetPort& each : ports) {
      for (const Tally tally : {field.tally, field.plus}) {
        if (tally == Tally::kCount) continue;
        if (to_clear >> field.select & 1) each[tally] = 0;
        sum += each[tally];
      }
    }
    // Data is counted in words, and a counter stops at its top.
    if (field.tally <= Tally::kReceivedOctets) sum /= 4;
    const u64 value = fw::Be64(std::min(sum, ~u64{0} >> (64 - 8 * field.bytes)));
    std::ranges::copy(fw::AsBytes(value).last(field.bytes), &data[field.offset]);
  }
  return mad::kFine;
}

}  // namespace wick::emu::internal
