#include "wick/internal/channel/devx_channel.h"

#include <fcntl.h>
#include <infiniband/mlx5dv.h>

#include <system_error>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "devx/kernel_clock.h"
#include "devx/kernel_port.h"
#include "devx/kernel_steering.h"
#include "devx/owned.h"
#include "devx/shim_progress.h"
#include "wick/driver/internal/barriers.h"
#include "wick/fw/bar.h"
#include "wick/fw/decode.h"
#include "wick/gid.h"
#include "wick/internal/channel/dma_buf.h"
#include "wick/internal/channel/timestamps.h"
#include "wick/internal/channel/tracer.h"
#include "wick/internal/os/mapping.h"
#include "wick/internal/os/waiting.h"

namespace wick::internal {
namespace {

// Rings at offsets in a umem need its page size to be named, which came with this release.
constexpr const char* kOldestKernel = "Linux 5.13";

// A kind of Resource that owns the rdma-core object behind it.
template <class Base, class T, auto kFree>
struct Owning : Base {
  Mapping memory;  // Outlives what the kernel made of it.
  Owned<T, kFree> held;
};
using DevxDomain = Owning<Domain, ibv_pd, ibv_dealloc_pd>;
using DevxBlock = Owning<DeviceBlock, ibv_dm, ibv_free_dm>;

ibv_pd* PdOf(const Domain& domain) { return static_cast<const DevxDomain&>(domain).held.get(); }

unsigned FlagsOf(Access access) {
  constexpr auto kRights = static_cast<unsigned>(Access::kAll);
  static_assert(kRights == (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE |
                            IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC));
  return (static_cast<unsigned>(access) & kRights) |
         (Allows(access, Access::kRelaxedOrdering) ? IBV_ACCESS_RELAXED_ORDERING : 0);
}

ControlChannel::Made<Region> OwnRegion(ibv_mr* made, const std::string& what) {
  if (made == nullptr) return absl::ErrnoToStatus(errno, "the kernel refuses " + what);
  auto region = std::make_unique<Owning<Region, ibv_mr, ibv_dereg_mr>>();
  region->held.reset(made);
  region->lkey = made->lkey;
  region->rkey = made->rkey;
  return region;
}

// The kernel passes the firmware's refusal on in the output, and gives its own as an errno.
absl::Status Explain(int error, Bytes input, Bytes output) {
  if (error == 0) return absl::OkStatus();
  WICK_RETURN_IF_ERROR(CheckReply(input, output));
  return absl::ErrnoToStatus(error, "the kernel refused " + fw::DescribeCommand(input));
}

absl::Status PinningError(size_t size) {
  if (errno == ENOMEM) return MemlockError(size);
  if (errno == EFAULT)
    return absl::InvalidArgumentError("the memory is not mapped, or not writable");
  return absl::ErrnoToStatus(errno, "the kernel cannot pin the memory");
}

class DevxChannel final : public ControlChannel {
 public:
  explicit DevxChannel(DeviceOptions options) : options_(std::move(options)) {
    if (!options_.trace) return;
    tracer_ = std::make_unique<Tracer>(
        options_.trace, shim_.get(), [] { return absl::ToUnixNanos(MonotonicNow()); },
        std::identity());
  }

  absl::Status Open(const std::string& name) {
    WICK_RETURN_IF_ERROR(OpenContext(name));
    if (!numa_node_) numa_node_ = NumaNodeOf(std::string(context_->device->ibdev_path) + "/device");
    if (const int error = ibv_query_device(context_.get(), &attributes_)) {
      return absl::ErrnoToStatus(error, "cannot query " + name);
    }
    if (const int error = mlx5dv_devx_query_eqn(context_.get(), 0, &eqn_))
      return Refused(name, error);
    events_.reset(mlx5dv_devx_create_event_channel(context_.get(), {}));
    if (!events_) return absl::ErrnoToStatus(errno, "cannot create a DevX event channel");
    for (const int fd : {events_->fd, context_->async_fd}) fcntl(fd, F_SETFL, O_NONBLOCK);
    WICK_ASSIGN_OR_RETURN(any_event_, AnyOf({events_->fd, context_->async_fd}));
    WICK_RETURN_IF_ERROR(ListObjectEvents());
    port_ = std::make_unique<KernelPort>(*this, *context_, options_);
    return port_->CheckOptions();
  }

