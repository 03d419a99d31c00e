#include "vm/programs.h"

#include <elf.h>

#include <optional>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "vm/process.h"
#include "wick/emu/qemu_host.h"
#include "wick/status_macros.h"

namespace wick::tool {
namespace {

// An ordinary user's PATH leaves these out.
constexpr char kAdministratorPath[] = "/usr/sbin:/sbin";

std::string CallersPath() {
  const char* path = getenv("PATH");
  return path != nullptr ? path : "/bin:/usr/bin";
}

std::optional<fs::path> Search(const std::string& name, const std::string& path,
                               int access_mode = X_OK) {
  const std::vector<std::string> folders =
      absl::StrSplit(absl::StrContains(name, '/') ? "" : path, ':');
  for (const std::string& folder : folders) {
    std::error_code error;
    const fs::path file = fs::absolute(fs::path(folder) / name, error);
    if (fs::is_regular_file(file, error) && access(file.c_str(), access_mode) == 0) return file;
  }
  return std::nullopt;
}

absl::StatusOr<fs::path> Require(const std::string& name, const std::string& path,
                                 const char* package) {
  if (auto found = Search(name, path)) return *found;
  return absl::NotFoundError(
      absl::StrFormat("%s is not installed; run: sudo apt-get install %s", name, package));
}

absl::Status CheckQemuRelease(const fs::path& qemu) {
  WICK_ASSIGN_OR_RETURN(const std::string banner, OutputOf({qemu, "--version"}));
  const std::string release(emu::QemuHost::kQemuRelease);
  if (absl::StrContains(banner, " version " + release + ".")) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrFormat(
      "%s is \"%s\", but the adapter speaks the device protocol of QEMU %s; on Debian 12 run: "
      "sudo apt-get install qemu-system-x86, or name such a QEMU in WICK_QEMU",
      qemu.string(), banner.substr(0, banner.find('\n')), release));
}

bool IsStaticProgram(std::string_view file) {
  if (file.size() < sizeof(Elf64_Ehdr) || !file.starts_with(ELFMAG)) return false;
  const auto* bytes = reinterpret_cast<const uint8_t*>(file.data());
  const auto header = fw::Load<Elf64_Ehdr>(bytes);
  if (header.e_machine != EM_X86_64 || header.e_phoff > file.size()) return false;
  for (size_t i = 0; i < header.e_phnum; ++i) {
    const size_t at = header.e_phoff + i * sizeof(Elf64_Phdr);
    if (at + sizeof(Elf64_Phdr) > file.size()) return false;
    if (fw::Load<Elf64_Phdr>(bytes + at).p_type == PT_INTERP) return false;
  }
  return true;
}

absl::Status CheckBusyboxIsStatic(const fs::path& busybox) {
  WICK_ASSIGN_OR_RETURN(const std::string file, ReadFile(busybox));
  if (IsStaticProgram(file)) return absl::OkStatus();
  return absl::FailedPreconditionError(
      busybox.string() +
      " is not a static x86-64 program, so a guest cannot boot from it; run: "
      "sudo apt-get install busybox-static");
}

}  // namespace

absl::StatusOr<Programs> FindPrograms(bool has_adapter) {
  const std::string path = CallersPath();
  const std::string long_path = path + ":" + kAdministratorPath;
  const char* chosen = getenv("WICK_QEMU");
  const std::string qemu = chosen != nullptr && *chosen != '\0' ? chosen : "qemu-system-x86_64";
  Programs programs;
  WICK_ASSIGN_OR_RETURN(programs.qemu, Require(qemu, path, "qemu-system-x86"));
  if (has_adapter) WICK_RETURN_IF_ERROR(CheckQemuRelease(programs.qemu));
  WICK_ASSIGN_OR_RETURN(programs.busybox, Require("busybox", path, "busybox-static"));
  WICK_RETURN_IF_ERROR(CheckBusyboxIsStatic(programs.busybox));
  WICK_ASSIGN_OR_RETURN(programs.depmod, Require("depmod", long_path, "kmod"));
  WICK_ASSIGN_OR_RETURN(programs.modprobe, Require("modprobe", long_path, "kmod"));
  programs.xz = Search("xz", path).value_or("");
  return programs;
}

absl::Status CheckCommandExists(const std::string& name) {
  if (Search(name, CallersPath(), F_OK)) return absl::OkStatus();
  if (const auto found = Search(name, kAdministratorPath)) {
    return absl::NotFoundError(absl::StrFormat(
        "%s: command not found; the guest has your PATH, so call it as %s", name, found->string()));
  }
  return absl::NotFoundError(
      name + ": command not found; the guest runs the host's programs, so install it on the host");
}

}  // namespace wick::tool
