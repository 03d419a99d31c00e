// What a driver or a peer can throw at an adapter that has work in hand.
#include "fuzz/targets.h"
#include "wick/emu/frame.h"
#include "wick/emu/route.h"
#include "wick/fw/commands.h"
#include "wick/fw/decode.h"
#include "wick/mad.h"
#include "wick/testing.h"

namespace wick::fuzz {
namespace {

using testing::Endpoint;
using testing::Must;

constexpr int kMostSteps = 12;

// Two booted adapters with a connection of some transport, and a DC target and an XRC SRQ.
struct Scene {
  Scene(Chooser& choose, const testing::FabricOptions& options)
      : fabric(options),
        near_device(fabric.AddDevice(kQuiet)),
        far_device(fabric.AddDevice(kQuiet)),
        transport(static_cast<Transport>(choose.Below(5))),
        domain(Must(XrcDomain::Create(far_device))),
        near(near_device, OptionsFor(transport, nullptr)),
        far(far_device, transport == Transport::kXrcInitiator
                            ? OptionsFor(Transport::kXrcTarget, &domain)
                            : OptionsFor(transport, nullptr)),
        srq(Must(transport == Transport::kDc ? Srq::Create(far.pd, {4})
                                             : Srq::Create(far.pd, domain, far.cq, {4}))),
        key(Must(IndirectKey::Create(near.pd, 4))) {
    if (transport == Transport::kDc) {
      target = Must(DcTarget::Create(far.pd, far.cq, srq));
      vector = Must(DcHandle::Create(near_device, Must(target->Address()), 0)).vector();
    } else {
      Connect(near, far, {.mtu = 1024, .retry_count = 1, .rnr_retry = 1});
      if (near.peer) vector = near.peer->vector();
    }
    Must(srq.Receive(far.mr.Slice(0, 2000)));
    for (int i = 0; i < 2; ++i) ToStatus(far.qp.Receive(far.mr.Slice(0, 2000))).IgnoreError();
    choose.known = {near.qp.number(),
                    target ? target->number() : far.qp.number(),
                    near.pd.number(),
                    near.cq.number(),
                    srq.number(),
                    near.mr.lkey(),
                    near.mr.lkey() >> 8,
                    near.mr.Remote().address,
                    far.mr.rkey(),
                    far.mr.Remote().address,
                    key.key()};
  }

  static testing::EndpointOptions OptionsFor(Transport transport, const XrcDomain* domain) {
    return {.qp = {.transport = transport,
                   .send_depth = 16,
                   .receive_depth = 4,
                   .psn = 0,
                   .request_bytes = transport == Transport::kDc ? 256U : 512U,
                   .xrc_domain = domain},
            .memory_bytes = 16 << 10};
  }

  // Leaves a request of each kind in flight, as far as the transport has it.
  void Work() {
    const auto post = [&](auto&& to) {
      ToStatus(to.Read(near.mr.Slice(0, 3000), far.mr.Remote())).IgnoreError();
      ToStatus(to.FetchAdd(near.mr.Slice(0, 8), far.mr.Remote(), 1)).IgnoreError();
      ToStatus(to.Send(near.mr.Slice(0, 1500))).IgnoreError();
    };
    transport == Transport::kXrcInitiator ? post(near.qp.To(RemoteSrq{srq.number()}))
                                          : post(near.qp);
    fabric.RunFor(absl::Milliseconds(1));
  }