  absl::Status Execute(Bytes input, MutableBytes output) override {
    WICK_RETURN_IF_ERROR(failure_);
    return Send(mlx5dv_devx_general_cmd, context_.get(), input, output);
  }

  Made<FirmwareObject> Create(Bytes input, MutableBytes output) override {
    WICK_RETURN_IF_ERROR(failure_);
    mlx5dv_devx_obj* object = nullptr;
    const auto create = [&](auto... arguments) {
      return (object = mlx5dv_devx_obj_create(arguments...)) != nullptr ? 0 : errno;
    };
    WICK_RETURN_IF_ERROR(Send(create, context_.get(), input, output));
    return std::make_unique<Object>(*this, object, fw::Peek<fw::CommandHeader>(input).opcode(),
                                    fw::Peek<fw::AllocPd::Reply>(output).pd());
  }

  Made<Domain> AllocateDomain() override {
    auto domain = std::make_unique<DevxDomain>();
    domain->held.reset(ibv_alloc_pd(context_.get()));
    if (!domain->held) return absl::ErrnoToStatus(errno, "cannot allocate a PD");
    mlx5dv_pd details{};
    mlx5dv_obj question{};
    question.pd = {domain->held.get(), &details};
    if (const int error = mlx5dv_init_obj(&question, MLX5DV_OBJ_PD)) {
      return absl::ErrnoToStatus(error, "cannot learn a PD's number");
    }
    domain->number = details.pdn;
    return domain;
  }

  Made<Region> Register(const Domain& domain, const void* address, size_t size,
                        Access access) override {
    return MakeRegion(domain, address, size, FlagsOf(access));
  }

  Made<Region> RegisterDmaBuf(const Domain& domain, const DmaBuf& range, Access access) override {
    struct Pinned : Region {
      Owned<mlx5dv_devx_umem, mlx5dv_devx_umem_dereg> pin;
      Owned<ibv_mr, ibv_dereg_mr> held;
    };
    WICK_ASSIGN_OR_RETURN(const DmaBufKind kind, ExamineDmaBuf(range));
    auto region = std::make_unique<Pinned>();
    // If the exporter moved the buffer, our next WQE would take a fault that the kernel never
    // resumes. A umem on any part of it holds all of it still.
    mlx5dv_devx_umem_in part{};
    part.size = 1;
    part.pgsz_bitmap = fw::kPageSize;
    part.comp_mask = MLX5DV_UMEM_MASK_DMABUF;
    part.dmabuf_fd = range.fd;
    region->pin.reset(mlx5dv_devx_umem_reg_ex(context_.get(), &part));
    const int pin_error = errno;
    region->held.reset(ibv_reg_dmabuf_mr(PdOf(domain), range.offset, range.size,
                                         range.address.value_or(range.offset), range.fd,
                                         static_cast<int>(FlagsOf(access))));
    if (!region->held) {
      return absl::ErrnoToStatus(
          errno, kind == DmaBufKind::kStandIn
                     ? "the kernel takes no memfd for a dma-buf; /dev/udmabuf makes one of it"
                     : "the kernel refuses a region on the dma-buf");
    }
    if (!region->pin) {
      Warn(options_,
           absl::StrFormat("cannot pin a dma-buf (%s); if its exporter moves it, a request "
                           "that names it locally will hang",
                           std::generic_category().message(pin_error)));
    }
    region->lkey = region->held->lkey;
    region->rkey = region->held->rkey;
    region->is_dma_buf = true;
    return region;
  }

  bool kernel_serves_faults() const override { return true; }
  bool can_resume_drained_qps() const override { return false; }

  Made<Region> RegisterPaged(const Domain& domain, const void* address, size_t size,
                             Access access) override {
    WICK_ASSIGN_OR_RETURN(
        auto region, MakeRegion(domain, address, size, FlagsOf(access) | IBV_ACCESS_ON_DEMAND));
    region->prefetch = std::bind_front(Advise, PdOf(domain), region->lkey);
    // The kernel would never resume a fault in one of our WQEs. So the region gets a bad lkey, and
    // a request that names it fails in place of hanging.
    region->lkey = ~0U;
    return region;
  }

