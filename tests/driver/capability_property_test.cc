// Whatever a profile takes away, the driver works or names what is missing, and breaks no rule.
#include <random>

#include "driver/ethernet_support.h"
#include "driver/sparse_memory.h"
#include "support/seeds.h"
#include "wick/fw/decode.h"
#include "wick/internal/adapter/capabilities.h"

namespace wick::testing {
namespace {

constexpr size_t kMemoryBytes = 64 << 10;

emu::Profile LoweredProfile(emu::LinkType link, std::mt19937_64& random) {
  auto ceiling = emu::internal::Capabilities::Ceiling({.link = link});
  // From one or two changes to a fifth of all.
  const uint64_t odds = uint64_t{5} << random() % 5;
  emu::Profile profile;
  for (const fw::CapabilityPage& page : fw::AllCapabilityPages()) {
    for (const fw::Field& field : page.layout->fields) {
      const std::string name = std::string(page.name) + "." + std::string(field.name);
      if (fw::FindCapability(name).field == nullptr || random() % odds != 0) continue;
      const uint64_t most = fw::ValueOf(field, ceiling.Page(page.type));
      if (most == 0) continue;
      const uint64_t value = random() % (most + 1);
      profile.capabilities[name] = random() % 3 == 0 ? value >> random() % 8 : value;
    }
  }
  // A profile's file keeps these three within bounds, and in members of their own.
  const auto take = [&](const char* name, auto& member, uint64_t least) {
    if (auto given = profile.capabilities.extract(name)) member = std::max(given.mapped(), least);
  };
  take("general.log_max_qp", profile.log_max_qp, 10);
  take("general.log_max_pd", profile.log_max_pd, 4);
  take("general.device_frequency_khz", profile.clock_khz, 1000);
  profile.vport_inline_mode = 1 + random() % 3;
  return profile;
}

// The smallest queues, so that an adapter with low limits can still make them.
EndpointOptions Small(Transport transport = Transport::kRc, uint32_t request_bytes = 0) {
  return {.qp = {.transport = transport,
                 .send_depth = 2,
                 .receive_depth = 2,
                 .max_send_sges = 1,
                 .max_inline = 8,
                 .request_bytes = request_bytes},
          .memory_bytes = kMemoryBytes};
}

struct TwoEnds {
  explicit TwoEnds(const Device& device, const EndpointOptions& options = Small())
      : alice(device, options), bob(device, options) {
    Connect(alice, bob, options.connect);
  }
  void Finish(PostResult posted) {
    Must(posted);
    Must(alice.Wait().status());
  }

