#include "wick/emu/profile.h"

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "wick/link_modes.h"

namespace wick::emu {

LinkType OwnLink(const Profile& profile) {
  const auto port_type = profile.capabilities.find("general.port_type");
  const bool is_ethernet = port_type != profile.capabilities.end() && port_type->second != 0;
  return is_ethernet ? LinkType::kRoce : LinkType::kInfiniBand;
}

LinkRate PortRate(const Profile& profile, LinkType link) {
  return link == LinkType::kRoce ? wick::internal::NearestEthernetMode(profile.link_rate).rate
                                 : profile.link_rate;
}

Profile AsVirtualFunction(Profile profile) {
  // From the ConnectX-6 Dx on, all virtual functions share one id.
  constexpr uint16_t kConnectX6Dx = 0x101d, kGenericVf = 0x101e;
  profile.device_id = profile.device_id < kConnectX6Dx ? profile.device_id + 1 : kGenericVf;
  profile.virtual_function = true;
  profile.ports = 1;
  return profile;
}

absl::Status Pose(std::string_view identity, Profile& profile) {
  const std::string text = absl::AsciiStrToLower(std::string(identity));
  if (text == "vf") {
    profile = AsVirtualFunction(std::move(profile));
    return absl::OkStatus();
  }
  uint32_t id = 0;
  if (!absl::SimpleHexAtoi(text, &id) || id == 0 || id >= 0xffff) {
    return absl::InvalidArgumentError(absl::StrCat("cannot pose as '", std::string(identity),
                                                   "'; give vf, or a device id such as 0x1023"));
  }
  profile.device_id = static_cast<uint16_t>(id);
  return absl::OkStatus();
}

}  // namespace wick::emu