  static absl::Status Advise(ibv_pd* pd, uint32_t key, const void* address, size_t size,
                             const PrefetchOptions& options) {
    using enum PrefetchOptions::Advice;
    const auto advice = options.advice == kWrite  ? IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE
                        : options.advice == kRead ? IBV_ADVISE_MR_ADVICE_PREFETCH
                                                  : IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT;
    for (size_t done = 0; done < size;) {
      ibv_sge piece = {reinterpret_cast<uintptr_t>(address) + done,
                       static_cast<uint32_t>(std::min<size_t>(size - done, 1 << 30)), key};
      const int error =
          ibv_advise_mr(pd, advice, options.wait ? IBV_ADVISE_MR_FLAG_FLUSH : 0, &piece, 1);
      if (error != 0) return absl::ErrnoToStatus(error, "the kernel cannot prefetch that range");
      done += piece.length;
    }
    return absl::OkStatus();
  }

  static Made<Region> MakeRegion(const Domain& domain, const void* address, size_t size,
                                 unsigned access) {
    ibv_mr* made = ibv_reg_mr_iova2(PdOf(domain), const_cast<void*>(address), size,
                                    reinterpret_cast<uintptr_t>(address), access);
    if (made == nullptr && !(access & IBV_ACCESS_ON_DEMAND)) return PinningError(size);
    return OwnRegion(made, "an on-demand region");
  }

  Made<Region> RegisterNull(const Domain& domain) override {
    return OwnRegion(ibv_alloc_null_mr(PdOf(domain)), "a null region");
  }

  Made<DeviceBlock> AllocateDeviceMemory(size_t size) override {
    auto block = std::make_unique<DevxBlock>();
    ibv_alloc_dm_attr wanted = {size, 0, 0};
    block->held.reset(ibv_alloc_dm(context_.get(), &wanted));
    mlx5dv_dm details{};
    mlx5dv_obj question{};
    question.dm = {block->held.get(), &details};
    if (!block->held || mlx5dv_init_obj(&question, MLX5DV_OBJ_DM) != 0) {
      return absl::ResourceExhaustedError("the adapter has too little device memory free");
    }
    block->bytes = static_cast<uint8_t*>(details.buf);
    block->size = size;
    return block;
  }

  Made<Region> RegisterDeviceMemory(const Domain& domain, const DeviceBlock& block, size_t offset,
                                    size_t size, Access access) override {
    const unsigned flags = (FlagsOf(access) & ~IBV_ACCESS_RELAXED_ORDERING) | IBV_ACCESS_ZERO_BASED;
    ibv_dm* memory = static_cast<const DevxBlock&>(block).held.get();
    return OwnRegion(ibv_reg_dm_mr(PdOf(domain), memory, offset, size, flags),
                     "a region of device memory");
  }

  Made<DmaMemory> AllocateDma(size_t size) override {
    auto dma = std::make_unique<Owning<DmaMemory, mlx5dv_devx_umem, mlx5dv_devx_umem_dereg>>();
    WICK_ASSIGN_OR_RETURN(dma->memory, Mapping::ForDevice(size, numa_node_));
    dma->bytes = dma->memory.bytes();
    dma->size = size;
    // Naming the page size is what allows rings at offsets other than zero.
    mlx5dv_devx_umem_in request{};
    request.addr = dma->bytes;
    request.size = size;
    request.access = IBV_ACCESS_LOCAL_WRITE;
    request.pgsz_bitmap = fw::kPageSize;
    dma->held.reset(mlx5dv_devx_umem_reg_ex(context_.get(), &request));
    if (!dma->held && errno == EPROTONOSUPPORT) {
      return absl::UnimplementedError(
          absl::StrFormat("the kernel's DevX is too old: Wick needs %s", kOldestKernel));
    }
    if (!dma->held) return PinningError(size);
    dma->umem = dma->held->umem_id;
    if (tracer_) tracer_->AddUmem(*dma->umem, dma->bytes);
    return dma;
  }

