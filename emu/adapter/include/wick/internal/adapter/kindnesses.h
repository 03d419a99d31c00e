// The kindnesses: where Wick on purpose spares a known program something that silicon would not.
// --strict turns each of them off. docs/fidelity.md lists them for users.
#pragma once

#include <chrono>
#include <cstdint>

namespace wick::emu::internal::kindness {

// perftest connects while its peer is about to listen, and counts on a real adapter's slow set-up
// to win that race. So the connection manager ignores this many answers that nobody listens.
inline constexpr int kIgnoredRejections = 3;

// ucx_perftest keeps a flag in the last word of an RDMA write, and changes it in flight on purpose.
// So the checker leaves this many bytes out.
inline constexpr uint32_t kUncheckedTailBytes = 8;

// rdma-core's VFIO test counts on the seconds in which a real link trains to get ready for the
// port's events, and under emulation it needs more. So a guest that binds VFIO waits this long.
inline constexpr std::chrono::seconds kVfioLinkTraining{60};

}  // namespace wick::emu::internal::kindness
