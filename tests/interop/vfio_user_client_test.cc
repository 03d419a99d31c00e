// The driver's vfio-user client, against servers that misbehave and against the emulator's.
#include <sys/mman.h>

#include <future>

#include "support/scripted_vfio_server.h"
#include "support/support.h"
#include "wick/devices.h"
#include "wick/emu/vfio_user_server.h"
#include "wick/internal/channel/remote_function.h"
#include "wick/internal/os/files.h"
#include "wick/internal/os/mapping.h"

namespace wick::testing::vfio_user_client {
namespace {

namespace protocol = internal::vfio_user;
using protocol::Connection, protocol::DmaAccess, protocol::Message, protocol::PayloadOf;
using enum protocol::Command;
using Script = ScriptedVfioServer::Script;

constexpr absl::Duration kAmplePatience = absl::Seconds(120);
constexpr uint64_t kLentAt = 0x1'0000'0000, kPageBytes = 4096;

// Does this in place of answering one kind of request.
Script InPlaceOf(protocol::Command command,
                 const std::function<void(const Message&, Connection&)>& act) {
  return [=](const Message& message, Connection& connection) {
    if (message.header.command == command) act(message, connection);
    return message.header.command == command;
  };
}

Script Answering(protocol::Command command, const absl::StatusOr<std::string>& answer) {
  return InPlaceOf(command, [=](const Message& request, Connection& connection) {
    connection.Reply(request.header, answer);
  });
}

std::string VersionWith(const std::string& capabilities) {
  return PayloadOf(protocol::Version{0, 0}) + R"({"capabilities":)" + capabilities + "}" + '\0';
}

std::string WhyOpeningFails(Script script, absl::Duration patience = kAmplePatience) {
  ScriptedVfioServer server(std::move(script));
  return ErrorOf(internal::OpenVfioUserFunction(std::move(server.clients_end), patience, {}));
}

TEST(VfioUserClientThread, ABadAnswerIsNamed) {
  const std::pair<Script, const char*> cases[] = {
      {Answering(kVersion, PayloadOf(protocol::Version{1, 0})), "speaks version 1.0"},
      {Answering(kVersion, "x"), "bad reply to VERSION: it has 1 bytes"},
      {Answering(kVersion, VersionWith("{")), "not a JSON object"},
      {Answering(kVersion, VersionWith(R"({"max_data_xfer_size":-1})")), "max_data_xfer_size"},
      {Answering(kVersion, VersionWith(R"({"pgsizes":65536})")), "4 KiB pages"},
      {Answering(kVersion, VersionWith(R"({"twin_socket":{"supported":true,"fd_index":0}})")),
       "a socket that it lacks"},
      {Answering(kGetDeviceInfo, PayloadOf(protocol::DeviceInfo{})), "not a PCI device"},
      {Answering(kGetRegionInfo, PayloadOf(protocol::RegionInfo{})), "lacks a BAR 0"},
      {Answering(kGetIrqInfo, PayloadOf(protocol::IrqInfo{})), "lacks MSI-X"},
      {Answering(kRegionRead, "short"), "bad reply to REGION_READ"},
      {Answering(kRegionWrite, absl::PermissionDeniedError("")),
       "refused REGION_WRITE: Permission denied, at 0x4 in config space"}};
  for (const auto& [script, error] : cases) EXPECT_THAT(WhyOpeningFails(script), HasSubstr(error));
}

TEST(VfioUserClientThread, AServerThatBabblesOrDiesIsNamed) {
  const auto babble = [](const Message&, Connection& connection) {
    internal::SendSome(connection.fd(), "HTTP/1.1 400 Bad Request\r\n");
  };
  const auto mix_up = [](const Message&, Connection& connection) {
    connection.Reply({999, kDmaMap, 0, 0, 0}, "");
  };
  const auto die = [](const Message&, Connection& connection) {
    shutdown(connection.fd(), SHUT_RDWR);
  };
  EXPECT_THAT(WhyOpeningFails(InPlaceOf(kVersion, babble)), HasSubstr("not a vfio-user message"));
  EXPECT_THAT(WhyOpeningFails(InPlaceOf(kSetIrqs, mix_up)), HasSubstr("answers no request"));
  EXPECT_THAT(WhyOpeningFails(InPlaceOf(kDeviceReset, die)),
              HasSubstr("hung up before it answered DEVICE_RESET"));
}

TEST(VfioUserClientThread, AServerThatStallsIsGivenUp) {
  EXPECT_THAT(
      WhyOpeningFails([](const Message&, Connection&) { return true; }, absl::Milliseconds(100)),
      HasSubstr("did not answer VERSION within 100ms"));
}

// The test plays the server's DMA on a second socket, which the server hands to the client.
class VfioUserDmaThread : public ::testing::Test {
 protected:
  VfioUserDmaThread() {
    const auto keep = [this](std::string_view warning) { warnings_.emplace_back(warning); };
    function_ = Must(internal::OpenVfioUserFunction(std::move(server_.clients_end), kAmplePatience,
                                                    {.on_warning = keep}));
    Must(function_->MapDma(pages_.bytes(), kPageBytes, kLentAt, /*writable=*/true));
    Must(function_->MapDma(pages_.bytes() + kPageBytes, kPageBytes, kLentAt + kPageBytes, false));
  }