  static inline const DeviceOptions kQuiet = {.track_remapping = false,
                                              .command_timeout = absl::Seconds(1),
                                              .on_warning = [](std::string_view) {}};
  testing::Fabric fabric;
  Device &near_device, &far_device;
  Transport transport;
  XrcDomain domain;
  Endpoint near, far;
  Srq srq;
  IndirectKey key;
  std::optional<DcTarget> target;
  fw::AddressVector vector;
};

testing::FabricOptions AnyLink(Chooser& choose) {
  return {.link = choose.ConsumeBool() ? emu::LinkType::kRoce : emu::LinkType::kInfiniBand,
          .strict = false,
          .check = choose.ConsumeBool()};
}

void SetSomeField(Chooser& choose, const fw::Layout& layout, MutableBytes bytes) {
  if (layout.fields.empty() || bytes.size() < layout.size) return;
  const fw::Field& field = layout.fields[choose.Below(layout.fields.size())];
  const MutableBytes place = bytes.subspan(field.first_bit / 8);
  if (field.nested != nullptr) return SetSomeField(choose, *field.nested, place);
  if (field.width <= 64) return fw::SetValue(field, bytes, choose.Value());
  choose.ConsumeData(place.data(), choose.Below(field.width / 8 + 1));
}

template <class Layout>
Layout Changed(Chooser& choose, Layout layout = {}) {
  for (uint32_t left = choose.Below(6); left > 0; --left)
    SetSomeField(choose, Layout::kLayout, fw::AsMutableBytes(layout));
  return layout;
}

void Deliver(emu::Fabric& fabric, uint32_t from, const emu::Route& route,
             const emu::TransportHeaders& headers, Bytes payload) {
  emu::Packet packet{};
  packet.payload = {&payload, payload.empty() ? 0U : 1U};
  packet.payload_size = payload.size();
  emu::RouteHeader(route).CopyTo(packet);
  WriteTransport(headers, packet);
  SealRoute(packet);
  // By way of its bytes, so that it is one that a cable could bring.
  const std::vector<uint8_t> frame = emu::ToFrame(packet);
  if (const emu::ParsedFrame parsed(fabric.link(), frame);
      parsed.verdict() == emu::ParsedFrame::Verdict::kGood)
    fabric.Carry(from, parsed.packet());
}

}  // namespace

void Commands(Bytes input) {
  Chooser choose(input);
  Scene scene(choose, AnyLink(choose));
  for (int step = 0; step < kMostSteps && choose.remaining_bytes() != 0; ++step) {
    const fw::CommandLayouts& command = fw::AllCommands()[choose.Below(fw::AllCommands().size())];
    const size_t lists[] = {0, 8, 64, 0x110, fw::kCapabilityPageBytes};
    std::vector<uint8_t> in(command.input->size + choose.PickValueInArray(lists)),
        out(command.output->size + choose.PickValueInArray(lists));
    for (uint32_t left = choose.Below(16); left > 0; --left)
      SetSomeField(choose, *command.input, in);
    fw::Store(in.data(), fw::Be16(command.opcode));
    const MutableBytes list = MutableBytes(in).subspan(command.input->size);
    for (uint32_t left = list.empty() ? 0 : choose.Below(8); left > 0; --left) {
      const fw::Layout* trailing = fw::TrailingLayout(in);
      trailing != nullptr
          ? SetSomeField(choose, *trailing, list)
          : fw::Store(&list[size_t{choose.Below(list.size() / 8)} * 8], fw::Be64(choose.Value()));
    }
    if (scene.near_device.Execute(in, out).ok())
      choose.known.push_back(fw::Peek<fw::AllocPd::Reply>(out).pd());
  }
  scene.Work();
}

void Wqes(Bytes input) {
  Chooser choose(input);
  Scene scene(choose, AnyLink(choose));
  for (int step = 0; step < kMostSteps && choose.remaining_bytes() != 0; ++step) {
    std::vector<uint8_t> segments;
    const auto add = [&](const auto& segment) {
      const auto changed = Changed(choose, segment);
      segments.insert(segments.end(), fw::AsBytes(changed).begin(), fw::AsBytes(changed).end());
    };
    for (uint32_t left = choose.Below(7); left > 0; --left) {
      const Sge local = scene.near.mr.Slice(0, 8);
      switch (choose.Below(8)) {
        case 0:
          add(fw::DataSegment()
                  .set_addr(local.address)
                  .set_lkey(local.lkey)
                  .set_byte_count(local.length));
          break;
        case 1:
          add(fw::RemoteSegment()
                  .set_raddr(scene.far.mr.Remote().address)
                  .set_rkey(scene.far.mr.rkey()));
          break;
        case 2: add(fw::AtomicSegment()); break;
        case 3: add(scene.vector); break;
        case 4: add(fw::XrcSegment().set_xrc_srqn(scene.srq.number())); break;
        case 5:
          add(fw::UmrSegment().set_is_inline(true).set_xlt_octowords(4)), add(fw::MkeyContext());
          break;
        case 6: add(fw::DataSegment().set_byte_count(1U << 31 | choose.Below(64))); break;
        default: add(fw::DataSegment());
      }
    }
    const auto opcode = static_cast<fw::WqeOpcode>(choose.Below(0x31));
    const auto opmod = static_cast<uint8_t>(choose.Below(10));
    const PostOptions options = {
        .immediate = choose.Value(), .fenced = choose.ConsumeBool(), .more = choose.ConsumeBool()};
    ToStatus(scene.near.qp.PostRaw(opcode, opmod, segments, options)).IgnoreError();
  }
  scene.near.qp.Ring();
  scene.fabric.RunFor(absl::Seconds(1));
}

void Packets(Bytes input) {
  Chooser choose(input);
  Scene scene(choose, AnyLink(choose));
  emu::Fabric& fabric = scene.fabric.host().fabric();
  // The raw input also goes to the parser of frames, which must survive it.
  const emu::ParsedFrame as_it_is(fabric.link(), input);
  if (fabric.link() == emu::LinkType::kRoce) fabric.FromOutside(input);
  scene.fabric.Inject("drop=1:node=2:count=3");
  scene.Work();
  const QpAddress ends[] = {Must(scene.near.qp.Address()),
                            Must(scene.target ? scene.target->Address() : scene.far.qp.Address())};
  const std::vector<uint8_t> filler(4096);
  for (int step = 0; step < kMostSteps && choose.remaining_bytes() != 0; ++step) {
    const uint32_t to = choose.Below(2);
    const emu::Route route = {.framing = ends[0].ethernet
                                             ? emu::Framing::kRoceIpv4
                                             : static_cast<emu::Framing>(choose.Below(2)),
                              .dlid = ends[to].lid,
                              .slid = ends[1 - to].lid,
                              .dmac = ends[to].mac,
                              .smac = ends[1 - to].mac,
                              .dgid = ends[to].gid,
                              .sgid = ends[1 - to].gid,
                              .hop_limit = 1};
    emu::TransportHeaders headers;
    headers.bth = Changed(choose, emu::Bth()
                                      .set_opcode(choose.ConsumeIntegral<uint8_t>())
                                      .set_pkey(0xffff)
                                      .set_dest_qpn(ends[to].qpn)
                                      .set_psn(choose.Below(8)));
    headers.dc = Changed<emu::Dceth>(choose);
    headers.qkey = ends[to].qkey;
    for (uint32_t* each : {&headers.xrc_srqn, &headers.rkey, &headers.length, &headers.immediate})
      *each = choose.Value();
    for (uint64_t* each : {&headers.address, &headers.connect_flags}) *each = choose.Value();
    headers.syndrome = choose.ConsumeIntegral<uint8_t>();
    Deliver(fabric, 2 - to, route, headers,
            Bytes(filler).first(choose.Value() % (filler.size() + 1)));
    scene.fabric.RunFor(absl::Microseconds(choose.Below(3)));
  }
  scene.fabric.RunFor(absl::Seconds(1));
}

void Mads(Bytes input) {
  namespace mad = internal::mad;
  Chooser choose(input);
  testing::FabricOptions options = {.strict = false};
  if (choose.ConsumeBool()) options.topology = "fat-tree:8";
  testing::Fabric fabric(options);
  const Device& device = fabric.AddDevice(Scene::kQuiet);
  for (int step = 0; step < kMostSteps && choose.remaining_bytes() != 0; ++step) {
    const uint8_t management_class =
        choose.PickValueInArray<uint8_t>({0x01, 0x81, 0x03, 0x04, 0x07});
    auto request = mad::Mad()
                       .set_base_version(1)
                       .set_management_class(management_class)
                       .set_class_version(management_class == 3 ? 2 : 1)
                       .set_method(choose.Below(0x16))
                       .set_attribute(choose.Below(0x40))
                       .set_modifier(choose.Value());
    if (management_class == 0x81) request.set_directed_slid(0xffff).set_directed_dlid(0xffff);
    request = Changed(choose, request);
    if (choose.ConsumeBool()) {
      fw::MadIfc::Reply reply;
      const auto command = fw::MadIfc()
                               .set_op_mod(choose.Below(4))
                               .set_port(1)
                               .set_mad(std::bit_cast<fw::ByteArray<256>>(request));
      device.Execute(fw::AsBytes(command), fw::AsMutableBytes(reply)).IgnoreError();
      continue;
    }
    const bool is_smp = (management_class & 0x7f) == 1;
    emu::TransportHeaders headers;
    headers.bth = emu::Bth()
                      .set_opcode(MakeOpcode(emu::Service::kUd, emu::Operation::kSendOnly))
                      .set_pkey(0xffff)
                      .set_dest_qpn(headers.source_qpn = is_smp ? 0 : 1);
    headers.qkey = is_smp ? 0 : 0x8001'0000;
    const uint16_t lids[] = {0xffff, Must(device.QueryPort()).manager_lid,
                             static_cast<uint16_t>(choose.Value())};
    Deliver(fabric.host().fabric(), 1,
            {.dlid = choose.PickValueInArray(lids),
             .slid = 1,
             .lane = static_cast<uint8_t>(is_smp ? 15 : 0)},
            headers, fw::AsBytes(request).first(choose.Below(8) == 7 ? choose.Below(256) : 256));
    fabric.RunFor(absl::Microseconds(10));
  }
}

}  // namespace wick::fuzz
