// The vfio-user host against a client written here, which also sends what QEMU never would.
#include <fcntl.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <linux/pci_regs.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include <future>
#include <random>

#include "vfio-user/vfio_user_host.h"
#include "wick/fw/bar.h"
#include "wick/fw/commands.h"

namespace wick::emu::internal::vfio_user {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;
using wick::internal::UniqueFd;

constexpr uint32_t kBar = VFIO_PCI_BAR0_REGION_INDEX, kConfig = VFIO_PCI_CONFIG_REGION_INDEX;
constexpr uint32_t kReadWrite = DmaMap::kReadable | DmaMap::kWritable;
constexpr uint32_t kAssign = VFIO_IRQ_SET_ACTION_TRIGGER | VFIO_IRQ_SET_DATA_EVENTFD;
constexpr uint32_t kTrigger = VFIO_IRQ_SET_ACTION_TRIGGER | VFIO_IRQ_SET_DATA_NONE;
constexpr uint64_t kPage = fw::kPageSize, kQueueAddress = 0x7'0000'0000;

template <class T>
std::string Text(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof(value)};
}

UniqueFd MemoryOf(uint64_t size, int seals = F_SEAL_SHRINK) {
  UniqueFd file(memfd_create("client", MFD_ALLOW_SEALING));
  EXPECT_EQ(ftruncate(file.get(), static_cast<off_t>(size)), 0);
  EXPECT_EQ(fcntl(file.get(), F_ADD_SEALS, seals), 0);
  return file;
}

// Its name has "Thread" in it so that ThreadSanitizer runs it too.
class VfioUserThread : public ::testing::Test {
 protected:
  struct Answer {
    uint32_t error;
    std::string payload;
  };

  VfioUserThread() {
    const auto keep = [this](const Report& report) { reports_.push_back(report.rule); };
    host_ = *VfioUserHost::Create({.fabric = {.report = keep}});
    Connect();
    Negotiate();
  }

  ~VfioUserThread() override {
    if (served_.valid()) {
      EXPECT_EQ(HangUp(), absl::OkStatus());
    }
  }

  void Connect() {
    int ends[2];
    ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    socket_ = UniqueFd(ends[0]);
    served_ = std::async(std::launch::async,
                         [this, end = ends[1]] { return host_->Serve(UniqueFd(end)); });
  }

  void Negotiate() { ASSERT_EQ(Call(Command::kVersion, Text(Version{0, 1})).error, 0); }

  // The reports may be read after this.
  absl::Status HangUp() {
    socket_ = {};
    return served_.get();
  }

  void SendBytes(std::string bytes, const std::vector<int>& files = {}) {
    iovec piece = {bytes.data(), bytes.size()};
    msghdr message{};
    message.msg_iov = &piece;
    message.msg_iovlen = 1;
    const size_t file_bytes = files.size() * sizeof(int);
    std::vector<char> control(CMSG_SPACE(file_bytes));
    if (!files.empty()) {
      message.msg_control = control.data();
      message.msg_controllen = control.size();
      auto* rights = reinterpret_cast<cmsghdr*>(control.data());
      *rights = {CMSG_LEN(file_bytes), SOL_SOCKET, SCM_RIGHTS};
      std::memcpy(CMSG_DATA(rights), files.data(), file_bytes);
    }
    ASSERT_EQ(sendmsg(socket_.get(), &message, MSG_NOSIGNAL), bytes.size());
  }

  std::string Message(Command command, const std::string& payload, uint32_t flags = 0) {
    const auto size = static_cast<uint32_t>(sizeof(Header) + payload.size());
    return Text(Header{++id_, command, size, flags, 0}) + payload;
  }

  Answer NextAnswer() {
    Header header{};
    EXPECT_EQ(recv(socket_.get(), &header, sizeof(header), MSG_WAITALL), sizeof(header));
    EXPECT_EQ(header.flags, header.error != 0 ? Header::kReply | Header::kError : Header::kReply);
    EXPECT_EQ(header.id, id_);
    std::string payload(std::max<size_t>(header.size, sizeof(header)) - sizeof(header), '\0');
    if (!payload.empty()) recv(socket_.get(), payload.data(), payload.size(), MSG_WAITALL);
    return {header.error, payload};
  }

