// Profiles as text: "name = value" on each line.
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "wick/emu/profile.h"
#include "wick/fw/decode.h"
#include "wick/internal/adapter/capabilities.h"
#include "wick/internal/adapter/card.h"
#include "wick/internal/net/link_rate.h"
#include "wick/link_modes.h"
#include "wick/settings_text.h"
#include "wick/status_macros.h"

namespace wick::emu {
namespace {

constexpr uint32_t kProfileVersion = 2;

template <class T>
absl::Status TakeNumber(absl::string_view text, uint64_t low, uint64_t high, T& to) {
  uint64_t value = text == "yes" || text == "true" ? 1 : 0;
  const bool is_number = value == 1 || text == "no" || text == "false" ||
                         (absl::ConsumePrefix(&text, "0x") ? absl::SimpleHexAtoi(text, &value)
                                                           : absl::SimpleAtoi(text, &value));
  if (!is_number || value < low || value > high) {
    return absl::InvalidArgumentError(absl::StrFormat("must be a number from %d to %d", low, high));
  }
  to = static_cast<T>(value);
  return absl::OkStatus();
}

absl::Status TakeFirmware(absl::string_view text, Profile& profile) {
  const std::vector<absl::string_view> parts = absl::StrSplit(text, '.');
  const bool is_good = parts.size() == 3 &&
                       TakeNumber(parts[0], 0, 0xfffe, profile.firmware_major).ok() &&
                       TakeNumber(parts[1], 0, 0xffff, profile.firmware_minor).ok() &&
                       TakeNumber(parts[2], 0, 0xffff, profile.firmware_subminor).ok();
  return is_good ? absl::OkStatus() : absl::InvalidArgumentError("must be like 20.37.1700");
}

absl::Status TakeLinkRate(const std::string& text, Profile& profile) {
  const std::string word = absl::StrReplaceAll(text, {{" ", ""}});
  std::optional<LinkRate> rate = wick::internal::mad::ParseRate(word);
  // Of Ethernet's modes with one speed, the first has the most lanes and the oldest signal.
  for (const wick::internal::EthernetMode& mode : wick::internal::kEthernetModes) {
    if (!rate && word == absl::StrFormat("%gg", mode.rate.signal_gbps())) rate = mode.rate;
  }
  if (!rate) {
    return absl::InvalidArgumentError(
        "must be a width of 1, 2, 4, 8 or 12 and a speed from SDR to XDR, like 4xHDR; or "
        "one of 10G, 25G, 40G, 50G, 100G, 200G, 400G and 800G");
  }
  profile.link_rate = *rate;
  return absl::OkStatus();
}

// The firmware's major version tells the chip, also of a function that poses as another.
LinkRate UsualRate(const Profile& profile) {
  for (const char* model : {"cx5", "cx7"}) {
    const Profile known = *FindProfile(model);
    if (known.firmware_major == profile.firmware_major) return known.link_rate;
  }
  return Profile().link_rate;
}

absl::Status TakeCapability(const std::string& key, absl::string_view text, Profile& profile) {
  // These three capabilities also set members of the profile, which the model reads directly.
  if (key == "general.log_max_qp") return TakeNumber(text, 10, 24, profile.log_max_qp);
  if (key == "general.log_max_pd") return TakeNumber(text, 4, 24, profile.log_max_pd);
  if (key == "general.device_frequency_khz")
    return TakeNumber(text, 1000, 4'000'000, profile.clock_khz);
  const fw::Field* field = fw::FindCapability(key).field;
  if (field == nullptr) {
    return absl::InvalidArgumentError(
        "is not a setting; 'wick info --save-profile FILE' writes all that are");
  }
  return TakeNumber(text, 0, ~uint64_t{0} >> (64 - field->width), profile.capabilities[key]);
}

// The key is like general@0x44:27:24, or 0x30@0x00:31 for a page of the user's own.
absl::Status TakeOwnBits(const std::string& key, absl::string_view text, Profile& profile) {
  const std::vector<absl::string_view> parts = absl::StrSplit(key, absl::ByAnyChar("@:"));
  const auto pages = fw::AllCapabilityPages();
  Profile::OwnBits own{};
  auto page = std::ranges::find(pages, std::string(parts[0]), &fw::CapabilityPage::name);
  if (page != pages.end()) own.page = static_cast<uint16_t>(page->type);
  if ((parts.size() != 3 && parts.size() != 4) ||
      (page == pages.end() && !TakeNumber(parts[0], 0, 0x7fff, own.page).ok()) ||
      !TakeNumber(parts[1], 0, fw::kCapabilityPageBytes - 4, own.offset).ok() ||
      own.offset % 4 != 0 || !TakeNumber(parts[2], 0, 31, own.high_bit).ok() ||
      !TakeNumber(parts.back(), 0, own.high_bit, own.low_bit).ok()) {
    return absl::InvalidArgumentError(
        "must be PAGE@OFFSET:HIGH[:LOW], like general@0x44:27:24: a page's name or type, the "
        "offset of a dword below 0x1000, and bits from 31 to 0");
  }
  const fw::Field field = internal::FieldOf(own);
  const auto overlaps = [&](const fw::Field& other) {
    return other.first_bit < field.first_bit + field.width &&
           field.first_bit < other.first_bit + other.width;
  };
  page = std::ranges::find(pages, fw::CapabilityType{own.page}, &fw::CapabilityPage::type);
  for (const fw::Field& known :
       page != pages.end() ? page->layout->fields : std::span<const fw::Field>()) {
    if (overlaps(known)) {
      return absl::InvalidArgumentError(
          absl::StrFormat("overlaps %s.%s; set that by its name", page->name, known.name));
    }
  }
  for (const Profile::OwnBits& earlier : profile.own_bits) {
    if (earlier.page == own.page && overlaps(internal::FieldOf(earlier)))
      return absl::InvalidArgumentError("overlaps the bits of an earlier line");
  }
  WICK_RETURN_IF_ERROR(TakeNumber(text, 0, UINT32_MAX >> (32 - field.width), own.value));
  profile.own_bits.push_back(own);
  return absl::OkStatus();
}

// The lines that a Wick which reads only version 1 would not know.
std::string FormatSecondVersion(const Profile& profile) {
  std::string text;
  if (profile.vendor_id != Profile().vendor_id)
    absl::StrAppendFormat(&text, "vendor_id = %#06x\n", profile.vendor_id);
  if (profile.ports != Profile().ports) absl::StrAppendFormat(&text, "ports = %d\n", profile.ports);
  for (const Profile::OwnBits& own : profile.own_bits) {
    absl::StrAppendFormat(&text, "%#x@%#x:%d:%d = %d\n", own.page, own.offset, own.high_bit,
                          own.low_bit, own.value);
  }
  return text;
}

absl::Status TakeSetting(const std::string& key, const std::string& text, Profile& profile) {
  constexpr size_t kLongestBoardId = 16;
  const std::string lower = absl::AsciiStrToLower(text);
  if (key == "wick_profile") {
    uint32_t version = 0;
    WICK_RETURN_IF_ERROR(TakeNumber(lower, 1, UINT32_MAX, version));
    profile.raises_limits = version >= 2;
    if (version <= kProfileVersion) return absl::OkStatus();
    return absl::UnimplementedError(absl::StrFormat(
        "is version %d, and this Wick reads up to version %d", version, kProfileVersion));
  }
  if (key == "name") {
    profile.name = text;
  } else if (key == "board_id") {
    profile.board_id = text;
    if (text.size() > kLongestBoardId)
      return absl::InvalidArgumentError("must be of at most 16 letters");
  } else if (key == "firmware") {
    return TakeFirmware(lower, profile);
  } else if (key == "link_rate") {
    return TakeLinkRate(lower, profile);
  } else if (key == "device_id") {
    return TakeNumber(lower, 1, 0xfffe, profile.device_id);
  } else if (key == "vendor_id") {
    return TakeNumber(lower, 1, 0xfffe, profile.vendor_id);
  } else if (key == "ports") {
    return TakeNumber(lower, 1, internal::Card::kMaxPorts, profile.ports);
  } else if (key.find('@') != std::string::npos) {
    return TakeOwnBits(key, lower, profile);
  } else if (key == "virtual_function") {
    return TakeNumber(lower, 0, 1, profile.virtual_function);
  } else if (key == "reserved_qps") {
    return TakeNumber(lower, 0, 1000, profile.reserved_qps);
  } else if (key == "completion_vectors") {
    return TakeNumber(lower, 1, 63, profile.completion_vectors);
  } else if (key == "port_mtu") {
    return TakeNumber(lower, 576, 9978, profile.port_mtu);
  } else if (key == "vport_inline_mode") {
    return TakeNumber(lower, 0, 3, profile.vport_inline_mode);
  } else {
    return TakeCapability(key, lower, profile);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Profile> ParseProfile(std::string_view text, std::string_view source) {
  Profile profile;
  std::set<std::string> seen;
  for (const auto& [number, line] : wick::internal::LinesOf(text)) {
    auto [key, value] =
        std::pair<std::string, std::string>(absl::StrSplit(line, absl::MaxSplits('=', 1)));
    absl::StripAsciiWhitespace(&key);
    absl::StripAsciiWhitespace(&value);
    absl::AsciiStrToLower(&key);
    const absl::Status status =
        line.find('=') == std::string::npos ? absl::InvalidArgumentError("must be 'name = value'")
        : !seen.insert(key).second          ? absl::InvalidArgumentError("is given twice")
                                            : TakeSetting(key, value, profile);
    if (status.ok()) continue;
    return absl::Status(status.code(),
                        absl::StrFormat("%s:%d: '%s' %s", source, number, key, status.message()));
  }
  if (!seen.contains("link_rate")) profile.link_rate = UsualRate(profile);
  if (!seen.contains("wick_profile")) {
    return absl::InvalidArgumentError(
        absl::StrFormat("%s lacks the line 'wick_profile = %d'", source, kProfileVersion));
  }
  if (!profile.raises_limits && !FormatSecondVersion(profile).empty()) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "%s sets a vendor, ports or bits of its own, which need 'wick_profile = 2'", source));
  }
  return profile;
}

std::string FormatProfile(const Profile& profile) {
  const auto plain = [](const std::string& text) {
    return absl::StrReplaceAll(text, {{"#", " "}, {"\n", " "}, {"\r", " "}});
  };
  const std::string newer = FormatSecondVersion(profile);
  std::string text = absl::StrFormat(
      "# An adapter for --model. What is left out is as on a ConnectX-6.\n"
      "wick_profile = %d\nname = %s\ndevice_id = %#06x\nfirmware = %d.%d.%04d\nboard_id = %s\n"
      "virtual_function = %s\nreserved_qps = %d\ncompletion_vectors = %d\nlink_rate = %s\n\n"
      "general.log_max_qp = %d\ngeneral.log_max_pd = %d\ngeneral.device_frequency_khz = %d\n",
      profile.raises_limits || !newer.empty() ? 2 : 1, plain(profile.name), profile.device_id,
      profile.firmware_major, profile.firmware_minor, profile.firmware_subminor,
      plain(profile.board_id), profile.virtual_function ? "yes" : "no", profile.reserved_qps,
      profile.completion_vectors, wick::internal::mad::RateName(profile.link_rate),
      profile.log_max_qp, profile.log_max_pd, profile.clock_khz);
  if (profile.port_mtu != Profile().port_mtu) {
    absl::StrAppendFormat(&text, "port_mtu = %d\n", profile.port_mtu);
  }
  if (profile.vport_inline_mode != Profile().vport_inline_mode) {
    absl::StrAppendFormat(&text, "vport_inline_mode = %d\n", profile.vport_inline_mode);
  }
  for (const auto& [key, value] : profile.capabilities) {
    absl::StrAppendFormat(&text, "%s = %d\n", key, value);
  }
  return text + newer;
}

absl::StatusOr<Profile> LoadProfile(const std::string& model_or_path) {
  absl::StatusOr<Profile> known = FindProfile(model_or_path);
  if (known.ok()) return known;
  const absl::StatusOr<std::string> text = wick::internal::ReadSmallFile(model_or_path);
  if (absl::IsNotFound(text.status())) {
    return absl::InvalidArgumentError(std::string(known.status().message()) +
                                      ", or a profile's file");
  }
  return text.ok() ? ParseProfile(*text, model_or_path) : text.status();
}

}  // namespace wick::emu
