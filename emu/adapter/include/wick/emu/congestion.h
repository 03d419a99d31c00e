// How an adapter slows a QP whose packets have met congestion, and how to try another algorithm.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "wick/emu/time.h"

namespace wick::emu {

// Decides one QP's rate. It is made at the QP's first notification, and ends when the QP is reset.
// The adapter calls it in the middle of its work, and reads the rate and deadline after each call.
class RateControl {
 public:
  struct Flow {
    uint32_t node, qpn;
    double line_bits_per_second;
  };

  virtual ~RateControl() = default;

  // A CNP or a BECN has come.
  virtual void OnNotification(Time now) = 0;
  // Told only of what is sent while the rate is below the line's.
  virtual void OnSent(Time /*now*/, uint64_t /*bytes*/) {}
  virtual void OnDeadline(Time /*now*/) {}

  // Headers included. The line's rate or more lifts the limit, and none is below 1 kb/s.
  virtual double bits_per_second() const = 0;
  // One that has passed counts as the next nanosecond.
  virtual Time deadline() const { return kNever; }
};

// It may give null, to leave a QP at full speed.
using RateControlMaker = std::function<std::unique_ptr<RateControl>(const RateControl::Flow&)>;

// DCQCN's parameters, under the names and in the units of Linux's cc_params. The defaults are those
// that the vendor documents. Rates are in Mb/s, and times in microseconds.
struct DcqcnSettings {
  // The sender, or reaction point.
  uint32_t rp_clamp_tgt_rate = 0;      // Each cut lowers the target too.
  uint32_t rp_clamp_tgt_rate_ati = 1;  // So does one that follows a rise by the timer.
  uint32_t rp_time_reset = 300;        // The rate rises this often,
  uint32_t rp_byte_reset = 32767;      // and after so many blocks of 64 bytes.
  uint32_t rp_threshold = 1;           // The rises that only return towards the target.
  uint32_t rp_max_rate = 0;            // Zero is the line's.
  uint32_t rp_ai_rate = 5, rp_hai_rate = 50;
  uint32_t rp_min_dec_fac = 50;  // The percentage that a cut must leave.
  uint32_t rp_min_rate = 1;
  uint32_t rp_rate_to_set_on_first_cnp = 0;
  uint32_t rp_dce_tcp_g = 1019;  // Of 1,024: what is kept of alpha, each rp_dce_tcp_rtt.
  uint32_t rp_dce_tcp_rtt = 1;
  uint32_t rp_rate_reduce_monitor_period = 4;  // The least time between cuts.
  uint32_t rp_initial_alpha_value = 1023;
  uint32_t rp_gd = 11;  // A cut takes alpha / 2^rp_gd of the rate.

  // The receiver, or notification point.
  uint32_t np_min_time_between_cnps = 4;
  uint32_t np_cnp_dscp = 48;
  uint32_t np_cnp_prio_mode = 0;  // With 1, a CNP has the priority of the packet that caused it.
  uint32_t np_cnp_prio = 6;

  // A bit for each priority on which the adapter plays that part.
  uint8_t rp_priorities = 0xff, np_priorities = 0xff;
};

}  // namespace wick::emu
