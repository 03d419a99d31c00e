#include "wick/internal/adapter/physical_layer.h"

#include <cmath>

#include "absl/strings/str_format.h"
#include "wick/fw/diagnostics.h"
#include "wick/internal/adapter/random.h"
#include "wick/internal/net/link_rate.h"
#include "wick/link_modes.h"

namespace wick::emu::internal {
namespace {

constexpr int kColdest = -40, kHottest = 125;
// A receiver loses its lock, and finds it again, after this many packets in a row are lost.
constexpr uint32_t kLossesBeforeRecovery = 3;

struct BlockCode {
  uint32_t payload_bits, correctable;
};

// Errors are taken to fall in different symbols, so a code mends as many bits as symbols.
BlockCode BlockCodeOf(uint32_t fec_code) {
  switch (fec_code) {
    case fw::kRs544Fec: return {5140, 15};
    case fw::kRs528Fec: return {5140, 7};
    case fw::kFireCodeFec: return {2080, 1};
    default: return {UINT32_MAX, 0};
  }
}

// Above this bit error rate, a receiver never locks.
double WorstErrorRate(Fec fec) { return fec == Fec::kReedSolomon ? 2e-3 : 1e-4; }

}  // namespace

absl::Status CheckCableChange(const CableChange& change) {
  if (const double rate = change.bit_error_rate.value_or(0); !(rate >= 0 && rate <= 1)) {
    return absl::InvalidArgumentError(
        absl::StrFormat("a bit error rate goes from 0 to 1, as in 1e-7, and %g is not one", rate));
  }
  if (change.width && std::ranges::count(LinkRate::kWidths, *change.width) == 0) {
    return absl::InvalidArgumentError(
        absl::StrFormat("a link has 1, 2, 4, 8 or 12 lanes, not %d", *change.width));
  }
  if (const int degrees = change.degrees.value_or(0); degrees < kColdest || degrees > kHottest) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "a module's temperature goes from %d to %d Celsius, not %d", kColdest, kHottest, degrees));
  }
  return absl::OkStatus();
}

bool PhysicalLayer::Apply(const CableChange& change) {
  const bool could_train = can_train();
  const bool has_new_width = change.width && width_.exchange(*change.width) != *change.width;
  if (change.is_cut) is_cut_ = *change.is_cut;
  if (change.is_unplugged) is_unplugged_ = *change.is_unplugged;
  if (change.bit_error_rate) bit_error_rate_ = *change.bit_error_rate;
  if (change.fec) fec_ = *change.fec;
  if (change.degrees) degrees_above_usual_ = *change.degrees - kUsualDegrees;
  ++generation_;
  return could_train != can_train() || (could_train && has_new_width);
}

bool PhysicalLayer::HoldDown(bool is_held) {
  const bool could_train = can_train();
  is_held_down_ = is_held;
  ++generation_;
  return could_train != can_train();
}

bool PhysicalLayer::can_train() const {
  return !is_cut_ && !is_unplugged_ && !is_held_down_ && !is_overheated() && !is_too_noisy();
}

bool PhysicalLayer::is_too_noisy() const { return bit_error_rate() > WorstErrorRate(fec()); }

LinkRate PhysicalLayer::Narrowed(LinkRate full, LinkType link) const {
  if (Trains(full.width)) return full;
  if (link != LinkType::kRoce) return {static_cast<uint8_t>(width_), full.speed};
  // The modes are listed from the slowest up, and the first has one lane.
  LinkRate fastest = wick::internal::kEthernetModes[0].rate;
  for (const wick::internal::EthernetMode& mode : wick::internal::kEthernetModes) {
    if (Trains(mode.rate.width) && mode.rate.speed <= full.speed) fastest = mode.rate;
  }
  return fastest;
}

uint32_t PhysicalLayer::FecCode(LinkRate rate) const {
  switch (fec()) {
    case Fec::kOff: return fw::kNoFec;
    case Fec::kFireCode: return fw::kFireCodeFec;
    default: return rate.speed >= wick::internal::mad::kHdr ? fw::kRs544Fec : fw::kRs528Fec;
  }
}

bool PhysicalLayer::Passes(uint32_t octets, LinkRate rate) {
  const uint64_t bits = uint64_t{octets} * 8;
  // The count of bits so far is the seed, so that the receivers of one port need share no more.
  Random random(Random(received_bits_.fetch_add(bits)).Next());
  const double log_of_sound = std::log1p(-bit_error_rate());
  if (!(log_of_sound < 0)) return true;
  const auto sound_bits = [&] {
    return std::floor(std::log(static_cast<double>((random.Next() >> 11) + 1) * 0x1p-53) /
                      log_of_sound);
  };
  const BlockCode code = BlockCodeOf(FecCode(rate));
  bool is_sound = true;
  for (double at = sound_bits(); at < static_cast<double>(bits);) {
    const double block_end = std::min((std::floor(at / code.payload_bits) + 1) * code.payload_bits,
                                      static_cast<double>(bits));
    uint32_t errors = 0;
    for (; at < block_end; at += 1 + sound_bits()) ++errors;
    if (errors <= code.correctable) {
      corrected_bits_ += errors;
      ++corrected_blocks_;
      continue;
    }
    is_sound = false;
    symbol_errors_ += errors;
    if (fec() != Fec::kOff) ++uncorrected_blocks_;
  }
  if (is_sound) {
    lost_in_a_row_ = 0;
    return true;
  }
  ++dropped_packets_;
  if (++lost_in_a_row_ % kLossesBeforeRecovery == 0) ++recoveries_;
  return false;
}

CableCounters PhysicalLayer::counters() const {
  return {received_bits_, corrected_bits_,  corrected_blocks_, uncorrected_blocks_,
          symbol_errors_, dropped_packets_, recoveries_,       link_downs_};
}

void PhysicalLayer::ClearErrors() {
  for (std::atomic<uint64_t>* each :
       {&received_bits_, &corrected_bits_, &corrected_blocks_, &uncorrected_blocks_,
        &symbol_errors_, &dropped_packets_, &recoveries_}) {
    *each = 0;
  }
}

}  // namespace wick::emu::internal
