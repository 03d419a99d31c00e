// Each side of vfio-user, against a peer whose messages the input chooses.
#include <fcntl.h>
#include <linux/pci_regs.h>
#include <sys/mman.h>

#include "fuzz/targets.h"
#include "support/scripted_vfio_server.h"
#include "vfio-user/vfio_user_host.h"
#include "wick/fw/bar.h"
#include "wick/internal/channel/remote_function.h"
#include "wick/internal/os/mapping.h"

namespace wick::fuzz {
namespace {

namespace protocol = internal::vfio_user;
using internal::UniqueFd;

constexpr uint64_t kPeersAddress = 0x10000, kPeersBytes = uint64_t{4} * fw::kPageSize;

// Stands for the peer: it writes chosen messages to a socket, and drops those that find no room.
class Babbler {
 public:
  explicit Babbler(Bytes input) : choose(input) {
    choose.known = {kPeersAddress, kPeersBytes, fw::reg::kCommandDoorbell,
                    VFIO_IRQ_SET_ACTION_TRIGGER | VFIO_IRQ_SET_DATA_EVENTFD};
    if (ftruncate(memory_.get(), kPeersBytes) != 0) abort();
    fcntl(memory_.get(), F_ADD_SEALS, F_SEAL_SHRINK);
  }

  // Now and then it spoils the header, or adds a descriptor.
  void Send(int socket, protocol::Header header, const std::string& payload) {
    header.size = sizeof(header) + payload.size();
    const uint32_t quirk = choose.Below(32);
    if (quirk == 1) header.size = choose.Value();
    if (quirk == 2) header.flags = choose.Value();
    if (quirk == 3) header.id = choose.Value();
    if (quirk == 4) header.error = choose.Value();
    if (quirk == 4) header.flags |= protocol::Header::kError;
    const int descriptor = quirk >= 28 ? memory_.get() : quirk >= 24 ? signal_.get() : -1;
    internal::SendSome(socket, protocol::PayloadOf(header) + payload, descriptor);
  }

  void SendAnyRequest(int socket) {
    const auto command = static_cast<protocol::Command>(choose.Below(16));
    Send(socket, {0, command, 0, 0, 0}, AnyPayload());
  }

  std::string AnyPayload() {
    std::string payload;
    for (uint32_t fields = choose.Below(9); fields > 0; --fields) {
      const uint64_t value = choose.Value();
      payload += protocol::PayloadOf(value).substr(0, choose.ConsumeBool() ? 8 : 4);
    }
    return payload + choose.ConsumeBytesAsString(choose.ConsumeBool() ? choose.Below(80) : 0);
  }

  // Its JSON is a sound one with a stretch replaced.
  std::string AnyVersion() {
    std::string text = R"({"capabilities":{"max_data_xfer_size":4096,"pgsizes":4096,)"
                       R"("twin_socket":{"supported":false,"fd_index":0}}})";
    const uint32_t at = choose.Below(text.size()), size = choose.Below(16);
    text.replace(at, size, choose.ConsumeRandomLengthString(32));
    return protocol::PayloadOf(protocol::Version{0, 0}) + (choose.ConsumeBool() ? text + '\0' : "");
  }

  Chooser choose;

 private:
  const UniqueFd memory_{memfd_create("peer", MFD_CLOEXEC | MFD_ALLOW_SEALING)};
  const UniqueFd signal_ = *internal::MakeEventFd();
};

// Starts a command queue in memory that has no descriptor, so that a doorbell asks for DMA.
void StartCommandQueue(protocol::Connection& client) {
  using enum protocol::Command;
  const auto write = [&](uint32_t region, uint64_t offset, uint32_t value) {
    client.Request(kRegionWrite, protocol::PayloadOf(protocol::RegionAccess{offset, region, 4},
                                                     fw::AsBytes(value)));
  };
  client.Request(kDmaMap, protocol::PayloadOf(protocol::DmaMap{sizeof(protocol::DmaMap), 3, 0,
                                                               kPeersAddress, kPeersBytes}));
  write(VFIO_PCI_CONFIG_REGION_INDEX, PCI_COMMAND, PCI_COMMAND_MEMORY | PCI_COMMAND_MASTER);
  write(VFIO_PCI_BAR0_REGION_INDEX, fw::reg::kCommandQueueLow, fw::Be32(kPeersAddress));
  write(VFIO_PCI_BAR0_REGION_INDEX, fw::reg::kCommandDoorbell, fw::Be32(1));
  client.Flush();
}

}  // namespace

// The whole conversation is in the socket before the server starts, and the client has left.
void VfioUserServer(Bytes input) {
  using enum protocol::Command;
  Babbler peer(input);
  auto [ours, servers] = *internal::MakeSocketPair(SOCK_STREAM);
  {
    protocol::Connection client(std::move(ours));
    peer.Send(client.fd(), {0, kVersion, 0, 0, 0}, peer.AnyVersion());
    if (peer.choose.ConsumeBool()) StartCommandQueue(client);
    for (uint16_t replies = 0; peer.choose.remaining_bytes() != 0;) {
      if (peer.choose.Below(4) != 0) {
        peer.SendAnyRequest(client.fd());
        continue;
      }
      std::string page = peer.choose.ConsumeRandomLengthString(sizeof(fw::CommandEntry));
      if (peer.choose.Below(8) != 1) page.resize(fw::kPageSize);
      const protocol::Command command = peer.choose.ConsumeBool() ? kDmaRead : kDmaWrite;
      peer.Send(client.fd(), {++replies, command, 0, protocol::Header::kReply, 0},
                protocol::PayloadOf(protocol::DmaAccess{}) + page);
    }
  }
  const auto host = *emu::internal::VfioUserHost::Create({});
  host->Serve(std::move(servers)).IgnoreError();
}

void VfioUserClient(Bytes input) {
  Babbler peer(input);
  testing::ScriptedVfioServer server(
      [&](const protocol::Message& message, protocol::Connection& client) {
        if (message.is_reply()) return true;
        for (uint32_t count = peer.choose.Below(3); count > 0; --count)
          peer.SendAnyRequest(client.fd());
        const protocol::Header& request = message.header;
        peer.Send(client.fd(), {request.id, request.command, 0, protocol::Header::kReply, 0},
                  request.command == protocol::Command::kVersion ? peer.AnyVersion()
                  : peer.choose.Below(8) == 1                    ? peer.AnyPayload()
                                              : testing::ScriptedVfioServer::UsualAnswer(message));
        return true;
      });
  const auto lent = *internal::Mapping::Anonymous(kPeersBytes);
  const auto opened =
      internal::OpenVfioUserFunction(std::move(server.clients_end), absl::Milliseconds(100),
                                     {.on_warning = [](std::string_view) {}});
  if (!opened.ok()) return;
  PciFunction& function = **opened;
  function.MapDma(lent.bytes(), kPeersBytes, kPeersAddress, /*writable=*/true).IgnoreError();
  function.WriteRegister(fw::reg::kCommandDoorbell, function.ReadRegister(0));
  function.MapUar(1, /*write_combining=*/false).IgnoreError();
  function.Reset().IgnoreError();
  function.UnmapDma(kPeersAddress, kPeersBytes).IgnoreError();
}

}  // namespace wick::fuzz
