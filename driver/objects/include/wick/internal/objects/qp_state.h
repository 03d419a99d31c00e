// What stands behind a Qp, and how to make each state without its public handle.
#pragma once

#include "wick/driver/qp.h"
#include "wick/internal/objects/state.h"

namespace wick::internal {

struct QpParents {
  std::shared_ptr<PdState> pd;
  std::shared_ptr<CqState> send_cq, receive_cq;
  std::shared_ptr<SrqState> srq{};
  std::shared_ptr<UarState> uar{};              // Null if it rings the device's shared page.
  std::optional<fw::ServiceType> management{};  // Of a UD QP that packets call QP 0 or QP 1.
  std::shared_ptr<XrcDomainState> xrc_domain{};
  std::shared_ptr<SrqState> placeholder{};  // An XRC or DC QP must name an SRQ that it never uses.
};

struct QpState : Queue {
  QpState() = default;
  QpState(const QpState&) = delete;
  ~QpState();

  // From RESET to INIT, and a UD or DC QP on to RTS.
  absl::Status Initialize(const PortInfo& port);
  // From INIT to RTS.
  absl::Status Connect(const QpAddress& peer, const ConnectOptions& how);
  absl::Status Reset();
  // Sets what a QpExtension holds, in INIT or in RTS.
  absl::Status Extend(bool is_connected, uint64_t mask, const fw::QpExtension& extension);
  bool is_reliable() const {
    return options.transport != Transport::kUc && options.transport != Transport::kUd;
  }
  void ForgetCompletions() const;

  QpParents parents;
  QpOptions options;
  std::optional<uint32_t> user_index;
  fw::ServiceType service{};
  uint32_t psn = 0;
  uint32_t datagram_mtu = 0;
  uint16_t pkey_index = 0;
  QpRings rings;
  std::shared_ptr<void> rate_group;  // Null unless it is in one.
};

absl::StatusOr<std::shared_ptr<PdState>> CreatePd(const std::shared_ptr<DeviceState>& device);
absl::StatusOr<std::shared_ptr<UarState>> CreateUar(const std::shared_ptr<DeviceState>& device);
absl::StatusOr<std::shared_ptr<CqState>> CreateCq(const std::shared_ptr<DeviceState>& device,
                                                  uint32_t depth, bool compressed = false);
absl::StatusOr<std::shared_ptr<QpState>> CreateQp(QpParents parents, const QpOptions& options);

// A key that UMR requests give its entries, with room for so many BSFs.
absl::StatusOr<std::shared_ptr<KeyState>> CreateFreeKey(const Pd& pd, uint32_t entries,
                                                        bool peer_may_invalidate, uint32_t bsfs = 0,
                                                        bool encrypts = false);
fw::MkeyContext MappedContext(Access access, uint64_t start, uint64_t length);
// For a TagQueue.
absl::StatusOr<std::shared_ptr<SrqState>> CreateTaggedSrq(std::shared_ptr<PdState> pd,
                                                          std::shared_ptr<CqState> cq,
                                                          uint32_t depth, uint32_t tags);
// The SRQ that leads to all of XrcStandIns.
absl::StatusOr<std::shared_ptr<SrqState>> XrcPlaceholder(
    const std::shared_ptr<DeviceState>& device);

absl::StatusOr<std::shared_ptr<SrqState>> DcPlaceholder(const std::shared_ptr<DeviceState>& device);
XrcStandIns StandInsOf(const SrqState& placeholder);

// The device's port, unless QPs cannot use it as the device's options ask.
absl::StatusOr<PortInfo> RdmaPortOf(DeviceState& device);
// The address of a QP or a DC target, with only its number and the port's part filled in.
absl::StatusOr<QpAddress> AddressOf(DeviceState& device, uint32_t qpn);
absl::Status CheckMtu(uint32_t mtu, uint32_t port_mtu);
// InfiniBand has 16 service levels. On RoCE the level is the 802.1Q priority, of which there are 8.
absl::Status CheckServiceLevel(const PortInfo& port, uint8_t level);
// The path from a port to a peer. `flow` spreads connections over RoCEv2's source ports.
absl::StatusOr<fw::AddressPath> MakePath(DeviceState& device, const PortInfo& port,
                                         const QpAddress& peer, const PathOptions& options,
                                         uint32_t flow);

}  // namespace wick::internal
