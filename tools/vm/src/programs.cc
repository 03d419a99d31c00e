#include "programs.h"

#include "absl/strings/str_format.h"
#include "wick/status_macros.h"

namespace wick::tool {
namespace {

// An ordinary user's PATH leaves these out.
constexpr char kAdministratorPath[] = "/usr/sbin:/sbin";

absl::StatusOr<fs::path> Require(const std::string& name, const std::string& path,
                                 const char* package) {
  if (auto found = internal::SearchPath(name, path)) return *found;
  return absl::NotFoundError(
      absl::StrFormat("%s is not installed; run: sudo apt-get install %s", name, package));
}

absl::Status CheckBusyboxIsStatic(const fs::path& busybox) {
  if (internal::LinkingOf(busybox) == internal::Linking::kStatic) return absl::OkStatus();
  return absl::FailedPreconditionError(
      busybox.string() +
      " is not a static x86-64 program, so a guest cannot boot from it; run: "
      "sudo apt-get install busybox-static");
}

}  // namespace

absl::StatusOr<Programs> FindPrograms() {
  const std::string path = internal::CallersPath();
  const std::string long_path = path + ":" + kAdministratorPath;
  const char* chosen = getenv("WICK_QEMU");
  const std::string qemu = chosen != nullptr && *chosen != '\0' ? chosen : "qemu-system-x86_64";
  Programs programs;
  WICK_ASSIGN_OR_RETURN(programs.qemu, Require(qemu, path, "qemu-system-x86"));
  WICK_ASSIGN_OR_RETURN(programs.busybox, Require("busybox", path, "busybox-static"));
  WICK_RETURN_IF_ERROR(CheckBusyboxIsStatic(programs.busybox));
  WICK_ASSIGN_OR_RETURN(programs.depmod, Require("depmod", long_path, "kmod"));
  WICK_ASSIGN_OR_RETURN(programs.modprobe, Require("modprobe", long_path, "kmod"));
  programs.xz = internal::SearchPath("xz", path).value_or("");
  return programs;
}

absl::Status CheckCommandExists(const std::string& name) {
  if (internal::FindCommand(name)) return absl::OkStatus();
  if (const auto found = internal::SearchPath(name, kAdministratorPath)) {
    return absl::NotFoundError(absl::StrFormat(
        "%s: command not found; the guest has your PATH, so call it as %s", name, found->string()));
  }
  return absl::NotFoundError(
      name + ": command not found; the guest runs the host's programs, so install it on the host");
}

}  // namespace wick::tool
