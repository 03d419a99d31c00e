#include "wick/internal/shared_fabric/launcher.h"

#include <fcntl.h>
#include <malloc.h>
#include <poll.h>
#include <spawn.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <csignal>
#include <random>
#include <sstream>
#include <thread>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "service.h"
#include "wick/internal/network/rails.h"
#include "wick/internal/os/executables.h"
#include "wick/status_macros.h"

namespace wick::emu::internal {
namespace {

using wick::internal::WriteFile;

constexpr size_t kLongestName = 48;
// The service holds a lock on its folder by this descriptor. One that nobody holds is stale.
constexpr int kFolderLockFd = 3;
constexpr const char* kTopologyFile = "topology";
constexpr const char* kGuestMark = "/dev/.wick-guest";

// Holds this user's fabrics. It does not follow $TMPDIR, so that separate commands agree on it.
absl::StatusOr<fs::path> RuntimeFolder() {
  const char* chosen = getenv("WICK_RUNTIME_DIR");
  // A guest's /tmp shows the host's fabrics, whose sockets lead nowhere.
  const bool avoids_tmp = access("/tmp", W_OK) != 0 || access(kGuestMark, F_OK) == 0;
  const fs::path folder =
      chosen != nullptr && *chosen != '\0'
          ? std::string(chosen)
          : absl::StrFormat("%s/wick-%d", avoids_tmp ? "/dev/shm" : "/tmp", geteuid());
  struct stat status {};
  if ((mkdir(folder.c_str(), S_IRWXU) != 0 && errno != EEXIST) ||
      lstat(folder.c_str(), &status) != 0) {
    return absl::ErrnoToStatus(
        errno, "cannot make " + folder.string() + "; name another place in WICK_RUNTIME_DIR");
  }
  if (!S_ISDIR(status.st_mode) || status.st_uid != geteuid() ||
      (status.st_mode & (S_IWGRP | S_IWOTH))) {
    return absl::PermissionDeniedError(
        folder.string() +
        " is not a folder that only you can change, and a fabric is its owner's alone; name "
        "another place in WICK_RUNTIME_DIR");
  }
  return fs::canonical(folder);
}

UniqueFd TryLock(const fs::path& folder) {
  UniqueFd fd(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  return fd.valid() && flock(fd.get(), LOCK_EX | LOCK_NB) == 0 ? std::move(fd) : UniqueFd();
}

// Fabrics start and stop under this lock.
absl::StatusOr<UniqueFd> LockRuntimeFolder(const fs::path& runtime) {
  for (int tries = 0; tries < 30'000; ++tries) {
    if (UniqueFd lock = TryLock(runtime); lock.valid()) return lock;
    if (errno != EWOULDBLOCK) return absl::ErrnoToStatus(errno, "cannot lock " + runtime.string());
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return absl::DeadlineExceededError("a stopped wick command holds the lock on " +
                                     runtime.string());
}

// The folder may be the user's own choice, so nothing else in it is touched.
constexpr std::string_view kFolderPrefix = "fabric-";
fs::path FolderOf(const fs::path& runtime, const std::string& name) {
  return runtime / (std::string(kFolderPrefix) + name);
}

// Removes what killed services have left, and gives the names of the rest. It needs the lock.
std::vector<std::string> Sweep(const fs::path& runtime) {
  std::vector<std::string> names;
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(runtime, ignored)) {
    const std::string name = entry.path().filename();
    if (!name.starts_with(kFolderPrefix)) continue;
    if (TryLock(entry.path()).valid()) {
      fs::remove_all(entry.path(), ignored);
    } else {
      names.push_back(name.substr(kFolderPrefix.size()));
    }
  }
  std::ranges::sort(names);
  return names;
}

absl::StatusOr<fs::path> FindServiceProgram(const FabricWishes& wishes) {
  if (wishes.is_asked_by_wick) return fs::read_symlink("/proc/self/exe");
  if (const auto found = wick::internal::FindCommand("wick")) return fs::absolute(*found);
  return absl::NotFoundError(
      "it is not up, and there is no wick on PATH to start it; run 'wick fabric up NAME' first");
}

// The service gets its own session, and none of this process's streams or signal settings.
absl::StatusOr<pid_t> SpawnService(const fs::path& program, const fs::path& folder,
                                   const FabricWishes& wishes, const UniqueFd& listener,
                                   const UniqueFd& lock) {
  // The copy's number is above those that the child's descriptors are about to be given.
  const UniqueFd high_lock(fcntl(lock.get(), F_DUPFD_CLOEXEC, kFolderLockFd + 1));
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, listener.get(), STDIN_FILENO);
  posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
  posix_spawn_file_actions_adddup2(&files, STDOUT_FILENO, STDERR_FILENO);
  posix_spawn_file_actions_adddup2(&files, high_lock.get(), kFolderLockFd);
  posix_spawn_file_actions_addclosefrom_np(&files, kFolderLockFd + 1);
  posix_spawn_file_actions_addchdir_np(&files, "/");
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes,
                           POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
  const std::string switch_mtu = "--switch-mtu=" + std::to_string(wishes.ethernet.switch_mtu);
  std::vector<const char*> words = {program.c_str(),
                                    "fabric",
                                    "serve",
                                    "--link",
                                    LinkName(wishes.link),
                                    "--sm",
                                    wishes.subnet_manager ? "builtin" : "external"};
  if (wishes.ethernet.switch_mtu != 0) words.push_back(switch_mtu.c_str());
  const std::string lmc = "--lmc=" + std::to_string(wishes.lmc);
  if (wishes.lmc != 0) words.push_back(lmc.c_str());
  if (wishes.ethernet.has_router) words.push_back("--router");
  words.insert(words.end(), {folder.c_str(), nullptr});
  pid_t pid = 0;
  const int error =
      posix_spawn(&pid, words[0], &files, &attributes, const_cast<char**>(words.data()), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  if (error != 0) return absl::ErrnoToStatus(error, "cannot start the fabric's service");
  return pid;
}

absl::Status NameFabric(const absl::Status& status, const std::string& name) {
  if (status.ok() || name.empty()) return status;
  return {status.code(), absl::StrFormat("fabric '%s': %s", name, status.message())};
}

}  // namespace

absl::Status CheckFabricName(const std::string& name) {
  const auto is_plain = [](char c) {
    return absl::ascii_isalnum(c) || c == '-' || c == '_' || c == '.';
  };
  if (!name.empty() && name.size() <= kLongestName && std::ranges::all_of(name, is_plain)) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(absl::StrFormat(
      "'%s' cannot name a fabric; use up to %d letters, digits, dots, dashes and underscores", name,
      kLongestName));
}

absl::StatusOr<uint32_t> ParseNode(std::string_view word, std::optional<uint32_t> most) {
  const uint32_t last = most.value_or(wick::internal::kMostNodes);
  uint32_t node = 0;
  if (absl::SimpleAtoi(std::string(word), &node) && node - 1 < last) return node;
  return absl::InvalidArgumentError(
      absl::StrFormat("there is no node '%s'; the fabric's nodes go from 1 to %s%d", word,
                      most ? "" : "at most ", last));
}

absl::StatusOr<SharedFabric> SharedFabric::Start(const std::string& name,
                                                 const FabricWishes& wishes, bool persists) {
  WICK_ASSIGN_OR_RETURN(const fs::path runtime, RuntimeFolder());
  WICK_ASSIGN_OR_RETURN(UniqueFd starting, LockRuntimeFolder(runtime));
  Sweep(runtime);
  const fs::path folder = FolderOf(
      runtime, name.empty()
                   ? absl::StrFormat("private-%d-%04x", getpid(), std::random_device()() % 0x10000)
                   : name);
  absl::StatusOr<ServiceClient> service = ServiceClient::Connect(folder);
  pid_t started = 0;
  if (absl::IsNotFound(service.status())) {
    WICK_ASSIGN_OR_RETURN(const fs::path program, FindServiceProgram(wishes));
    // A service that is being killed may still hold its old folder.
    std::error_code ignored;
    fs::remove_all(folder, ignored);
    if (mkdir(folder.c_str(), S_IRWXU) != 0) {
      return absl::ErrnoToStatus(errno, "cannot make " + folder.string());
    }
    if (wishes.topology || (wishes.ports_of_node > 1 && wishes.link == LinkType::kInfiniBand)) {
      const Topology topology = wishes.topology ? *wishes.topology : Rails(wishes.ports_of_node);
      WICK_RETURN_IF_ERROR(WriteFile(folder / kTopologyFile, topology.ToText()));
    }
    WICK_ASSIGN_OR_RETURN(const UniqueFd listener, ServiceClient::Listen(folder));
    service = ServiceClient::Connect(folder);
    WICK_RETURN_IF_ERROR(service.status());
    WICK_ASSIGN_OR_RETURN(started,
                          SpawnService(program, folder, wishes, listener, TryLock(folder)));
  } else if (service.ok() && persists) {
    return absl::AlreadyExistsError("it is up already; 'wick fabric down' ends it");
  }
  WICK_RETURN_IF_ERROR(service.status());
  starting = {};

  SharedFabric fabric(folder, *std::move(service));
  fabric.started_ = started;
  WICK_ASSIGN_OR_RETURN(const auto description, fabric.service_.Call(message::Describe{}));
  fabric.link_ = description.link;
  fabric.has_router_ = description.has_router;
  if (wishes.link_was_given && wishes.link != description.link) {
    return absl::FailedPreconditionError(absl::StrFormat(
        "its link is %s, not %s; drop %s, or choose another name", LinkName(description.link),
        LinkName(wishes.link), wishes.is_asked_by_wick ? "--link" : "the setting roce"));
  }
  const std::string tail =
      wishes.fault_spec + '\0' + (wishes.pcap.empty() ? "" : fs::absolute(wishes.pcap).string());
  WICK_ASSIGN_OR_RETURN(
      const auto begun,
      fabric.service_.Call(message::BeginRun{wishes.seed, persists}, TextBytes(tail)));
  fabric.run_ = begun.run;
  return fabric;
}

absl::StatusOr<SharedFabric> SharedFabric::Join(const std::string& name,
                                                const FabricWishes& wishes) {
  absl::StatusOr<SharedFabric> fabric = Start(name, wishes, /*persists=*/false);
  // The service may have been killed just now.
  if (absl::IsUnavailable(fabric.status())) fabric = Start(name, wishes, /*persists=*/false);
  WICK_RETURN_IF_ERROR(NameFabric(fabric.status(), name));
  return fabric;
}

absl::Status SharedFabric::BringUp(const std::string& name, const FabricWishes& wishes) {
  return NameFabric(Start(name, wishes, /*persists=*/true).status(), name);
}

absl::StatusOr<SharedFabric> SharedFabric::Find(const std::string& name) {
  WICK_ASSIGN_OR_RETURN(const fs::path runtime, RuntimeFolder());
  absl::StatusOr<ServiceClient> service = ServiceClient::Connect(FolderOf(runtime, name));
  WICK_RETURN_IF_ERROR(NameFabric(service.status(), name));
  return SharedFabric(FolderOf(runtime, name), *std::move(service));
}

absl::StatusOr<std::vector<std::string>> SharedFabric::Names() {
  WICK_ASSIGN_OR_RETURN(const fs::path runtime, RuntimeFolder());
  WICK_ASSIGN_OR_RETURN(const UniqueFd lock, LockRuntimeFolder(runtime));
  return Sweep(runtime);
}

absl::StatusOr<uint32_t> SharedFabric::ChooseNode(uint32_t wanted) const {
  WICK_ASSIGN_OR_RETURN(const auto found, service_.Call(message::FindNode{wanted}));
  if (found.is_aggregation_node) {
    absl::FPrintF(stderr, "wick: node %d is a switch's aggregation node, not a host\n", found.node);
  }
  return found.node;
}

absl::StatusOr<SharedFabric::Tallies> SharedFabric::ReadTallies(uint32_t run) const {
  WICK_ASSIGN_OR_RETURN(const Message reply,
                        service_.Exchange(Message::Of(message::ReadTallies{run})));
  std::istringstream lines(TextOf(reply.Tail<message::Done>()));
  Tallies tallies;
  std::string name;
  for (uint64_t count = 0; lines >> count >> name;) {
    (name == message::Tally::kViolations ? tallies.violations : tallies.faults[name]) = count;
  }
  return tallies;
}

// Waits for the fabric's other users, since the service would end with this PID namespace, which
// may end with this command.
void SharedFabric::AwaitOutsiders() const {
  sigset_t endings;
  sigemptyset(&endings);
  for (const int each : {SIGHUP, SIGINT, SIGTERM}) sigaddset(&endings, each);
  constexpr timespec kInterval = {0, 50'000'000};
  for (bool has_told = false; started_ != 0; has_told = true) {
    const auto description = service_.Call(message::Describe{});
    if (!description.ok() || !description->has_outsiders) return;
    if (!has_told) {
      absl::FPrintF(stderr, "wick: waiting for the fabric's users in other containers\n");
    }
    if (sigtimedwait(&endings, nullptr, &kInterval) > 0) return;
  }
}

absl::Status SharedFabric::Leave() {
  AwaitOutsiders();
  return End(message::Kind::kLeave);
}

absl::Status SharedFabric::BringDown() { return End(message::Kind::kDown); }

absl::Status SharedFabric::End(message::Kind how) {
  using Reply = message::Leave::Reply;
  const absl::StatusOr<Message> reply = service_.Exchange({how});
  const bool is_gone = absl::IsUnavailable(reply.status());
  if (is_gone || (reply.ok() && reply->Body<Reply>().was_last)) {
    pollfd hangup = {service_.fd(), 0, 0};
    poll(&hangup, 1, 5000);
    // In a container there may be nobody else to reap it.
    if (started_ != 0) waitpid(started_, nullptr, 0);
  }
  if (is_gone) Names().IgnoreError();
  WICK_RETURN_IF_ERROR(reply.status());
  const std::string complaint = TextOf(reply->Tail<Reply>());
  return complaint.empty() ? absl::OkStatus() : absl::DataLossError(complaint);
}

absl::Status ServeFabric(const fs::path& folder, const FabricWishes& wishes) {
  struct stat input {};
  if (fstat(STDIN_FILENO, &input) != 0 || !S_ISSOCK(input.st_mode) ||
      !folder.filename().string().starts_with(kFolderPrefix)) {
    return absl::InvalidArgumentError("that is for wick's own use; try 'wick fabric up NAME'");
  }
  // Each member takes three descriptors, and a capture may outgrow the limit on files.
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
  signal(SIGXFSZ, SIG_IGN);
  signal(SIGPIPE, SIG_IGN);

  const auto retire = [&](const std::function<bool()>& may_stop) {
    const absl::StatusOr<UniqueFd> lock = LockRuntimeFolder(folder.parent_path());
    if (!may_stop()) return false;
    std::error_code ignored;
    fs::remove_all(folder, ignored);
    return true;
  };
  const fs::path topology = folder / kTopologyFile;
  // Never destroyed, so that its users see it hang up only once the process has ended.
  static auto& service =
      *new FabricService(UniqueFd(STDIN_FILENO),
                         {wishes.link, wishes.ethernet, fs::exists(topology) ? topology : "",
                          wishes.subnet_manager, wishes.lmc},
                         retire);
  malloc_trim(0);  // Reading a large topology takes more than keeping it.
  service.Run();
  return absl::OkStatus();
}

}  // namespace wick::emu::internal
