#include "wick/internal/uverbs/context.h"

#include <fcntl.h>
#include <sys/file.h>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "wick/internal/uverbs/clock_pages.h"
#include "wick/internal/uverbs/raw_packet.h"
#include "wick/internal/uverbs/request.h"
#include "wick/internal/uverbs/verbs_adapter.h"

namespace wick::shim {
namespace {

constexpr size_t kMaxUars = 1024;

// Handles count through the process, and a child goes on from its parent's. Those of PDs are odd,
// which is all that a child needs to know of them.
constexpr uint32_t kHandles = 1 << 24;
std::atomic<uint32_t> next_handle = 0;

// libmlx5 puts a command in the second byte of a page number.
constexpr size_t OffsetFor(uint32_t command) { return size_t{command} << 8 << fw::kPageShift; }
constexpr size_t kFirstUarOffset = OffsetFor(MLX5_IB_MMAP_DEVICE_MEM + 1);
constexpr size_t kFirstVarOffset = kFirstUarOffset + kMaxUars * fw::kPageSize;
constexpr size_t kFileBytes = kFirstVarOffset + Context::kMaxVars * fw::kPageSize;

ClockPages::Pages ClockPagesIn(uint8_t* pages) {
  return {pages + OffsetFor(MLX5_IB_MMAP_CORE_CLOCK),
          reinterpret_cast<mlx5_ib_clock_info*>(pages + OffsetFor(MLX5_IB_MMAP_CLOCK_INFO))};
}

PrivateFd Reopen(int fd) {
  const std::string path = "/proc/thread-self/fd/" + std::to_string(fd);
  PrivateFd opened(UniqueFd(open(path.c_str(), O_RDWR | O_CLOEXEC)));
  if (!opened.valid()) Fail(errno);
  return opened;
}

}  // namespace

void RefuseInherited() {
  Fail(EACCES,
       "queues, regions and rdma_cm channels work only in the process that made them, since each "
       "process holds its own part of the adapter; make new ones after fork or exec");
}

// The program's copies of its descriptor, and its mappings, share one lock. Ours is another opening
// of the file, which can take that lock only when they are all gone.
Context::Context(Hca& adapter, UniqueFd& theirs) : hca(adapter) {
  Require(!hca.has_failed(), EIO, "the adapter has failed");
  theirs =
      Check(internal::MakeMemoryFile("wick-uverbs", kFileBytes + kFirstVerbsMinor + hca.index));
  if (flock(theirs.get(), LOCK_SH) != 0) Fail(errno);
  OpenAgain(theirs.get());
  if (fchmod(theirs.get(), kDeviceMode) != 0) Fail(errno);
  VerbsOf(hca).clock.Add(ClockPagesIn(pages_.bytes()));
  VerbsOf(hca).contexts.push_back(this);
}

Context::Context(Hca& adapter, int inherited)
    : hca(adapter),
      description(DescribeContext(adapter)),
      is_inherited_(true),
      first_own_handle_(next_handle) {
  OpenAgain(inherited);
  VerbsOf(hca).contexts.push_back(this);
}

void Context::OpenAgain(int theirs) {
  ours_ = Reopen(theirs);
  pages_ = Check(internal::Mapping::Shared(ours_.get(), 0, kFileBytes));
}

uint32_t Context::IndexOf(const struct stat& file) {
  return file.st_size - kFileBytes - kFirstVerbsMinor;
}

Context::~Context() {
  VerbsOf(hca).clock.Remove(ClockPagesIn(pages_.bytes()));
  ReportLeaks();
  std::erase(VerbsOf(hca).contexts, this);
  // The regions go last, when no queue names them any more.
  std::vector<std::shared_ptr<Object>> regions;
  while (!objects_.empty()) {
    const auto& [handle, object] = *objects_.begin();
    if (dynamic_cast<Mr*>(object.get()) != nullptr) regions.push_back(object);
    Remove(uint32_t{handle});
  }
}

void Context::ReportLeaks() const {
  if (!hca.kernel.run.settings->checks) return;
  std::map<std::string, int> counts;
  for (const auto& [handle, object] : objects_) {
    const Object& each = *object;
    const std::type_info& type = typeid(each);
    if (type == typeid(Uar) || handle < first_own_handle_) continue;
    ++counts[type == typeid(Pd)    ? "PD"
             : type == typeid(Mr)  ? "MR"
             : type == typeid(Cq)  ? "CQ"
             : type == typeid(Qp)  ? "QP"
             : type == typeid(Srq) ? "SRQ"
             : type == typeid(Ah)  ? "AH"
                                   : "other"];
  }
  if (counts.empty()) return;
  Say(absl::StrFormat("node %d, %s: objects were never destroyed: %s",
                      internal::NodeOfPortId(hca.port.settings.port_id), hca.port.settings.name,
                      absl::StrJoin(counts, ", ", [](std::string* out, const auto& each) {
                        absl::StrAppend(out, each.second, " ", each.first);
                      })));
}

bool Context::IsReleased() const { return flock(ours_.get(), LOCK_EX | LOCK_NB) == 0; }

void Context::Ioctl(int fd, uint64_t argument) { Request(*this, fd, argument).Run(); }

void Context::Write(int /*fd*/, uint64_t /*bytes*/, size_t size) {
  Require(size >= sizeof(ib_uverbs_cmd_hdr), "the write is shorter than a command's header");
  Fail(EOPNOTSUPP, "verbs commands must come by ioctl; use rdma-core 32 or later");
}

uint32_t Context::Add(std::shared_ptr<Object> object) {
  Require(objects_.size() < kHandles / 4, ENOMEM, "the context has too many objects");
  const uint32_t kind = dynamic_cast<Pd*>(object.get()) != nullptr ? 1 : 0;
  uint32_t handle = 0;
  do {
    handle = next_handle.fetch_add(2) % kHandles + kind;
  } while (objects_.contains(handle));
  if (object->id()) hca.AddNumbered(object->id(), std::dynamic_pointer_cast<void>(object));
  // A DevX flow entry may name a raw-packet QP's TIR.
  if (const auto qp = std::dynamic_pointer_cast<Qp>(object); qp && qp->pair->raw) {
    hca.AddNumbered({fw::CreateTir::kOpcode, qp->pair->raw->tirn}, qp);
  }
  objects_[handle] = std::move(object);
  return handle;
}

std::shared_ptr<Object> Context::Find(uint32_t handle) {
  if (const auto found = objects_.find(handle); found != objects_.end()) return found->second;
  if (!is_inherited_) return nullptr;
  if (handle % 2 == 0 || handle >= first_own_handle_) RefuseInherited();
  const auto stand_in = std::make_shared<Pd>(hca);
  stand_in->domain = Check(hca.channel.AllocateDomainFor(uid));
  return objects_[handle] = stand_in;
}

void Context::Remove(uint32_t handle) { objects_.erase(handle); }

void Context::EnableDevx() {
  Require(hca.caps().log_max_uctx() != 0, EOPNOTSUPP, "the adapter offers no DevX");
  uid = hca.Create(fw::CreateUctx(), user_context_).uid();
}

uint8_t* Context::TakePagesFor(Dm& dm) {
  constexpr size_t kFirst = OffsetFor(MLX5_IB_MMAP_DEVICE_MEM);
  const size_t size = (dm.block->size + fw::kPageSize - 1) / fw::kPageSize * fw::kPageSize;
  dm.page_lock = Reopen(ours_.get());
  for (size_t at = kFirst; at + size <= kFirstUarOffset; at += fw::kPageSize) {
    struct flock range = {F_WRLCK, SEEK_SET, static_cast<off_t>(at), static_cast<off_t>(size), 0};
    if (fcntl(dm.page_lock.get(), F_OFD_SETLK, &range) != 0) continue;
    dm.first_page = (at - kFirst) / fw::kPageSize;
    return pages_.bytes() + at;
  }
  Refuse(ENOMEM, "the context has no room left to map device memory");
}

std::shared_ptr<Uar> Context::NewUar() {
  const size_t slot = std::ranges::find_if(uars_, &std::weak_ptr<Uar>::expired) - uars_.begin();
  Require(slot < kMaxUars, ENOMEM, "a context has at most %d UAR pages", kMaxUars);
  uars_.resize(std::max(uars_.size(), slot + 1));
  uint8_t* shadow = pages_.bytes() + kFirstUarOffset + slot * fw::kPageSize;
  auto uar = std::make_shared<Uar>(hca, uid, slot, is_inherited_ ? nullptr : shadow);
  uars_[slot] = uar;
  return uar;
}

uint64_t Context::OffsetOf(const Uar& uar) {
  return kFirstUarOffset + uint64_t{uar.slot} * fw::kPageSize;
}

uint64_t Context::OffsetOfVar(uint32_t id) {
  return kFirstVarOffset + uint64_t{id} * fw::kPageSize;
}

std::shared_ptr<Uar> Context::FindUar(uint32_t index) {
  for (const std::weak_ptr<Uar>& each : uars_) {
    if (auto uar = each.lock(); uar && uar->page.index() == index) return uar;
  }
  Require(is_inherited_, "UAR page %#x is not one of this context's", index);
  // Any page will do, since doorbells are relayed from their records.
  std::shared_ptr<Uar>& stand_in = stand_in_uars_[index];
  if (!stand_in) stand_in = NewUar();
  return stand_in;
}

}  // namespace wick::shim
