// One adapter and its fabric on the real clock, for hosts whose PCI bus is at the far end of a
// socket. The host speaks the socket's protocol; this class keeps time and does the adapter's work.
#pragma once

#include <array>
#include <chrono>
#include <memory>
#include <optional>
#include <string>

#include "real-time/outside_nic.h"

namespace wick::emu::internal {

class Member;

struct RealTimeOptions {
  FabricOptions fabric{};
  uint32_t node = 1;
  AdapterOptions adapter{};
  // Also plugs a NIC of the guest into the fabric, which must be Ethernet.
  bool outside_nic = false;
  // To be a node of a fabric across processes: that fabric's folder, and a run begun on it.
  std::string shared_fabric{};
  uint32_t run = 0;
};

// The host's side of RealTimeNode::Serve.
class RemoteBus : public Bus {
 public:
  // The first socket brings the accesses to the adapter.
  using Sockets = std::array<pollfd, 3>;
  static constexpr pollfd kNoSocket = {-1, 0, 0};

  virtual bool connected() const = 0;
  virtual Sockets Interests() = 0;
  // Acts on at most one access. An error ends the serving.
  virtual absl::Status Exchange(const Sockets& ready) = 0;
  // Whether the guest can change a DMA translation without the host being told.
  virtual bool translations_change_unseen() const { return false; }
  // The adapter has returned, and so holds no pointer that Translate gave it.
  virtual void AfterWork() {}

 protected:
  ~RemoteBus() = default;
};

class RealTimeNode {
 public:
  // The bus must outlive the node.
  static absl::StatusOr<std::unique_ptr<RealTimeNode>> Create(const RealTimeOptions& options,
                                                              RemoteBus& bus);
  ~RealTimeNode();

  // Works on this thread for as long as the bus is connected.
  absl::Status Serve();
  // For the bus, in place of Adapter::BarWrite: it also starts the work that a doorbell announces.
  void BarWrite(uint64_t offset, Bytes bytes);

  Fabric& fabric() { return fabric_; }
  Adapter& adapter() { return adapter_; }
  // Null without an outside NIC.
  Channel* outside_channel() { return nic_ ? &nic_->channel() : nullptr; }

 private:
  RealTimeNode(const RealTimeOptions& options, RemoteBus& bus);

  absl::Status JoinSharedFabric(const RealTimeOptions& options);
  void ServeSharedFabric();
  Time Now() const { return std::chrono::steady_clock::now() - started_; }
  Time SleepTime();
  void CatchUp();
  void Work();

  const std::chrono::steady_clock::time_point started_ = std::chrono::steady_clock::now();
  RemoteBus& bus_;
  std::unique_ptr<Member> member_;
  Time shared_fabric_busy_until_{};
  Fabric fabric_;
  Adapter& adapter_;
  std::optional<OutsideNic> nic_;
  // Work waits until then for the next piece of a BlueFlame copy, at this offset.
  Time hold_until_{};
  uint64_t next_piece_ = 0;
};

}  // namespace wick::emu::internal
