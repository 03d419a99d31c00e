// Hosts one adapter as a vfio-user device, on the real clock, for any client on a Unix socket.
// Nothing that the client sends is trusted.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "real-time/real_time_node.h"
#include "vfio-user/client_memory.h"
#include "vfio-user/connection.h"
#include "vfio-user/vectors.h"

namespace wick::emu::internal {

class VfioUserHost final : private RemoteBus {
 public:
  static absl::StatusOr<std::unique_ptr<VfioUserHost>> Create(const RealTimeOptions& options);

  // Does all the work on this thread, until the client hangs up or its stream makes no sense. A bad
  // request only gets an error reply, and a report that gives the reason. The adapter keeps its
  // state for the next client, but not this one's memory or interrupts.
  absl::Status Serve(wick::internal::UniqueFd socket);

  RealTimeNode& node() { return *node_; }

 private:
  using Payload = absl::StatusOr<std::string>;

  explicit VfioUserHost(uint32_t node_number) : node_number_(node_number) {}

  bool connected() const override { return connection_->open(); }
  Sockets Interests() override { return {connection_->Interest(), kNoSocket, kNoSocket}; }
  absl::Status Exchange(const Sockets& ready) override;
  Page Translate(uint64_t page_address) override;
  void Interrupt(uint64_t /*address*/, uint32_t data) override { vectors_->Signal(data); }

  Payload Dispatch(vfio_user::Request& request);
  Payload Negotiate(const vfio_user::Request& request);
  Payload MapDma(const vfio_user::Request& request);
  Payload UnmapDma(const vfio_user::Request& request);
  Payload DescribeIrqs(const vfio_user::Request& request) const;
  Payload SetIrqs(vfio_user::Request& request);
  Payload ReadRegion(const vfio_user::Request& request);
  Payload WriteRegion(const vfio_user::Request& request);
  void Tell(Report::Kind kind, std::string object, std::string rule) const;

  const uint32_t node_number_;
  std::optional<vfio_user::Connection> connection_;
  bool has_negotiated_ = false;
  vfio_user::ClientMemory memory_;
  std::optional<vfio_user::Vectors> vectors_;
  std::unique_ptr<RealTimeNode> node_;
};

}  // namespace wick::emu::internal