  Endpoint alice, bob;
};

void Exchange(const Device& device, const EndpointOptions& options) {
  TwoEnds ends(device, options);
  ends.bob.PostReceives(1);
  ends.alice.Send("hello");
  Cq idle = Must(Cq::Create(device, {.depth = 1}));
  idle.Wait(absl::Milliseconds(1)).IgnoreError();
  RC_ASSERT(ends.bob.Received() == std::vector<std::string>{"hello"});
}

void UseRc(const Device& device) { Exchange(device, Small()); }
void UseUc(const Device& device) { Exchange(device, Small(Transport::kUc)); }
void UseUd(const Device& device) { Exchange(device, Small(Transport::kUd)); }
void UseDefaults(const Device& device) { Exchange(device, {.memory_bytes = kMemoryBytes}); }

void UseLoopback(const Device& device) {
  EndpointOptions options = Small();
  options.connect.loopback = true;
  Exchange(device, options);
}

void UseOneSided(const Device& device) {
  TwoEnds ends(device);
  auto& [alice, bob] = ends;
  ends.Finish(alice.qp.Write(alice.mr.Slice(0, 4096), bob.mr.Remote()));
  ends.Finish(alice.qp.Read(alice.mr.Slice(0, 4096), bob.mr.Remote()));
  if (device.info().atomics)
    ends.Finish(alice.qp.FetchAdd(alice.mr.Slice(0, 8), bob.mr.Remote(), 1));
  if (device.info().masked_atomics) {
    ends.Finish(
        alice.qp.FetchAdd(alice.mr.Slice(0, 4), bob.mr.Remote(), MaskedAdd<uint32_t>{1, 0}));
  }
}

void UseDc(const Device& device) {
  Endpoint alice(device, Small(Transport::kDc)), bob(device, Small());
  Srq srq = Must(Srq::Create(bob.pd, {.depth = 1}));
  const DcTarget target = Must(DcTarget::Create(bob.pd, bob.cq, srq));
  const DcHandle handle = Must(DcHandle::Create(device, Must(target.Address()), 0));
  Must(srq.Receive(bob.mr.Slice(0, 8)));
  Must(alice.qp.To(handle).Send(Inline("x")));
  Must(alice.Wait().status());
  Must(alice.qp.To(handle).Read(alice.mr.Slice(0, 8), bob.mr.Remote()));
  Must(alice.Wait().status());
}

void UseXrc(const Device& device) {
  const XrcDomain domain = Must(XrcDomain::Create(device));
  EndpointOptions of_target = Small(Transport::kXrcTarget);
  of_target.qp.xrc_domain = &domain;
  Endpoint alice(device, Small(Transport::kXrcInitiator)), bob(device, of_target);
  Connect(alice, bob);
  Srq srq = Must(Srq::Create(bob.pd, domain, bob.cq, {.depth = 1}));
  Must(srq.Receive(bob.mr.Slice(0, 8)));
  Must(alice.qp.To(RemoteSrq{srq.number()}).Send(Inline("x")));
  Must(alice.Wait().status());
}

void UseKeys(const Device& device) {
  TwoEnds ends(device, Small(Transport::kRc, KeyRequestBytes(2)));
  Endpoint& alice = ends.alice;
  const IndirectKey key = Must(IndirectKey::Create(alice.pd, 2));
  const Sge pieces[] = {alice.mr.Slice(0, 8), alice.mr.Slice(64, 8)};
  ends.Finish(alice.qp.Map(key, pieces, Access::kLocalWrite));
  ends.Finish(alice.qp.Write(key.Slice(0, 16), ends.bob.mr.Remote()));
  ends.Finish(alice.qp.Invalidate(key.key()));
}

void UseCopies(const Device& device) {
  TwoEnds ends(device);
  const Mr& mr = ends.alice.mr;
  ends.Finish(ends.alice.qp.Copy(mr.Slice(0, 1), mr.Slice(64, 1), mr.Slice(128, 128)));
}

void UseSpecialMemory(const Device& device) {
  TwoEnds ends(device);
  const Mr relaxed = Must(Mr::Register(ends.alice.pd, ends.alice.memory.data(), 8,
                                       Access::kLocalWrite | Access::kRelaxedOrdering));
  const Mr null = Must(Mr::Null(ends.alice.pd));
  ends.Finish(ends.alice.qp.Read(null.Slice(0, 8), ends.bob.mr.Remote()));
  const DeviceMemory memory = Must(DeviceMemory::Allocate(device, 64));
  const Mr region = Must(Mr::Register(ends.bob.pd, memory, Access::kAll));
  ends.Finish(ends.alice.qp.Write(relaxed.All(), region.Remote()));
}

void UsePaging(const Device& device) {
  TwoEnds ends(device);
  const SparseMemory memory(16 * kMemoryBytes);
  const Mr region = memory.Register(ends.bob.pd);
  ends.Finish(ends.alice.qp.Write(Inline("x"), region.Remote(9 * kMemoryBytes)));
  const Mr implicit = Must(Mr::RegisterImplicit(ends.alice.pd, Access::kAll));
  ends.Finish(ends.alice.qp.Write(implicit.At(memory.at(), 8), ends.bob.mr.Remote()));
}

void UseCompression(const Device& device) {
  Must(Cq::Create(device, {.depth = 2, .compressed = true}));
}

void UseCounters(const Device& device) { Must(device.QueryCounters()); }
void UseClock(const Device& device) { Must(Clock::Create(device)); }

void UseFrames(const Device& device) {
  if (!Must(device.QueryPort()).ethernet) return;
  const EthernetPort port = Must(EthernetPort::Create(device));
  RxQueue rx = Must(RxQueue::Create(port, {.depth = 4}));
  TxQueue tx = Must(TxQueue::Create(port, {.depth = 2}));
  const Rule rule = Must(Rule::Steer(port, {.destination_mac = port.mac()}, rx, {.counted = true}));
  const UdpAddress own = {NodeGid(1), 9, port.mac()};
  Must(tx.Send(Must(UdpFrame(own, own, Octets(600)))));
  RC_ASSERT(Must(rx.Wait(absl::Seconds(1))).udp_payload().size() == 600U);
  Must(port.QueryCounters());
  const RxQueue* queues[] = {&rx, &rx, &rx};
  Must(Rule::Spread(port, {.protocol = IpProtocol::kTcp}, queues));
  Must(Rule::Join(port, {Ip("239.1.2.3"), 5}, rx));
}

constexpr void (*kUses[])(const Device&) = {
    UseRc,          UseUc,       UseUd,    UseDefaults, UseLoopback, UseOneSided,
    UseDc,          UseXrc,      UseKeys,  UseCopies,   UsePaging,   UseSpecialMemory,
    UseCompression, UseCounters, UseClock, UseFrames};

struct Outcomes {
  uint64_t worked = 0, refused = 0;
};

// True if it worked. Else the error must tell of a feature or a limit.
bool Attempt(const std::function<void()>& use, Outcomes& outcomes) {
  try {
    use();
    return ++outcomes.worked;
  } catch (const Error& error) {
    const std::string text = error.what();
    static const auto is_named = ::testing::Matches(::testing::ContainsRegex(
        "^(UNIMPLEMENTED: .*(offer|lacks|is turned off|no counter)|"
        "RESOURCE_EXHAUSTED: .*allows are in use|INVALID_ARGUMENT: .* must be from)"));
    if (!is_named(text)) RC_FAIL(text);
    ++outcomes.refused;
    return false;
  }
}

void RunSeed(uint64_t seed, Outcomes& outcomes) {
  std::mt19937_64 random(seed);
  const auto link = random() % 2 == 0 ? emu::LinkType::kInfiniBand : emu::LinkType::kRoce;
  Fabric fabric({.seed = seed, .link = link, .check = true});
  emu::FunctionOptions function = fabric.default_function();
  function.adapter.profile = LoweredProfile(link, random);
  RC_LOG() << emu::FormatProfile(function.adapter.profile);
  const DeviceOptions options = {.track_remapping = false, .on_warning = [](std::string_view) {}};
  if (Attempt([&] { fabric.AddDevice(options, function); }, outcomes)) {
    for (const auto use : kUses) Attempt([&] { use(fabric.device(1)); }, outcomes);
  }
  fabric.CloseDevices();
  for (const emu::Report& report : fabric.reports()) RC_FAIL(report.ToString());
}

TEST(CapabilityProperty, AThousandLesserAdaptersWorkOrSayWhatTheyLack) {
  Outcomes outcomes;
  const uint64_t runs = CheckSeeds([&](uint64_t seed) { RunSeed(seed, outcomes); });
  std::cout << runs << " seeds: " << outcomes.worked << " uses worked, and " << outcomes.refused
            << " were refused by name\n";
  EXPECT_GT(outcomes.worked, 8 * runs);
  EXPECT_GT(outcomes.refused, runs);
}

}  // namespace
}  // namespace wick::testing
