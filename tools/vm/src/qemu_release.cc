#include "qemu_release.h"

#include <sstream>

#include "absl/strings/str_format.h"
#include "wick/internal/os/process.h"
#include "wick/status_macros.h"

namespace wick::tool {
namespace {

using Release = std::pair<int, int>;

// From a banner such as "QEMU emulator version 7.2.19 (Debian ...)". It is 0.0 for any other text.
Release ReleaseIn(const std::string& banner) {
  constexpr std::string_view kLead = "QEMU emulator version ";
  if (!banner.starts_with(kLead)) return {};
  Release release;
  char dot = 0;
  std::istringstream(banner.substr(kLead.size())) >> release.first >> dot >> release.second;
  return dot == '.' ? release : Release{};
}

}  // namespace

absl::StatusOr<emu::QemuAttachment> AttachmentFor(const fs::path& qemu) {
  WICK_ASSIGN_OR_RETURN(const std::string banner, internal::OutputOf({qemu, "--version"}));
  const Release release = ReleaseIn(banner);
  if (release >= Release{10, 1}) return emu::QemuAttachment::kVfioUser;
  if (release >= Release{8, 0}) return emu::QemuAttachment::kProxyOnMicrovm;
  if (release >= Release{7, 2}) return emu::QemuAttachment::kProxy;
  return absl::FailedPreconditionError(absl::StrFormat(
      "%s is \"%s\", but the adapter needs QEMU 7.2 or later; on Debian 12 or later run: "
      "sudo apt-get install qemu-system-x86, or name such a QEMU in WICK_QEMU",
      qemu.string(), banner.substr(0, banner.find('\n'))));
}

}  // namespace wick::tool
