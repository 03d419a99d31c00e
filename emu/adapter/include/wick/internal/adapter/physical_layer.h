// One end of a cable: its condition, and the errors that follow from that. It is plain memory, and
// all zero is a sound cable, so processes can share one.
#pragma once

#include <atomic>

#include "absl/status/status.h"
#include "wick/emu/cable.h"
#include "wick/emu/profile.h"

namespace wick::emu::internal {

absl::Status CheckCableChange(const CableChange& change);

class PhysicalLayer {
 public:
  // A module warns at the first temperature, and stops its link at the second.
  static constexpr int kWarningDegrees = 70, kShutdownDegrees = 80;

  // The change must have been checked. True if the link must train again.
  bool Apply(const CableChange& change);
  // Keeps the link down for a cause that is not the cable's, such as a card that is gone. True if
  // the link must train again.
  bool HoldDown(bool is_held);
  // Changes with each of those.
  uint32_t generation() const { return generation_.load(std::memory_order_acquire); }

  bool can_train() const;
  bool is_noisy() const { return bit_error_rate() != 0; }
  // Whether the bit errors keep the receiver from locking.
  bool is_too_noisy() const;
  bool is_unplugged() const { return is_unplugged_; }
  bool is_overheated() const { return degrees() >= kShutdownDegrees; }
  double bit_error_rate() const { return bit_error_rate_.load(std::memory_order_relaxed); }
  Fec fec() const { return fec_; }
  int degrees() const { return kUsualDegrees + degrees_above_usual_; }
  bool Trains(uint32_t lanes) const { return width_ == 0 || lanes <= width_; }
  // The rate at which a link of that full rate trains.
  LinkRate Narrowed(LinkRate full, LinkType link) const;
  // As the register PPLM codes it.
  uint32_t FecCode(LinkRate rate) const;

  // Draws the bit errors of a packet that comes in, and counts them. False if it is lost.
  bool Passes(uint32_t octets, LinkRate rate);

  CableCounters counters() const;
  // All but the link-downs.
  void ClearErrors();

  // A performance agent counts and clears these four too.
  std::atomic<uint64_t>& symbol_errors() { return symbol_errors_; }
  std::atomic<uint64_t>& dropped_packets() { return dropped_packets_; }
  std::atomic<uint64_t>& recoveries() { return recoveries_; }
  std::atomic<uint64_t>& link_downs() { return link_downs_; }

 private:
  static constexpr int kUsualDegrees = 40;

  std::atomic<uint64_t> received_bits_, corrected_bits_, corrected_blocks_, uncorrected_blocks_;
  std::atomic<uint64_t> symbol_errors_, dropped_packets_, recoveries_, link_downs_;
  std::atomic<double> bit_error_rate_;
  std::atomic<uint32_t> generation_, lost_in_a_row_;
  std::atomic<uint32_t> width_;  // Zero for all lanes.
  std::atomic<int> degrees_above_usual_;
  std::atomic<Fec> fec_;
  std::atomic<bool> is_cut_, is_unplugged_, is_held_down_;
};

}  // namespace wick::emu::internal