  Made<DoorbellPage> AllocateDoorbell(bool write_combining) override {
    auto page = std::make_unique<Owning<DoorbellPage, mlx5dv_devx_uar, mlx5dv_devx_free_uar>>();
    // The kernel refuses a BlueFlame page if its own test of write combining failed.
    if (write_combining)
      page->held.reset(mlx5dv_devx_alloc_uar(context_.get(), MLX5DV_UAR_ALLOC_TYPE_BF));
    page->write_combining = page->held != nullptr;
    page->why_uncached =
        "the kernel refuses a BlueFlame page, as it does if its own test has failed";
    if (!page->held)
      page->held.reset(mlx5dv_devx_alloc_uar(context_.get(), MLX5DV_UAR_ALLOC_TYPE_NC));
    if (!page->held) return absl::ErrnoToStatus(errno, "cannot allocate a UAR");
    page->index = page->held->page_id;
    page->page = static_cast<uint8_t*>(page->held->base_addr);
    page->send_register = static_cast<uint8_t*>(page->held->reg_addr);
    return page;
  }

  Made<Resource> Steer(const FlowRule& rule) override {
    const auto handle = [](const FlowRule::Target& target) {
      return target.object != nullptr ? static_cast<const Object*>(target.object)->get() : nullptr;
    };
    const FlowRule::Target& destination = rule.table.object != nullptr ? rule.table : rule.tir;
    return steering_.Add(context_.get(), rule, handle(destination), handle(rule.counter));
  }

  Made<RateLimit> LimitRate(const fw::RateLimitContext& rate) override {
    auto limit = std::make_unique<Owning<RateLimit, mlx5dv_pp, mlx5dv_pp_free>>();
    limit->held.reset(mlx5dv_pp_alloc(context_.get(), sizeof(rate), &rate, 0));
    if (!limit->held) return absl::ErrnoToStatus(errno, "the kernel gives no rate limit");
    limit->index = limit->held->index;
    return limit;
  }

  absl::Status AdjustClock(const fw::Mtutc& change) override {
    return AdjustKernelClock(std::string(context_->device->ibdev_path) + "/device", change);
  }

  absl::StatusOr<uint64_t> ReadTimestamp(bool real_time) override {
    mlx5dv_context details{};
    details.comp_mask = MLX5DV_CONTEXT_MASK_HCA_CORE_CLOCK;
    if (clock_ == nullptr && mlx5dv_query_device(context_.get(), &details) == 0) {
      clock_ = static_cast<const uint8_t*>(details.hca_core_clock);
    }
    if (clock_ == nullptr) {
      return absl::UnimplementedError(
          "the kernel does not map the adapter's clock, which it does only if its pages have 4 "
          "KiB");
    }
    if (!real_time) {
      ibv_values_ex values = {IBV_VALUES_MASK_RAW_CLOCK, {}};
      const int error = ibv_query_rt_values_ex(context_.get(), &values);
      if (error != 0) return absl::ErrnoToStatus(error, "cannot read the adapter's clock");
      return values.raw_clock.tv_nsec;
    }
    // No call reads the real-time clock, but its registers lie in the same page.
    const uint8_t* registers = clock_ + (fw::reg::kRealTimeSeconds - fw::reg::kClockHigh);
    return ReadInHalves(
        [&](uint32_t offset) { return fw::Be32(LoadOnce<uint32_t>(registers + offset)); });
  }

  bool MayReuseMemory() const override { return !destroy_failed_; }

  void Identify(DeviceInfo& info) const override {
    info.vendor_id = fw::kMellanoxVendorId;
    info.device_id = attributes_.vendor_part_id;
    info.firmware = attributes_.fw_ver;
    info.node_guid = fw::Be64(attributes_.node_guid);
  }

  absl::StatusOr<PortInfo> QueryPort() override { return port_->Query(); }
  std::optional<Mac> FindNextHop(const PortInfo& port, const Gid& peer) override {
    return port_->FindNextHop(port, peer);
  }