  Answer Call(Command command, const std::string& payload, const std::vector<int>& files = {}) {
    SendBytes(Message(command, payload), files);
    return NextAnswer();
  }

  template <class T>
  T As(const Answer& answer, size_t offset = 0) {
    EXPECT_EQ(answer.payload.size(), offset + sizeof(T)) << "errno " << answer.error;
    return fw::Load<T>((answer.payload + std::string(offset + sizeof(T), '\0')).data() + offset);
  }

  template <class T>
  T Read(uint32_t region, uint64_t offset) {
    return As<T>(Call(Command::kRegionRead, Text(RegionAccess{offset, region, sizeof(T)})),
                 sizeof(RegionAccess));
  }

  template <class T>
  void Write(uint32_t region, uint64_t offset, T value) {
    const std::string request = Text(RegionAccess{offset, region, sizeof(T)}) + Text(value);
    ASSERT_EQ(Call(Command::kRegionWrite, request).error, 0);
  }

  // Map, Unmap and SetVectors give the errno.
  uint32_t Map(uint64_t address, uint64_t size, const std::vector<int>& files, uint64_t offset = 0,
               uint32_t flags = kReadWrite) {
    return Call(Command::kDmaMap, Text(DmaMap{sizeof(DmaMap), flags, offset, address, size}), files)
        .error;
  }

  uint32_t Unmap(uint64_t address, uint64_t size, uint32_t flags = 0) {
    return Call(Command::kDmaUnmap, Text(DmaUnmap{sizeof(DmaUnmap), flags, address, size})).error;
  }

  uint32_t SetVectors(uint32_t flags, uint32_t start, uint32_t count,
                      const std::vector<int>& files = {}) {
    const SetIrqs request = {sizeof(SetIrqs), flags, VFIO_PCI_MSIX_IRQ_INDEX, start, count};
    return Call(Command::kSetIrqs, Text(request), files).error;
  }

  void StartCommandQueue() {
    Write<uint16_t>(kConfig, PCI_COMMAND, PCI_COMMAND_MEMORY | PCI_COMMAND_MASTER);
    Write(kBar, fw::reg::kCommandQueueHigh, fw::Be32(kQueueAddress >> 32));
    Write(kBar, fw::reg::kCommandQueueLow, uint32_t{0});
  }

  static fw::CommandEntry EnableCommand() {
    auto entry = fw::CommandEntry()
                     .set_type(fw::kCommandEntryType)
                     .set_input_length(fw::kInlineCommandBytes)
                     .set_output_length(fw::kInlineCommandBytes)
                     .set_ownership(true);
    entry.w[4] = fw::EnableHca().w[0];
    return entry;
  }

  // Whether the adapter read and answered a command at this place in the file.
  bool RunsCommandAt(const UniqueFd& file, off_t offset) {
    fw::CommandEntry entry = EnableCommand();
    EXPECT_EQ(pwrite(file.get(), &entry, sizeof(entry), offset), sizeof(entry));
    Write(kBar, fw::reg::kCommandDoorbell, fw::Be32(1));
    EXPECT_EQ(pread(file.get(), &entry, sizeof(entry), offset), sizeof(entry));
    return !entry.ownership();
  }

  std::vector<std::string> reports_;
  std::unique_ptr<VfioUserHost> host_;
  UniqueFd socket_;
  std::future<absl::Status> served_;
  uint16_t id_ = 0;
};

TEST_F(VfioUserThread, TheVersionComesFirstAndOnce) {
  EXPECT_EQ(Call(Command::kVersion, Text(Version{0, 0})).error, EINVAL);
  ASSERT_TRUE(HangUp().ok());
  Connect();
  EXPECT_EQ(Call(Command::kDeviceReset, "").error, EINVAL);
  EXPECT_EQ(Call(Command::kVersion, Text(Version{1, 0})).error, EINVAL);
  EXPECT_EQ(Call(Command::kVersion, Text(Version{0, 0}) + "[no JSON").error, EINVAL);
  EXPECT_EQ(Call(Command::kVersion, Text(Version{0, 7})).payload,
            Text(Version{0, 0}) + R"({"capabilities":{}})" + '\0');
  EXPECT_EQ(Call(static_cast<Command>(99), "").error, ENOTSUP);
}