  void OfferTwin(const Message& request, Connection& connection) const {
    const std::string payload = VersionWith(R"({"twin_socket":{"supported":true,"fd_index":0}})");
    const protocol::Header header = {request.header.id, kVersion,
                                     static_cast<uint32_t>(sizeof(header) + payload.size()),
                                     protocol::Header::kReply, 0};
    internal::SendSome(connection.fd(), PayloadOf(header) + payload, twins_.first.get());
  }

  Message Ask(protocol::Command command, DmaAccess access, const std::string& data = "") {
    twin_.Request(command, PayloadOf(access) + data);
    twin_.Flush();
    for (const absl::Time end = absl::Now() + kAmplePatience; absl::Now() < end;) {
      internal::WaitReadable({twin_.fd(), -1}, absl::Seconds(1));
      if (std::optional<Message> reply = Must(twin_.Next())) return *std::move(reply);
    }
    throw Error(absl::DeadlineExceededError("the client did not answer"));
  }

  std::vector<std::string> warnings_;  // To be read once the function is closed.
  internal::Mapping pages_ = Must(internal::Mapping::Anonymous(2 * kPageBytes));
  std::pair<internal::UniqueFd, internal::UniqueFd> twins_ =
      Must(internal::MakeSocketPair(SOCK_STREAM));
  Connection twin_{std::move(twins_.second)};
  ScriptedVfioServer server_{
      InPlaceOf(kVersion, std::bind_front(&VfioUserDmaThread::OfferTwin, this))};
  std::unique_ptr<PciFunction> function_;
};

TEST_F(VfioUserDmaThread, AReadMayCrossFromOneMappingToTheNext) {
  pages_.bytes()[kPageBytes] = 'c';
  EXPECT_OK(Ask(kDmaWrite, {kLentAt + kPageBytes - 2, 2}, "ab").Refusal());
  const Message reply = Ask(kDmaRead, {kLentAt + kPageBytes - 2, 3});
  ASSERT_EQ(reply.payload.size(), sizeof(DmaAccess) + 3);
  EXPECT_EQ(std::string(reply.payload.end() - 3, reply.payload.end()), "abc");
}

TEST_F(VfioUserDmaThread, TheServerReachesNothingButWhatIsLent) {
  EXPECT_EQ(Ask(kDmaRead, {kLentAt - 1, 2}).header.error, EFAULT);
  EXPECT_EQ(Ask(kDmaRead, {kLentAt, 2 * kPageBytes + 1}).header.error, EFAULT);
  EXPECT_EQ(Ask(kDmaRead, {kLentAt, UINT64_MAX}).header.error, EINVAL);
  EXPECT_EQ(Ask(kDmaWrite, {kLentAt, 8}, "four").header.error, EINVAL);
  EXPECT_EQ(Ask(kDmaWrite, {kLentAt + kPageBytes - 1, 2}, "ab").header.error, EACCES);
  EXPECT_EQ(pages_.bytes()[kPageBytes - 1], 0);
  EXPECT_EQ(Ask(kDeviceReset, {}).header.error, ENOTSUP);
  Must(function_->UnmapDma(kLentAt, kPageBytes));
  EXPECT_EQ(Ask(kDmaRead, {kLentAt, 1}).header.error, EFAULT);
  function_.reset();
  EXPECT_THAT(warnings_, Contains(HasSubstr("DMA_READ is refused: 0xffffffff is not mapped")));
}

TEST_F(VfioUserDmaThread, MemoryThatTheProgramHasTakenAwayIsAFault) {
  ASSERT_EQ(mprotect(pages_.bytes(), kPageBytes, PROT_NONE), 0);
  EXPECT_EQ(Ask(kDmaRead, {kLentAt, 1}).header.error, EFAULT);
  EXPECT_EQ(Ask(kDmaWrite, {kLentAt, 1}, "x").header.error, EFAULT);
  EXPECT_OK(internal::FailureOf(*function_));
}

TEST(VfioUserServerThread, TheDriverRunsOnItUntilItStops) {
  const auto folder = Must(internal::ScratchFolder::CreateTemporary());
  const std::string socket = folder.path() / "socket";
  auto server = Must(emu::VfioUserServer::Create(socket));
  auto served = std::async(std::launch::async, [&] { return server->Serve(); });
  const absl::StatusOr<Device> device = OpenDevice("vfio-user:" + socket);
  server->Stop();
  EXPECT_OK(served.get());
  ASSERT_EQ(ErrorOf(device), "");
  EXPECT_TRUE(device->info().emulated);
  EXPECT_ERROR(device->QueryPort(), "the vfio-user server hung up");
  server.reset();
  EXPECT_FALSE(fs::exists(socket));
}

}  // namespace
}  // namespace wick::testing::vfio_user_client
