// A node's adapters and their fabric on the real clock, for hosts whose PCI bus is at the far end
// of a socket. The host speaks the socket's protocol; this class keeps time and does the adapter's
// work.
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
  uint32_t cards = 1;                          // Each has the ports that its profile says.
  std::optional<uint32_t> virtual_function{};  // The node then has only this function.

  uint32_t functions() const { return virtual_function ? 1 : cards * adapter.profile.ports; }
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
  // It takes a bus for each of the options' functions. They must outlive the node.
  static absl::StatusOr<std::unique_ptr<RealTimeNode>> Create(const RealTimeOptions& options,
                                                              std::span<RemoteBus* const> buses);
  ~RealTimeNode();

  // Works on this thread for as long as all the buses are connected.
  absl::Status Serve();
  // For a bus, in place of Adapter::BarWrite: it also starts the work that a doorbell announces.
  void BarWrite(Adapter& adapter, uint64_t offset, Bytes bytes);

  Fabric& fabric() { return fabric_; }
  size_t function_count() const { return functions_.size(); }
  Adapter& adapter(size_t function = 0) { return *functions_[function].adapter; }
  // Null without an outside NIC.
  Channel* outside_channel() { return nic_ ? &nic_->channel() : nullptr; }

 private:
  struct Function {
    RemoteBus* bus;
    Adapter* adapter;
    std::unique_ptr<Member> member;
    uint32_t trunk = 0;  // What Fabric::Carry takes as the source of the member's packets.
  };

  explicit RealTimeNode(const RealTimeOptions& options);

  absl::Status PlugIn(const RealTimeOptions& options, std::span<RemoteBus* const> buses);
  absl::Status JoinSharedFabric(const RealTimeOptions& options);
  bool HasInput() const;
  void ServeSharedFabric();
  void AfterWork();
  Time Now() const { return std::chrono::steady_clock::now() - started_; }
  Time SleepTime();
  void CatchUp();
  void Work();

  const std::chrono::steady_clock::time_point started_ = std::chrono::steady_clock::now();
  std::vector<Function> functions_;
  Time shared_fabric_busy_until_{};
  Fabric fabric_;
  std::optional<OutsideNic> nic_;
  // Work waits until then for the next piece of a BlueFlame copy, at this offset.
  Time hold_until_{};
  uint64_t next_piece_ = 0;
};

}  // namespace wick::emu::internal