TEST_F(VfioUserThread, ItIsAPciDeviceWithAWideBarAndAllOfConfigSpace) {
  const auto device = As<DeviceInfo>(Call(Command::kGetDeviceInfo, Text(DeviceInfo{16, 0, 0, 0})));
  EXPECT_EQ(device.flags, VFIO_DEVICE_FLAGS_PCI | VFIO_DEVICE_FLAGS_RESET);
  std::vector<uint64_t> sizes;
  for (uint32_t index = 0; index < device.regions; ++index) {
    const RegionInfo question = {sizeof(RegionInfo), 0, index, 0, 0, 0};
    sizes.push_back(As<RegionInfo>(Call(Command::kGetRegionInfo, Text(question))).size);
  }
  EXPECT_THAT(sizes, ::testing::ElementsAre(32 << 20, 0, 0, 0, 0, 0, 0, 4096, 0));

  Write(kConfig, PCI_BASE_ADDRESS_0, ~uint64_t{0});
  EXPECT_EQ(Read<uint64_t>(kConfig, PCI_BASE_ADDRESS_0), 0xffff'ffff'fe00'000c);
  const auto config = Read<std::array<uint16_t, 2048>>(kConfig, 0);
  EXPECT_EQ(config.front(), fw::kMellanoxVendorId);
  EXPECT_EQ(config.back(), 0);
  ASSERT_EQ(Call(Command::kDeviceReset, "").error, 0);
  EXPECT_EQ(Read<uint64_t>(kConfig, PCI_BASE_ADDRESS_0), 0xc);
}

TEST_F(VfioUserThread, DmaReachesWhatIsMappedAndOnlyWhileItIs) {
  const UniqueFd file = MemoryOf(4 * kPage);
  ASSERT_EQ(Map(kQueueAddress - kPage, 2 * kPage, {file.get()}, 2 * kPage), 0);
  StartCommandQueue();
  EXPECT_TRUE(RunsCommandAt(file, 3 * kPage));
  ASSERT_EQ(Unmap(0, 2 * kQueueAddress), 0);
  EXPECT_FALSE(RunsCommandAt(file, 3 * kPage));
}

TEST_F(VfioUserThread, DmaDoesNotWriteToReadOnlyMemory) {
  const UniqueFd file = MemoryOf(kPage);
  ASSERT_EQ(Map(kQueueAddress, kPage, {file.get()}, 0, DmaMap::kReadable), 0);
  StartCommandQueue();
  EXPECT_FALSE(RunsCommandAt(file, 0));
}

// The command queue is in memory that has no descriptor, and its doorbell has been rung.
class VfioUserMessagesThread : public VfioUserThread {
 protected:
  VfioUserMessagesThread() {
    EXPECT_EQ(Map(kQueueAddress, kPage, {}), 0);
    StartCommandQueue();
    const RegionAccess doorbell = {fw::reg::kCommandDoorbell, kBar, 4};
    SendBytes(Message(Command::kRegionWrite, Text(doorbell) + Text(fw::Be32(1)), Header::kNoReply));
    read_ = NextDma();
  }

  struct Dma {
    Header header;
    DmaAccess access;
    std::string data;
  };

  Dma NextDma() {
    Dma dma{};
    recv(socket_.get(), &dma.header, sizeof(dma.header), MSG_WAITALL);
    recv(socket_.get(), &dma.access, sizeof(dma.access), MSG_WAITALL);
    if (dma.header.command == Command::kDmaWrite) dma.data.resize(dma.access.count);
    if (!dma.data.empty()) recv(socket_.get(), dma.data.data(), dma.data.size(), MSG_WAITALL);
    return dma;
  }

  void Reply(const Dma& dma, const std::string& data, uint32_t error = 0) {
    const std::string payload = error == 0 ? Text(dma.access) + data : "";
    SendBytes(Text(Header{dma.header.id, dma.header.command,
                          static_cast<uint32_t>(sizeof(Header) + payload.size()),
                          Header::kReply | (error != 0 ? Header::kError : 0), error}) +
              payload);
  }

  std::string WhyItEnds() { return std::string(served_.get().message()); }

  Dma read_;
};

TEST_F(VfioUserMessagesThread, OnlyChangedBytesAreWrittenAndTheOwnerBitLast) {
  ASSERT_EQ(read_.header.command, Command::kDmaRead);
  ASSERT_EQ(read_.access.address, kQueueAddress);
  // A request that crosses the server's is answered afterwards.
  SendBytes(Message(Command::kRegionRead, Text(RegionAccess{0, kConfig, 2})));
  std::string page = Text(EnableCommand());
  page.resize(kPage, 'x');
  Reply(read_, page);
  for (Dma write = {{0, {}, 0, Header::kNoReply, 0}, {}, {}};
       (write.header.flags & Header::kNoReply) != 0;) {
    EXPECT_TRUE(fw::Load<fw::CommandEntry>(page.data()).ownership());
    write = NextDma();
    ASSERT_EQ(write.header.command, Command::kDmaWrite);
    const uint64_t offset = write.access.address - kQueueAddress;
    ASSERT_LE(offset + write.data.size(), sizeof(fw::CommandEntry));
    page.replace(offset, write.data.size(), write.data);
    if ((write.header.flags & Header::kNoReply) == 0) Reply(write, "");
  }
  EXPECT_FALSE(fw::Load<fw::CommandEntry>(page.data()).ownership());
  EXPECT_EQ(As<uint16_t>(NextAnswer(), sizeof(RegionAccess)), fw::kMellanoxVendorId);
}

TEST_F(VfioUserMessagesThread, ARefusedReadIsAFaultOfThatDmaAlone) {
  Reply(read_, "", EFAULT);
  EXPECT_EQ(Read<uint16_t>(kConfig, PCI_VENDOR_ID), fw::kMellanoxVendorId);
  ASSERT_TRUE(HangUp().ok());
  EXPECT_THAT(reports_, Contains(HasSubstr("client refused DMA_READ: Bad address")));
}

TEST_F(VfioUserMessagesThread, AShortReadEndsTheConnection) {
  Reply(read_, "short");
  EXPECT_THAT(WhyItEnds(), HasSubstr("answered a DMA_READ of 4096 bytes with a payload of 21"));
}

TEST_F(VfioUserMessagesThread, AClientThatLeavesIsNamed) {
  socket_ = {};
  EXPECT_THAT(WhyItEnds(), HasSubstr("hung up before it answered DMA_READ"));
  EXPECT_THAT(reports_, ::testing::IsEmpty());
}

TEST_F(VfioUserMessagesThread, StoppingEndsTheWait) {
  host_->Stop();
  EXPECT_EQ(WhyItEnds(), "");
}

TEST_F(VfioUserThread, TheNextClientFindsTheAdapterButNotTheMemory) {
  const UniqueFd file = MemoryOf(kPage);
  ASSERT_EQ(Map(kQueueAddress, kPage, {file.get()}), 0);
  StartCommandQueue();
  ASSERT_TRUE(RunsCommandAt(file, 0));
  ASSERT_TRUE(HangUp().ok());
  Connect();
  Negotiate();
  EXPECT_EQ(Read<uint16_t>(kConfig, PCI_COMMAND), PCI_COMMAND_MEMORY | PCI_COMMAND_MASTER);
  EXPECT_FALSE(RunsCommandAt(file, 0));
}

TEST_F(VfioUserThread, MappingsThatCouldFaultAreRefused) {
  const UniqueFd file = MemoryOf(2 * kPage), shrinkable = MemoryOf(kPage, 0);
  const UniqueFd frozen = MemoryOf(kPage, F_SEAL_SHRINK | F_SEAL_WRITE);
  const std::vector<int> one = {file.get()};
  EXPECT_EQ(Map(0, 3 * kPage, one), EINVAL);
  EXPECT_EQ(Map(0, 2 * kPage, one, -kPage), EINVAL);
  EXPECT_EQ(Map(-kPage, 2 * kPage, one), EINVAL);
  EXPECT_EQ(Map(0, 0, one), EINVAL);
  EXPECT_EQ(Map(0, kPage + 1, one), EINVAL);
  EXPECT_EQ(Map(0, kPage, one, 1), EINVAL);
  EXPECT_EQ(Map(0, kPage, {file.get(), file.get()}), EINVAL);
  EXPECT_EQ(Map(0, kPage, {}, 0, kReadWrite | DmaMap::kByMmap), EINVAL);
  EXPECT_EQ(Map(0, kPage, {shrinkable.get()}), EINVAL);
  EXPECT_EQ(Map(0, kPage, {frozen.get()}), EACCES);
  ASSERT_TRUE(HangUp().ok());
  EXPECT_THAT(reports_, Contains(HasSubstr("F_SEAL_SHRINK")));
}

TEST_F(VfioUserThread, MappingsNeitherOverlapNorSplit) {
  const UniqueFd file = MemoryOf(2 * kPage);
  ASSERT_EQ(Map(-2 * kPage, 2 * kPage, {file.get()}), 0);
  EXPECT_EQ(Map(-kPage, kPage, {file.get()}), EEXIST);
  EXPECT_EQ(Map(-3 * kPage, 2 * kPage, {file.get()}), EEXIST);
  EXPECT_EQ(Unmap(-kPage, kPage), EINVAL);
  EXPECT_EQ(Unmap(-3 * kPage, 2 * kPage), EINVAL);
  EXPECT_EQ(Unmap(0, 0, VFIO_DMA_UNMAP_FLAG_ALL), 0);
  EXPECT_EQ(Map(-kPage, kPage, {file.get()}), 0);
}

TEST_F(VfioUserThread, FilesAreLimitedAndLetGo) {
  for (uint64_t i = 0; i < 64; ++i) ASSERT_EQ(Map(i * kPage, kPage, {MemoryOf(kPage).get()}), 0);
  EXPECT_EQ(Map(64 * kPage, kPage, {MemoryOf(kPage).get()}), ENOSPC);
  ASSERT_EQ(Unmap(0, kPage), 0);
  EXPECT_EQ(Map(64 * kPage, kPage, {MemoryOf(kPage).get()}), 0);
}

TEST_F(VfioUserThread, AVectorIsMaskedUnlessItHasAnEventfd) {
  constexpr uint64_t kControlOfVector1 = 0x2000 + 16 + PCI_MSIX_ENTRY_VECTOR_CTRL;
  const IrqInfo question = {sizeof(IrqInfo), 0, VFIO_PCI_MSIX_IRQ_INDEX, 0};
  EXPECT_EQ(As<IrqInfo>(Call(Command::kGetIrqInfo, Text(question))).count,
            Profile().completion_vectors + 1);
  const UniqueFd signal(eventfd(0, EFD_NONBLOCK));
  ASSERT_EQ(SetVectors(kAssign, 1, 1, {signal.get()}), 0);
  // The eventfd outlasts a reset.
  ASSERT_EQ(Call(Command::kDeviceReset, "").error, 0);
  Write<uint16_t>(kConfig, PCI_COMMAND, PCI_COMMAND_MEMORY);
  Write<uint32_t>(kBar, kControlOfVector1, PCI_MSIX_ENTRY_CTRL_MASKBIT);
  EXPECT_EQ(Read<uint32_t>(kBar, kControlOfVector1), 0);

  ASSERT_EQ(SetVectors(kTrigger, 0, 2), 0);
  eventfd_t count = 0;
  eventfd_read(signal.get(), &count);
  EXPECT_EQ(count, 1);

  ASSERT_EQ(SetVectors(kAssign, 1, 1), 0);
  EXPECT_EQ(Read<uint32_t>(kBar, kControlOfVector1), PCI_MSIX_ENTRY_CTRL_MASKBIT);
}

TEST_F(VfioUserThread, AnInterruptCannotBlockOrKillTheServer) {
  int ends[2];
  ASSERT_EQ(pipe(ends), 0);
  close(ends[0]);
  const UniqueFd broken_pipe(ends[1]), full(eventfd(0, 0));
  ASSERT_EQ(eventfd_write(full.get(), UINT64_MAX - 1), 0);
  EXPECT_EQ(SetVectors(kAssign, 0, 1, {broken_pipe.get()}), EINVAL);
  EXPECT_EQ(SetVectors(kAssign, 0, 2, {full.get()}), EINVAL);
  EXPECT_EQ(SetVectors(kAssign, UINT32_MAX, 1, {full.get()}), EINVAL);
  EXPECT_EQ(SetVectors(kTrigger, 1, UINT32_MAX), EINVAL);
  EXPECT_EQ(SetVectors(kAssign, 0, 1, {full.get()}), 0);
  EXPECT_EQ(SetVectors(kTrigger, 0, 1), 0);
}

TEST_F(VfioUserThread, AccessesStayWithinTheirRegion) {
  for (const RegionAccess access : {RegionAccess{4093, kConfig, 4},
                                    {~uint64_t{0}, kBar, 4},
                                    {32 << 20, kBar, 4},
                                    {0, kBar, kMaxTransferBytes + 1},
                                    {0, 1, 4},
                                    {0, UINT32_MAX, 4}}) {
    EXPECT_EQ(Call(Command::kRegionRead, Text(access)).error, EINVAL);
    EXPECT_EQ(Call(Command::kRegionWrite, Text(access) + "four").error, EINVAL);
  }
  EXPECT_EQ(Call(Command::kRegionWrite, Text(RegionAccess{0, kBar, 8}) + "four").error, EINVAL);
  EXPECT_EQ(Call(Command::kRegionRead, "short").error, EINVAL);
}

TEST_F(VfioUserThread, RequestsMayComeInPiecesOrBackToBack) {
  const RegionAccess access = {PCI_CACHE_LINE_SIZE, kConfig, 1};
  std::string stream = Message(Command::kRegionWrite, Text(access) + "x", Header::kNoReply);
  stream += Message(Command::kRegionRead, Text(access));
  for (const char byte : stream) SendBytes({byte});
  EXPECT_EQ(NextAnswer().payload, Text(access) + "x");
  SendBytes(stream);
  EXPECT_EQ(NextAnswer().payload, Text(access) + "x");
}

TEST_F(VfioUserThread, AClientMayLeaveWithItsRepliesUnread) {
  const std::string large_read = Text(RegionAccess{0, kBar, kMaxTransferBytes});
  for (int i = 0; i < 3; ++i) SendBytes(Message(Command::kRegionRead, large_read));
  SendBytes("half");
  EXPECT_EQ(HangUp(), absl::OkStatus());
}

TEST_F(VfioUserThread, AStreamThatMakesNoSenseEndsTheConnection) {
  for (const Header header : {Header{1, Command::kVersion, 15, 0, 0},
                              {1, Command::kVersion, UINT32_MAX, 0, 0},
                              {1, Command::kVersion, 16, Header::kTypeMask, 0}}) {
    SendBytes(Text(header));
    EXPECT_THAT(std::string(served_.get().message()), HasSubstr("not a vfio-user message"));
    Connect();
  }
  SendBytes(Text(Header{1, Command::kDmaRead, 16, Header::kReply, 0}));
  EXPECT_THAT(std::string(served_.get().message()), HasSubstr("a reply to nothing"));
  Connect();
  const UniqueFd file = MemoryOf(kPage);
  for (int i = 0; i < 2; ++i) SendBytes("x", std::vector(16, file.get()));
  EXPECT_THAT(std::string(served_.get().message()), HasSubstr("more than 16 descriptors"));
}

TEST_F(VfioUserThread, RandomRequestsLeaveItServing) {
  std::mt19937_64 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp): a failure must repeat.
  const UniqueFd file = MemoryOf(16 * kPage), signal(eventfd(0, 0));
  const std::vector<int> choices[] = {{}, {file.get()}, {signal.get()}};
  const uint32_t words[] = {0, 0, 0, 0, 1, 2, 3, 4, 7, 0x18, 0x20, 0x24, 0x1000, 0x10800, ~0U};
  int accepted = 0;
  for (int i = 0; i < 5000; ++i) {
    std::string payload;
    for (uint64_t n = 4 + random() % 5; n > 0; --n) {
      payload += Text(words[random() % std::size(words)]);
    }
    const auto command = static_cast<Command>(random() % 16);
    accepted += Call(command, payload, choices[random() % 3]).error == 0 ? 1 : 0;
  }
  EXPECT_GT(accepted, 300);
  EXPECT_EQ(Read<uint16_t>(kConfig, PCI_VENDOR_ID), fw::kMellanoxVendorId);
}

}  // namespace
}  // namespace wick::emu::internal::vfio_user