  bool write_combining_is_tested() const override { return true; }
  uint32_t completion_eqn() const override { return eqn_; }
  DataPathObserver* observer() const override {
    return tracer_ ? static_cast<DataPathObserver*>(tracer_.get()) : shim_.get();
  }

  absl::Status Progress() override {
    constexpr size_t kHeader = sizeof(mlx5dv_devx_async_event_hdr);
    alignas(uint64_t) uint8_t buffer[kHeader + sizeof(fw::Eqe)];
    while (mlx5dv_devx_get_event(events_.get(),
                                 reinterpret_cast<mlx5dv_devx_async_event_hdr*>(buffer),
                                 sizeof(buffer)) == sizeof(buffer)) {
      const auto event = fw::Load<fw::Eqe>(buffer + kHeader);
      if (tracer_) tracer_->AfterEvent(event);
      on_event(event);
    }
    for (ibv_async_event event; ibv_get_async_event(context_.get(), &event) == 0;) {
      OnKernelEvent(event.event_type);
      ibv_ack_async_event(&event);
    }
    return failure_;
  }

  int event_fd() const override { return any_event_.get(); }
  absl::Time Now() override { return MonotonicNow(); }
  bool has_own_calendar() const override { return true; }
  void WaitUntil(absl::Time deadline, int wake_fd) override {
    WaitReadable({event_fd(), wake_fd}, deadline - Now());
  }

 private:
  class Object final : public FirmwareObject {
   public:
    Object(DevxChannel& channel, mlx5dv_devx_obj* object, uint16_t creator, uint32_t number)
        : channel_(channel), object_(object), creator_(creator), number_(number) {}

    ~Object() override {
      if (channel_.tracer_) channel_.tracer_->Forget(creator_, number_);
      const int error = mlx5dv_devx_obj_destroy(object_);
      if (error != 0 && !std::exchange(channel_.destroy_failed_, true) && channel_.failure_.ok()) {
        Warn(channel_.options_, absl::ErrnoToStatus(error, "cannot destroy an object").ToString());
      }
    }

    mlx5dv_devx_obj* get() const { return object_; }
    absl::Status Modify(Bytes in, MutableBytes out) override {
      return channel_.Send(mlx5dv_devx_obj_modify, object_, in, out);
    }
    absl::Status Query(Bytes in, MutableBytes out) override {
      return channel_.Send(mlx5dv_devx_obj_query, object_, in, out);
    }
    absl::Status Subscribe(std::span<const fw::EventType> types) override {
      std::vector<uint16_t> numbers;
      for (const fw::EventType type : types) {
        if (channel_.object_events_ & fw::EventBit(type))
          numbers.push_back(static_cast<uint8_t>(type));
      }
      if (numbers.empty()) return absl::OkStatus();
      return absl::ErrnoToStatus(
          mlx5dv_devx_subscribe_devx_event(channel_.events_.get(), object_,
                                           numbers.size() * sizeof(uint16_t), numbers.data(), 0),
          "cannot subscribe to an object's events");
    }

   private:
    DevxChannel& channel_;
    mlx5dv_devx_obj* object_;
    uint16_t creator_;
    uint32_t number_;
  };

  template <class Function, class Handle>
  absl::Status Send(Function function, Handle* handle, Bytes in, MutableBytes out) {
    return Traced(tracer_.get(), in, out, [&] {
      std::ranges::fill(out, 0);  // The kernel does not write the output when it refuses a command.
      return Explain(function(handle, in.data(), in.size(), out.data(), out.size()), in, out);
    });
  }

  static absl::Status Refused(const std::string& name, int error) {
    return absl::FailedPreconditionError(absl::StrFormat(
        "the kernel refused DevX on %s (%s): it needs %s and firmware with user contexts, "
        "which 'sudo mstconfig -d ADDRESS set UCTX_EN=1' and a reboot turn on",
        name, std::generic_category().message(error), kOldestKernel));
  }

