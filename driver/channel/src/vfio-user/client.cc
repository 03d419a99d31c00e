#include "vfio-user/client.h"

#include <sys/eventfd.h>

#include "absl/strings/str_format.h"
#include "wick/internal/os/signals.h"
#include "wick/status_macros.h"

namespace wick::internal::vfio_user {
namespace {

constexpr char kOwnCapabilities[] = R"({"capabilities":{"max_msg_fds":1,)"
                                    R"("max_data_xfer_size":1048576,)"
                                    R"("twin_socket":{"supported":true}}})";
constexpr uint64_t kDmaPageBytes = 4096;
// A server that leaves this much unread is not listened to, so that replies cannot pile up here.
constexpr size_t kMaxUnsentBytes = 4 * kMaxTransferBytes;
// Under the shim, a descriptor may get another number while it is waited for.
constexpr absl::Duration kLongestListen = absl::Milliseconds(100);

absl::Status OfTheServer(const absl::Status& fault) {
  return {fault.code(), absl::StrFormat("the vfio-user server %s", fault.message())};
}

}  // namespace

absl::StatusOr<std::unique_ptr<Client>> Client::Start(UniqueFd socket, Options options) {
  WICK_ASSIGN_OR_RETURN(UniqueFd wake, MakeEventFd());
  WICK_ASSIGN_OR_RETURN(CheckedCopier copier, CheckedCopier::Create());
  std::unique_ptr<Client> client(
      new Client(std::move(socket), std::move(options), std::move(wake), std::move(copier)));
  WICK_RETURN_IF_ERROR(client->Negotiate());
  return client;
}

Client::Client(UniqueFd socket, Options options, UniqueFd wake, CheckedCopier copier)
    : options_(std::move(options)), wake_(std::move(wake)), memory_(std::move(copier)) {
  connections_.emplace_back(std::move(socket));
  const SignalsBlocked blocked;
  listener_ = std::thread([this] { Listen(); });
}

Client::~Client() {
  {
    const std::lock_guard lock(mutex_);
    is_closing_ = true;
  }
  eventfd_write(wake_.get(), 1);
  listener_.join();
}

absl::Status Client::Negotiate() {
  std::string offer = PayloadOf(Version{kMajorVersion, kMinorVersion});
  offer.append(kOwnCapabilities, sizeof(kOwnCapabilities));
  absl::StatusOr<Message> reply = Call(Command::kVersion, offer);
  if (absl::IsDeadlineExceeded(reply.status())) {
    return OfTheServer(
        Stalled("may have another client: it did not answer VERSION", options_.patience));
  }
  WICK_RETURN_IF_ERROR(reply.status());
  const absl::StatusOr<Version> version = reply->FixedPart<Version>();
  if (!version.ok()) return Reject(Command::kVersion, version.status());
  if (version->major != kMajorVersion || version->minor > kMinorVersion) {
    return OfTheServer(absl::UnimplementedError(
        absl::StrFormat("speaks version %d.%d of the protocol, and was offered %d.%d",
                        version->major, version->minor, kMajorVersion, kMinorVersion)));
  }
  const absl::StatusOr<Capabilities> servers = Capabilities::Parse(reply->DataAfter<Version>());
  if (!servers.ok()) return Reject(Command::kVersion, servers.status());
  if ((servers->page_sizes & kDmaPageBytes) == 0) {
    return OfTheServer(absl::UnimplementedError("does not take DMA mappings of 4 KiB pages"));
  }
  max_transfer_bytes_ = servers->max_transfer_bytes;
  const std::optional<uint64_t> twin = servers->twin_socket;
  if (!twin) return absl::OkStatus();
  if (*twin >= reply->descriptors.size()) {
    return Reject(Command::kVersion, absl::DataLossError("it names a socket that it lacks"));
  }
  const std::lock_guard lock(mutex_);
  connections_.emplace_back(std::move(reply->descriptors[*twin]));
  eventfd_write(wake_.get(), 1);
  return absl::OkStatus();
}

absl::Status Client::failure() const {
  const std::lock_guard lock(mutex_);
  return failure_;
}

void Client::FailIf(const absl::Status& error) {
  if (error.ok()) return;
  const std::lock_guard lock(mutex_);
  Fail(error);
}

void Client::Fail(const absl::Status& cause) {
  if (!failure_.ok()) return;
  failure_ = cause;
  answered_.notify_all();
  eventfd_write(wake_.get(), 1);
  options_.on_failure();
}

absl::Status Client::Reject(Command command, const absl::Status& flaw) {
  FailIf(OfTheServer(absl::DataLossError(
      absl::StrFormat("gave a bad reply to %s: %s", NameOf(command), flaw.message()))));
  return failure();
}

absl::StatusOr<Message> Client::Call(Command command, std::string_view payload, int descriptor) {
  const std::lock_guard turn(one_call_);
  std::unique_lock lock(mutex_);
  WICK_RETURN_IF_ERROR(failure_);
  Connection& connection = connections_.front();
  awaited_ = connection.Request(command, payload, 0, descriptor);
  connection.Flush();
  if (connection.backlog() > 0) eventfd_write(wake_.get(), 1);
  // In slices, so that the time for which this process was stopped is not held against the server.
  for (absl::Duration left = options_.patience; !reply_ && failure_.ok(); left -= kLongestListen) {
    if (left <= absl::ZeroDuration()) {
      Fail(OfTheServer(Stalled("did not answer " + NameOf(command), options_.patience)));
    }
    answered_.wait_for(lock, absl::ToChronoNanoseconds(kLongestListen),
                       [this] { return reply_ || !failure_.ok(); });
  }
  std::optional<Message> reply = std::exchange(reply_, std::nullopt);
  if (!reply) return failure_;
  if (const absl::Status refusal = reply->Refusal(); !refusal.ok()) return OfTheServer(refusal);
  return *std::move(reply);
}

void Client::Listen() {
  pthread_setname_np(pthread_self(), "wick-dma");
  std::vector<pollfd> ready;
  std::unique_lock lock(mutex_);
  while (!is_closing_ && failure_.ok()) {
    ready.clear();
    for (const Connection& each : connections_) {
      ready.push_back(each.Interest());
      if (each.backlog() > kMaxUnsentBytes) ready.back().events = POLLOUT;
    }
    ready.push_back({wake_.get(), POLLIN, 0});
    lock.unlock();
    WaitFor(ready, kLongestListen);
    eventfd_t wakings = 0;
    if (ready.back().revents != 0) eventfd_read(wake_.get(), &wakings);
    lock.lock();
    for (size_t i = 0; i + 1 < ready.size() && failure_.ok(); ++i) {
      if ((ready[i].revents & ~POLLOUT) != 0) TakeMessage(connections_[i]);
      connections_[i].Flush();
    }
  }
  // The server is then free for another client.
  connections_.clear();
}

void Client::TakeMessage(Connection& connection) {
  auto next = connection.Next();
  if (!next.ok()) return Fail(OfTheServer(next.status()));
  if (!connection.open()) {
    return Fail(OfTheServer(absl::UnavailableError(
        awaited_ ? "hung up before it answered " + NameOf(awaited_->command) : "hung up")));
  }
  std::optional<Message>& message = *next;
  if (!message) return;
  if (!message->is_reply()) return Answer(*message, connection);
  if (!awaited_ || !message->header.Answers(*awaited_)) {
    return Fail(OfTheServer(absl::DataLossError(
        absl::StrFormat("sent a reply that answers no request: it has id %d, and is for %s",
                        message->header.id, NameOf(message->header.command)))));
  }
  awaited_.reset();
  reply_ = std::move(message);
  answered_.notify_all();
}

// A refusal is also told here, as an IOMMU logs a fault, since the server may have asked for no
// reply.
void Client::Answer(const Message& request, Connection& connection) {
  constexpr uint64_t kMostRefusalsTold = 10;
  const absl::StatusOr<std::string> outcome = memory_.Serve(request);
  connection.Reply(request.header, outcome);
  if (outcome.ok() || ++refusals_ > kMostRefusalsTold) return;
  options_.on_refusal(absl::StrFormat("the vfio-user server's %s is refused: %s",
                                      NameOf(request.header.command), outcome.status().message()));
}

template <class T>
absl::StatusOr<T> Client::Ask(Command command, const T& question) {
  WICK_ASSIGN_OR_RETURN(const Message reply, Call(command, PayloadOf(question)));
  absl::StatusOr<T> answer = reply.FixedPart<T>();
  if (!answer.ok()) return Reject(command, answer.status());
  return answer;
}

absl::StatusOr<DeviceInfo> Client::DescribeDevice() {
  return Ask(Command::kGetDeviceInfo, DeviceInfo{sizeof(DeviceInfo), 0, 0, 0});
}

absl::StatusOr<RegionInfo> Client::DescribeRegion(uint32_t index) {
  return Ask(Command::kGetRegionInfo, RegionInfo{sizeof(RegionInfo), 0, index, 0, 0, 0});
}

absl::StatusOr<IrqInfo> Client::DescribeIrqs(uint32_t index) {
  return Ask(Command::kGetIrqInfo, IrqInfo{sizeof(IrqInfo), 0, index, 0});
}

absl::Status Client::SetFirstIrq(uint32_t index, int eventfd) {
  const SetIrqs request = {sizeof(SetIrqs), VFIO_IRQ_SET_ACTION_TRIGGER | VFIO_IRQ_SET_DATA_EVENTFD,
                           index, 0, 1};
  return Call(Command::kSetIrqs, PayloadOf(request), eventfd).status();
}

absl::Status Client::Read(uint32_t region, uint64_t offset, std::span<uint8_t> bytes) {
  for (size_t done = 0; done < bytes.size();) {
    const auto count = static_cast<uint32_t>(std::min(bytes.size() - done, max_transfer_bytes_));
    const RegionAccess access = {offset + done, region, count};
    WICK_ASSIGN_OR_RETURN(const Message reply, Call(Command::kRegionRead, PayloadOf(access)));
    if (reply.payload.size() != sizeof(access) + count) {
      return Reject(Command::kRegionRead, absl::DataLossError(absl::StrFormat(
                                              "it has %d bytes after its header, not %d",
                                              reply.payload.size(), sizeof(access) + count)));
    }
    std::ranges::copy(reply.DataAfter<RegionAccess>(), &bytes[done]);
    done += count;
  }
  return absl::OkStatus();
}

absl::Status Client::Write(uint32_t region, uint64_t offset, std::span<const uint8_t> bytes) {
  for (size_t done = 0; done < bytes.size();) {
    const auto count = static_cast<uint32_t>(std::min(bytes.size() - done, max_transfer_bytes_));
    const RegionAccess access = {offset + done, region, count};
    WICK_RETURN_IF_ERROR(
        Call(Command::kRegionWrite, PayloadOf(access, bytes.subspan(done, count))).status());
    done += count;
  }
  return absl::OkStatus();
}

// The server may use a mapping from before it replies to DMA_MAP until it replies to DMA_UNMAP.
absl::Status Client::MapDma(uint8_t* bytes, size_t size, uint64_t address, bool writable) {
  std::unique_lock lock(mutex_);
  WICK_RETURN_IF_ERROR(memory_.Lend(bytes, size, address, writable));
  lock.unlock();
  const DmaMap request = {sizeof(DmaMap), DmaMap::kReadable | (writable ? DmaMap::kWritable : 0), 0,
                          address, size};
  absl::Status mapped = Call(Command::kDmaMap, PayloadOf(request)).status();
  lock.lock();
  if (!mapped.ok()) memory_.TakeBack(address);
  return mapped;
}

absl::Status Client::UnmapDma(uint64_t address, size_t size) {
  const DmaUnmap request = {sizeof(DmaUnmap), 0, address, size};
  WICK_RETURN_IF_ERROR(Call(Command::kDmaUnmap, PayloadOf(request)).status());
  const std::lock_guard lock(mutex_);
  memory_.TakeBack(address);
  return absl::OkStatus();
}

absl::Status Client::Reset() { return Call(Command::kDeviceReset, {}).status(); }

}  // namespace wick::internal::vfio_user
