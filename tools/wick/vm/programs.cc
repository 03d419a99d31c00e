#include "vm/programs.h"

#include <elf.h>

#include <fstream>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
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

absl::Status CheckBusyboxIsStatic(const fs::path& busybox) {
  if (LinkingOf(busybox) == Linking::kStatic) return absl::OkStatus();
  return absl::FailedPreconditionError(
      busybox.string() +
      " is not a static x86-64 program, so a guest cannot boot from it; run: "
      "sudo apt-get install busybox-static");
}

}  // namespace

absl::StatusOr<Programs> FindPrograms() {
  const std::string path = CallersPath();
  const std::string long_path = path + ":" + kAdministratorPath;
  const char* chosen = getenv("WICK_QEMU");
  const std::string qemu = chosen != nullptr && *chosen != '\0' ? chosen : "qemu-system-x86_64";
  Programs programs;
  WICK_ASSIGN_OR_RETURN(programs.qemu, Require(qemu, path, "qemu-system-x86"));
  WICK_ASSIGN_OR_RETURN(programs.busybox, Require("busybox", path, "busybox-static"));
  WICK_RETURN_IF_ERROR(CheckBusyboxIsStatic(programs.busybox));
  WICK_ASSIGN_OR_RETURN(programs.depmod, Require("depmod", long_path, "kmod"));
  WICK_ASSIGN_OR_RETURN(programs.modprobe, Require("modprobe", long_path, "kmod"));
  programs.xz = Search("xz", path).value_or("");
  return programs;
}

std::optional<fs::path> FindCommand(const std::string& name) {
  const std::optional<fs::path> runnable = Search(name, CallersPath());
  return runnable ? runnable : Search(name, CallersPath(), F_OK);
}

Linking LinkingOf(const fs::path& file) {
  const auto read = [](std::ifstream& from, auto& part) {
    return static_cast<bool>(from.read(reinterpret_cast<char*>(&part), sizeof(part)));
  };
  std::ifstream program(file), self("/proc/self/exe");
  Elf64_Ehdr header{}, own{};
  if (!read(program, header) || memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
    return Linking::kNoProgram;
  if (read(self, own) && header.e_machine != own.e_machine) return Linking::kForeign;
  program.seekg(static_cast<std::streamoff>(header.e_phoff));
  for (size_t i = 0; i < header.e_phnum; ++i) {
    Elf64_Phdr segment{};
    if (!read(program, segment)) return Linking::kNoProgram;
    if (segment.p_type == PT_INTERP) return Linking::kDynamic;
  }
  // The loader has no interpreter either, and a program may be started through it.
  return file.filename().string().starts_with("ld-linux") ? Linking::kDynamic : Linking::kStatic;
}

absl::Status CheckCommandExists(const std::string& name) {
  if (FindCommand(name)) return absl::OkStatus();
  if (const auto found = Search(name, kAdministratorPath)) {
    return absl::NotFoundError(absl::StrFormat(
        "%s: command not found; the guest has your PATH, so call it as %s", name, found->string()));
  }
  return absl::NotFoundError(
      name + ": command not found; the guest runs the host's programs, so install it on the host");
}

}  // namespace wick::tool
