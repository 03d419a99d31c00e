// Hosts one adapter as a vfio-user device, on the real clock, for any client on a Unix socket.
// Nothing that the client sends is trusted.
#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <string>

#include "real-time/real_time_node.h"
#include "vfio-user/client_memory.h"
#include "vfio-user/page_copies.h"
#include "vfio-user/vectors.h"

namespace wick::emu::internal {

class VfioUserHost final : private RemoteBus {
 public:
  // A host for one function: the options' card, cut down to one port.
  static absl::StatusOr<std::unique_ptr<VfioUserHost>> Create(RealTimeOptions options);
  // A host for each of the options' functions. They share one node, so one Serve runs them all.
  static absl::StatusOr<std::vector<std::unique_ptr<VfioUserHost>>> CreateAll(
      RealTimeOptions options);

  // Gives a host its client, for as long as another's Serve runs.
  void Connect(wick::internal::UniqueFd socket);
  // Ends what Connect began. Gives the reason, if the client has failed.
  absl::Status Disconnect();

  // Does all the work on this thread, until the client hangs up, stalls or sends what makes no
  // sense. A bad request only gets an error reply, and a report that gives the reason. The adapter
  // keeps its state for the next client, but not this one's memory or interrupts.
  absl::Status Serve(wick::internal::UniqueFd socket);
  // Keeps the adapter and its fabric going while there is no client.
  absl::Status RunUntilReadable(int fd);
  // For a host with no client yet, whose node another host runs: ends that run once `fd` is
  // readable.
  void Await(int fd) { awaited_fd_ = fd; }
  // Ends Serve and RunUntilReadable, now and from now on. Any thread or signal handler may call it.
  void Stop();
  bool is_stopped() const { return is_stopped_; }

  RealTimeNode& node() { return *node_; }

 private:
  using Payload = absl::StatusOr<std::string>;

  // All that lasts as long as one connection does.
  struct Client {
    Client(wick::internal::UniqueFd socket, absl::Duration patience, int stop_fd)
        : link(std::move(socket), patience, stop_fd) {}

    vfio_user::ClientLink link;
    vfio_user::ClientMemory memory;
    vfio_user::PageCopies copies{link};
  };

  explicit VfioUserHost(uint32_t node_number) : node_number_(node_number) {}

  bool connected() const override;
  Sockets Interests() override;
  void AfterWork() override;
  absl::Status Exchange(const Sockets& ready) override;
  Page Translate(uint64_t page_address) override;
  void Interrupt(uint64_t /*address*/, uint32_t data) override;

  Payload Dispatch(vfio_user::Message& request);
  Payload Negotiate(const vfio_user::Message& request);
  Payload MapDma(const vfio_user::Message& request);
  Payload UnmapDma(const vfio_user::Message& request);
  Payload DescribeIrqs(const vfio_user::Message& request) const;
  Payload SetIrqs(vfio_user::Message& request);
  Payload ReadRegion(const vfio_user::Message& request);
  Payload WriteRegion(const vfio_user::Message& request);
  void TellIfFailed(const absl::Status& dma) const;
  void Tell(Report::Kind kind, std::string object, std::string rule) const;

  const uint32_t node_number_;
  absl::Duration patience_;
  std::atomic<bool> is_stopped_ = false;
  wick::internal::UniqueFd stop_;
  std::unique_ptr<Client> client_;
  int awaited_fd_ = -1;  // What RunUntilReadable or Await waits for, until it is readable.
  std::optional<vfio_user::Vectors> vectors_;
  std::shared_ptr<RealTimeNode> node_;
  Adapter* adapter_ = nullptr;
};

}  // namespace wick::emu::internal
