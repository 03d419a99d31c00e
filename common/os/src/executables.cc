#include "wick/internal/os/executables.h"

#include <elf.h>

#include <fstream>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"

namespace wick::internal {

std::string CallersPath() {
  const char* path = getenv("PATH");
  return path != nullptr ? path : "/bin:/usr/bin";
}

std::optional<fs::path> SearchPath(const std::string& name, const std::string& path,
                                   int access_mode) {
  const std::vector<std::string> folders =
      absl::StrSplit(absl::StrContains(name, '/') ? "" : path, ':');
  for (const std::string& folder : folders) {
    std::error_code error;
    const fs::path file = fs::absolute(fs::path(folder) / name, error);
    if (fs::is_regular_file(file, error) && access(file.c_str(), access_mode) == 0) return file;
  }
  return std::nullopt;
}

std::optional<fs::path> FindCommand(const std::string& name) {
  const std::optional<fs::path> runnable = SearchPath(name, CallersPath());
  return runnable ? runnable : SearchPath(name, CallersPath(), F_OK);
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

}  // namespace wick::internal
