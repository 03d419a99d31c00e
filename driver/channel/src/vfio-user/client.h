// A client of any vfio-user server. It knows nothing of mlx5, and trusts nothing that it is sent.
#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

#include "vfio-user/lent_memory.h"
#include "wick/internal/os/waiting.h"

namespace wick::internal::vfio_user {

// Any thread may call. Each call waits for its reply. A thread of the client's own reads the
// socket, since the server may ask for DMA at any time.
class Client {
 public:
  struct Options {
    absl::Duration patience;
    // Told that the server has failed, and of the first few of its requests that are refused. Both
    // run on any thread, and must not call the client.
    std::function<void()> on_failure;
    std::function<void(std::string_view)> on_refusal;
  };

  // Agrees on a version.
  static absl::StatusOr<std::unique_ptr<Client>> Start(UniqueFd socket, Options options);
  ~Client();

  // Set for good once the server has hung up, stalled, or sent what makes no sense.
  absl::Status failure() const;
  // Makes an error the client's failure. It is for a refusal that cannot be passed on.
  void FailIf(const absl::Status& error);

  absl::StatusOr<DeviceInfo> DescribeDevice();
  absl::StatusOr<RegionInfo> DescribeRegion(uint32_t index);
  absl::StatusOr<IrqInfo> DescribeIrqs(uint32_t index);
  // Gives the first interrupt of that kind an eventfd.
  absl::Status SetFirstIrq(uint32_t index, int eventfd);
  absl::Status Read(uint32_t region, uint64_t offset, std::span<uint8_t> bytes);
  absl::Status Write(uint32_t region, uint64_t offset, std::span<const uint8_t> bytes);
  absl::Status MapDma(uint8_t* bytes, size_t size, uint64_t address, bool writable);
  absl::Status UnmapDma(uint64_t address, size_t size);
  absl::Status Reset();

 private:
  Client(UniqueFd socket, Options options, UniqueFd wake, CheckedCopier copier);

  absl::Status Negotiate();
  absl::StatusOr<Message> Call(Command command, std::string_view payload, int descriptor = -1);
  template <class T>
  absl::StatusOr<T> Ask(Command command, const T& question);
  // For a reply that breaks the protocol.
  absl::Status Reject(Command command, const absl::Status& flaw);
  void Listen();

  // TakeMessage, Answer and Fail need `mutex_`.
  void TakeMessage(Connection& connection);
  void Answer(const Message& request, Connection& connection);
  void Fail(const absl::Status& cause);

  const Options options_;
  const PrivateFd wake_;  // Tells the listener to look again at what it waits for.
  uint64_t max_transfer_bytes_ = kMaxTransferBytes;

  std::mutex one_call_;  // Taken first.
  mutable std::mutex mutex_;
  std::condition_variable answered_;
  // The main socket, and a second one if the server wants that for its own requests.
  std::vector<Connection> connections_;
  LentMemory memory_;
  std::optional<Header> awaited_;
  std::optional<Message> reply_;
  absl::Status failure_;
  uint64_t refusals_ = 0;
  bool is_closing_ = false;
  std::thread listener_;
};

}  // namespace wick::internal::vfio_user
