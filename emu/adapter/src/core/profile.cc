#include "wick/emu/profile.h"

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "wick/link_modes.h"

namespace wick::emu {

absl::StatusOr<Profile> FindProfile(std::string_view model) {
  constexpr uint8_t kEdr = 4, kNdr = 6;
  const std::string name = absl::AsciiStrToLower(std::string(model));
  if (name == "cx5") {
    return Profile{.name = "ConnectX-5",
                   .device_id = 0x1017,
                   .firmware_major = 16,
                   .firmware_minor = 23,
                   .firmware_subminor = 1020,
                   .board_id = "MT_0000000008",
                   .log_max_qp = 18,
                   .reserved_qps = 269,
                   .log_max_pd = 24,
                   .link_rate = {4, kEdr}};
  }
  if (name == "cx6") return Profile{};
  if (name == "cx7") {
    return Profile{.name = "ConnectX-7",
                   .device_id = 0x1021,
                   .firmware_major = 28,
                   .firmware_minor = 39,
                   .firmware_subminor = 2048,
                   .board_id = "LNV0000000056",
                   .link_rate = {4, kNdr}};
  }
  return absl::InvalidArgumentError(
      absl::StrCat("unknown model '", std::string(model), "'; the models are cx5, cx6 and cx7"));
}

LinkRate PortRate(const Profile& profile, LinkType link) {
  return link == LinkType::kRoce ? wick::internal::NearestEthernetMode(profile.link_rate).rate
                                 : profile.link_rate;
}

absl::Status Pose(std::string_view identity, Profile& profile) {
  const std::string text = absl::AsciiStrToLower(std::string(identity));
  if (text == "vf") {
    // From the ConnectX-6 Dx on, all virtual functions share one id.
    constexpr uint16_t kConnectX6Dx = 0x101d, kGenericVf = 0x101e;
    profile.device_id = profile.device_id < kConnectX6Dx ? profile.device_id + 1 : kGenericVf;
    profile.virtual_function = true;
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
