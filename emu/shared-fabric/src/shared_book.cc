#include "wick/internal/shared_fabric/shared_book.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <csignal>

#include "wick/unique_fd.h"

namespace wick::emu::internal {
namespace {

struct SignedPage {
  pid_t writer;
  ConnectionBook::Page page;
};

}  // namespace

SharedBook::SharedBook(const std::string& fabric_folder)
    : folder_(fabric_folder + "/connections/") {
  mkdir(folder_.c_str(), 0700);
}

// A page that cannot be written only leaves its QP unchecked.
void SharedBook::Write(const std::string& name, const Page& page) {
  const std::string path = folder_ + name, draft = path + ".draft";
  const wick::internal::UniqueFd file(open(draft.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
  const SignedPage whole = {getpid(), page};
  if (write(file.get(), &whole, sizeof(whole)) == sizeof(whole))
    rename(draft.c_str(), path.c_str());
}

void SharedBook::Erase(const std::string& name) { unlink((folder_ + name).c_str()); }

std::optional<ConnectionBook::Page> SharedBook::Read(const std::string& name) const {
  const wick::internal::UniqueFd file(open((folder_ + name).c_str(), O_RDONLY | O_CLOEXEC));
  SignedPage whole{};
  if (read(file.get(), &whole, sizeof(whole)) != sizeof(whole) || kill(whole.writer, 0) != 0) {
    return std::nullopt;
  }
  return whole.page;
}

}  // namespace wick::emu::internal
