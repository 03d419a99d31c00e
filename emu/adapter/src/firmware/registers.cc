#include "firmware/registers.h"

#include "firmware/cable_registers.h"
#include "firmware/chip_registers.h"
#include "firmware/clock_registers.h"
#include "firmware/ethernet_commands.h"
#include "firmware/link_diagnosis.h"
#include "firmware/management_agent.h"
#include "wick/fw/diagnostics.h"
#include "wick/link_modes.h"

namespace wick::emu::internal {
namespace {

using namespace fw;

constexpr u32 kDegrees = 45;
constexpr u8 kDataLanes = 4;  // PVLC gives the number of lanes, where PortInfo has a code for it.

template <class Register>
Register PortRegister(const Call& call, u32 recorded_syndrome = 0) {
  const auto value = call.ListItem<Register>();
  Require(value.local_port() == kOwnPort, {CommandStatus::kBadParameter, recorded_syndrome},
          "%s names local_port %d, but the function has only port 1", Register::kLayout.name,
          value.local_port());
  return value;
}

Paos AccessPaos(Port& port, Paos paos, bool write) {
  if (write && paos.ase()) {
    RequireParameter(
        paos.admin_status() == AdminStatus::kUp || paos.admin_status() == AdminStatus::kDown,
        "admin_status must be up or down");
    port.SwitchOn(paos.admin_status() == AdminStatus::kUp);
  }
  const bool on = port.is_to_be_on();
  const bool linked =
      port.is_ethernet() ? port.state() == PortState::kActive : port.state() != PortState::kDown;
  return paos.set_admin_status(on ? AdminStatus::kUp : AdminStatus::kDown)
      .set_oper_status(linked ? AdminStatus::kUp : AdminStatus::kDown);
}

Pmtu AccessPmtu(Port& port, Pmtu pmtu, bool write) {
  const u16 largest = port.is_ethernet() ? kMaxEthernetMtu : kInfiniBandMtu;
  if (write) {
    RequireParameter(port.is_ethernet(), "the subnet manager sets an InfiniBand port's MTU");
    RequireAtMost("admin_mtu", pmtu.admin_mtu(), largest);
    port.ethernet_mtu = pmtu.admin_mtu();
  }
  const u16 mtu = port.is_ethernet() ? port.ethernet_mtu : largest;
  return pmtu.set_max_mtu(largest).set_admin_mtu(mtu).set_oper_mtu(mtu);
}

// A port offers each mode that needs neither more lanes than it has, nor faster ones.
Ptys DescribeEthernetModes(LinkRate rate, const Port& port, Ptys ptys) {
  // Of the media that share a mode's lanes, the cable is passive copper.
  constexpr u32 kCopper = 1 << 6 | 1 << 12 | 1 << 20 | 1 << 27 | 1 << 30;
  u32 legacy = 0, extended = 0;
  for (const wick::internal::EthernetMode& mode : wick::internal::kEthernetModes) {
    if (mode.rate.width > rate.width || mode.rate.speed > rate.speed) continue;
    legacy |= mode.legacy_bits & kCopper;
    extended |= mode.extended_bits;
  }
  // Drivers read the extended fields if they offer anything, and else the legacy ones.
  const auto& active = wick::internal::NearestEthernetMode(port.rate());
  const bool is_up = port.state() == PortState::kActive;
  if (wick::internal::NearestEthernetMode(rate).legacy_bits != 0) {
    return ptys.set_eth_proto_capability(legacy).set_eth_proto_admin(legacy).set_eth_proto_oper(
        is_up ? active.legacy_bits & kCopper : 0);
  }
  return ptys.set_ext_eth_proto_capability(extended)
      .set_ext_eth_proto_admin(extended)
      .set_ext_eth_proto_oper(is_up ? active.extended_bits : 0);
}

Ptys DescribeInfiniBandModes(const mad::PortInfo& link, Ptys ptys) {
  // PortInfo has its widths in the order 1, 4, 8, 12 and 2, and the register in rising order.
  const auto widths = [](u8 mask) -> u16 {
    return (mask & 1) | (mask & 0xe) << 1 | mask >> 4 << 1;
  };
  // The register has a bit for FDR10 between the plain speeds and the extended ones.
  const auto speeds = [](u8 plain, u8 extended, u8 extended2) -> u16 {
    return plain | extended << 4 | extended2 << 8;
  };
  return ptys.set_ib_link_width_capability(widths(link.width_supported()))
      .set_ib_link_width_admin(widths(link.width_enabled()))
      .set_ib_link_width_oper(widths(link.width_active()))
      .set_ib_proto_capability(
          speeds(link.speed_supported(), link.extended_supported(), link.extended2_supported()))
      .set_ib_proto_admin(
          speeds(link.speed_enabled(), link.extended_enabled(), link.extended2_enabled()))
      .set_ib_proto_oper(wick::internal::SpeedCode(LinkRate::Of(link)));
}

Ptys ReadPtys(const Port& port, const Profile& profile, const Ptys& asked) {
  RequireParameter(
      asked.proto_mask() == (port.is_ethernet() ? kProtocolEthernet : kProtocolInfiniBand),
      "proto_mask %d is not the port's protocol", asked.proto_mask());
  const Ptys ptys = Ptys().set_local_port(asked.local_port()).set_proto_mask(asked.proto_mask());
  return port.is_ethernet() ? DescribeEthernetModes(PortRate(profile, LinkType::kRoce), port, ptys)
                            : DescribeInfiniBandModes(port.DescribeLink(), ptys);
}

Mpein ReadMpein(const Profile& profile) {
  constexpr u16 kConnectX6 = 0x101b, kConnectX7 = 0x1021;
  constexpr u16 kGen3 = 1 << 2, kGen4 = 1 << 4, kGen5 = 1 << 5;
  constexpr u8 kLanes = 16;
  const u16 speed = profile.device_id < kConnectX6   ? kGen3
                    : profile.device_id < kConnectX7 ? kGen4
                                                     : kGen5;
  return Mpein()
      .set_link_width_enabled(kLanes)
      .set_link_width_active(kLanes)
      .set_link_speed_enabled(speed)
      .set_link_speed_active(speed);
}

}  // namespace

bool AccessKnownRegister(Firmware& firmware, RegisterId which, bool write, Call& call) {
  Port& port = firmware.port;
  const Profile& profile = firmware.core.config.options.profile;
  const auto id = static_cast<u16>(which);
  const auto answer = [&](const auto& value) {
    call.AppendToReply(value);
    return true;
  };
  const auto require_read = [&] { RequireParameter(!write, "register %#x is read-only here", id); };
  const auto require_physical = [&] {
    RequireParameter(!write || !profile.virtual_function,
                     "a virtual function may not write register %#x", id);
  };
  // Linux's network device writes these on a virtual function too, and needs that to succeed.
  const auto sets_link = [&] {
    if (!port.is_ethernet()) require_physical();
    return write && !profile.virtual_function;
  };
  switch (which) {
    case RegisterId::kHostEndianness: {
      require_physical();
      const auto endianness = call.ListItem<HostEndianness>();
      RequireParameter(endianness.he() == 0, "the model serves little-endian hosts only");
      return answer(endianness);
    }
    case RegisterId::kNodeDescription:
      if (write) port.description = call.ListItem<NodeDescription>();
      return answer(port.description);
    case RegisterId::kPaos: return answer(AccessPaos(port, PortRegister<Paos>(call), sets_link()));
    case RegisterId::kPmtu: return answer(AccessPmtu(port, PortRegister<Pmtu>(call), sets_link()));
    case RegisterId::kPtys:
      require_read();
      return answer(ReadPtys(port, profile, PortRegister<Ptys>(call)));
    case RegisterId::kPvlc:
      require_read();
      return answer(PortRegister<Pvlc>(call)
                        .set_vl_hw_cap(kDataLanes)
                        .set_vl_admin(kDataLanes)
                        .set_vl_operational(kDataLanes));
    case RegisterId::kPfcc:
      // A topology's switches decide on PFC, so there is nothing to set here.
      require_read();
      return answer(Pfcc().set_local_port(PortRegister<Pfcc>(call).local_port()));
    case RegisterId::kMpein: require_read(); return answer(ReadMpein(profile));
    case RegisterId::kPplm: require_read(); return answer(ReadPplm(port, PortRegister<Pplm>(call)));
    case RegisterId::kPmaos: require_read(); return answer(ReadPmaos(port, call.ListItem<Pmaos>()));
    case RegisterId::kPmlp: require_read(); return answer(ReadPmlp(port, PortRegister<Pmlp>(call)));
    case RegisterId::kMcia: require_read(); return answer(ReadMcia(port, call.ListItem<Mcia>()));
    case RegisterId::kPcam:
      require_read();
      return answer(ReadPcam(firmware, call.ListItem<Pcam>()));
    case RegisterId::kMtmp:
      require_read();
      RequireAtMost("sensor_index", call.ListItem<Mtmp>().sensor_index(), 0);
      return answer(Mtmp().set_temperature(kDegrees * kTemperatureStepsPerDegree));
    case RegisterId::kMcam:
      require_read();
      return answer(ReadMcam(firmware, call.ListItem<Mcam>()));
    case RegisterId::kMtutc: return answer(AccessMtutc(firmware, call.ListItem<Mtutc>(), write));
    case RegisterId::kMgir: require_read(); return answer(ReadMgir(profile));
    case RegisterId::kSltp:
      require_read();
      return answer(ReadSltp(profile, PortRegister<Sltp>(call)));
    case RegisterId::kMfpa: require_read(); return answer(ReadMfpa());
    case RegisterId::kPpaos:
      // The model never sends test patterns.
      require_read();
      return answer(Ppaos().set_local_port(PortRegister<Ppaos>(call).local_port()));
    case RegisterId::kPddr: {
      require_read();
      const Ptys own =
          Ptys().set_proto_mask(port.is_ethernet() ? kProtocolEthernet : kProtocolInfiniBand);
      return answer(ReadPddr(port, PortRegister<Pddr>(call), AccessPaos(port, {}, /*write=*/false),
                             ReadPtys(port, profile, own)));
    }
    case RegisterId::kPpcnt: {
      const auto asked = PortRegister<Ppcnt>(call, syndrome::kBadCounterPort);
      if (asked.grp() == kAllCounterGroups && asked.clr()) {
        RequireParameter(!profile.virtual_function,
                         "a virtual function may not clear its port's counters");
        ClearErrorCounters(firmware);
        return answer(asked);
      }
      require_read();
      if (const auto counters = ReadErrorCounters(firmware, asked)) {
        return answer(*counters);
      }
      RequireParameter(port.is_ethernet(), "the model lacks counter group %#x", asked.grp());
      return answer(ReadEthernetCounters(firmware, call.ListItem<EthernetPpcnt>()));
    }
  }
  return false;
}

void AccessOneRegister(Firmware& firmware, const AccessRegister& in, AccessRegister::Reply&,
                       Call& call) {
  RequireParameter(
      AccessKnownRegister(firmware, in.register_id(), in.op_mod() == kWriteRegister, call),
      "the model does not implement register %#x", static_cast<u16>(in.register_id()));
}

}  // namespace wick::emu::internal