  // The kernel refuses a subscription to any event that the firmware does not list.
  absl::Status ListObjectEvents() {
    using enum fw::CapabilityType;
    WICK_ASSIGN_OR_RETURN(const auto caps, QueryCaps<fw::GeneralCaps>(*this, kGeneral));
    if (!caps.event_cap()) return absl::OkStatus();
    WICK_ASSIGN_OR_RETURN(const auto listed, QueryCaps<fw::EventCaps>(*this, kEvents));
    object_events_ = listed.object_events() | fw::EventBit(fw::EventType::kCompletion);
    return absl::OkStatus();
  }

  absl::Status OpenContext(const std::string& name) {
    const Owned<ibv_device*, ibv_free_device_list> list(ibv_get_device_list(nullptr));
    std::vector<std::string> others;
    for (ibv_device** each = list.get(); each != nullptr && *each != nullptr; ++each) {
      if (others.emplace_back(ibv_get_device_name(*each)) != name) continue;
      if (!mlx5dv_is_supported(*each)) {
        return absl::InvalidArgumentError(absl::StrFormat(
            "%s is another vendor's device, so it has no DevX; list devices with 'ibv_devices'",
            name));
      }
      const std::string node = std::string("/dev/infiniband/") + (*each)->dev_name;
      if (access(node.c_str(), R_OK | W_OK) != 0 && errno == EACCES) {
        return absl::PermissionDeniedError(
            absl::StrFormat("no permission to open %s; run 'sudo chmod a+rw %s'", node, node));
      }
      mlx5dv_context_attr attributes = {.flags = MLX5DV_CONTEXT_FLAGS_DEVX, .comp_mask = 0};
      context_.reset(mlx5dv_open_device(*each, &attributes));
      return context_ ? absl::OkStatus() : Refused(name, errno);
    }
    return absl::NotFoundError(absl::StrFormat(
        "the kernel has no RDMA device '%s' (it has %s); run 'sudo modprobe -a mlx5_ib ib_uverbs', "
        "then 'ibv_devices'",
        name, others.empty() ? "none" : absl::StrJoin(others, ", ")));
  }

  void OnKernelEvent(ibv_event_type type) {
    const auto port_change = [this](fw::PortChange change) {
      port_->ForgetSilentPeers();
      on_event(fw::Eqe()
                   .set_type(fw::EventType::kPortChange)
                   .set_sub_type(static_cast<uint8_t>(change)));
    };
    if (type == IBV_EVENT_PORT_ACTIVE) port_change(fw::PortChange::kActive);
    if (type == IBV_EVENT_PORT_ERR) port_change(fw::PortChange::kDown);
    if (type == IBV_EVENT_LID_CHANGE) port_change(fw::PortChange::kLid);
    if (type == IBV_EVENT_PKEY_CHANGE) port_change(fw::PortChange::kPkey);
    if (type == IBV_EVENT_GID_CHANGE) port_change(fw::PortChange::kGuid);
    if (type == IBV_EVENT_DEVICE_FATAL && failure_.ok()) {
      failure_ =
          absl::UnavailableError("the kernel reports a fatal error on the device; see 'dmesg'");
      on_failure();
    }
  }

  const DeviceOptions options_;
  const std::unique_ptr<ShimProgress> shim_ = ShimProgress::Find();
  std::unique_ptr<Tracer> tracer_;
  Owned<ibv_context, ibv_close_device> context_;
  Owned<mlx5dv_devx_event_channel, mlx5dv_devx_destroy_event_channel> events_;
  std::unique_ptr<KernelPort> port_;
  KernelSteering steering_{options_};
  uint64_t object_events_ = ~uint64_t{0};
  UniqueFd any_event_;
  ibv_device_attr attributes_{};
  uint32_t eqn_ = 0;
  const uint8_t* clock_ = nullptr;  // The clock's registers, from their first use on.
  std::optional<int> numa_node_ = options_.numa_node;
  absl::Status failure_;
  bool destroy_failed_ = false;
};

}  // namespace

ControlChannel::Made<ControlChannel> OpenDevxChannel(std::string_view name,
                                                     const DeviceOptions& options) {
  auto channel = std::make_unique<DevxChannel>(options);
  WICK_RETURN_IF_ERROR(channel->Open(std::string(name)));
  return channel;
}

}  // namespace wick::internal
