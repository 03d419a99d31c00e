#include "wick/internal/core/backend.h"

#include <poll.h>
#include <sys/eventfd.h>

#include <filesystem>

#include "wick/fw/congestion.h"
#include "wick/internal/channel/remote_function.h"
#include "wick/internal/core/errors.h"
#include "wick/internal/hosts/process_function.h"
#include "wick/internal/objects/hardware_of.h"
#include "wick/internal/os/waiting.h"
#include "wick/internal/view/adapter_view.h"
#include "wick/internal/view/port_files.h"
#include "wick/trace.h"

namespace wick::shim {
namespace {

using emu::internal::CongestionCounters;
using emu::internal::ProcessFunction;
using emu::internal::ServiceClient;
namespace message = emu::internal::message;

std::string FabricFolder(const Run& run) { return std::filesystem::path(run.tree).parent_path(); }

template <class T>
T OrExplain(absl::StatusOr<T> result) {
  if (result.ok()) return *std::move(result);
  const bool is_owned =
      absl::IsAlreadyExists(result.status()) || absl::IsUnavailable(result.status());
  Fail(absl::IsResourceExhausted(result.status()) ? ENOMEM
       : is_owned                                 ? EBUSY
                                                  : ENODEV,
       "cannot open the device: " + std::string(result.status().message()));
}

std::shared_ptr<trace::Writer> JoinTrace(const Settings& settings) {
  return settings.trace[0] != '\0'
             ? OrExplain(trace::Writer::Join(settings.trace, settings.traces_payloads))
             : nullptr;
}

emu::QueueCounters CountersOf(const fw::QueryQCounter::Reply& set) {
  return {set.rx_write_requests(),
          set.rx_read_requests(),
          set.rx_atomic_requests(),
          set.out_of_buffer(),
          set.out_of_sequence(),
          set.duplicate_request(),
          set.rnr_nak_retry_err(),
          set.packet_seq_err(),
          set.implied_nak_seq_err(),
          set.local_ack_timeout_err(),
          set.req_cqe_error(),
          set.req_cqe_flush_error(),
          set.req_remote_invalid_request(),
          set.req_remote_access_errors(),
          set.resp_cqe_error(),
          set.resp_cqe_flush_error(),
          set.resp_local_length_error(),
          set.resp_remote_access_errors(),
          0,
          0};
}

class EmulatedBackend final : public Backend {
 public:
  EmulatedBackend(const Run& run, uint32_t index, const DeviceOptions& options)
      : settings_(run.settings->adapters[index]) {
    const emu::Profile card =
        OrExplain(emu::LoadProfile(std::string(run.tree) + "/" + kProfileFile));
    const emu::AdapterOptions adapter = {.profile = internal::IsVirtualPortId(settings_.port_id)
                                                        ? emu::AsVirtualFunction(card)
                                                        : card,
                                         .check = run.settings->checks,
                                         .trace = JoinTrace(*run.settings),
                                         .check_last_word = run.settings->is_strict};
    auto function =
        OrExplain(ProcessFunction::Open({FabricFolder(run), run.number, settings_.port_id, adapter,
                                         ReportFromAdapter, settings_.is_bond()}));
    function_ = function.get();
    device_ = OrExplain(Device::Open(std::move(function), options));
  }

  bool Wait(absl::Duration limit, bool until_input) override {
    return function_->Serve(absl::ToChronoNanoseconds(limit), until_input);
  }
  void Wake() override { function_->Wake(); }
  void BeforeExit() override { function_->Flush(); }
  std::unique_lock<std::mutex> Pause() override { return function_->Pause(); }
  bool IsLost() const override { return function_->is_lost(); }
  bool WasRemoved() const override { return function_->is_removed(); }

  std::optional<LinkState> link_state() const override {
    return LinkStateOf(settings_, function_->member().directory());
  }

  void AnswerCensus(ObjectLister list) override {
    for (emu::internal::Message& question : function_->TakeCensusQuestions()) {
      if (question.fds.empty()) continue;
      const auto census = question.Body<message::Census>();
      const std::vector<uint8_t> objects = list(census.pid);
      emu::internal::Message answer = emu::internal::Message::Of(census);
      answer.fds.push_back(Check(internal::MakeMemoryFile("wick-census", objects.size())));
      if (pwrite(answer.fds[0].get(), objects.data(), objects.size(), 0) < 0) Fail(errno);
      // The asker may have given up.
      SendMessage(question.fds[0].get(), answer, MSG_DONTWAIT).IgnoreError();
    }
  }

  bool can_place_device_memory() const override { return true; }
  void PlaceDeviceMemory(uint64_t bar_offset, uint8_t* bytes) override {
    function_->PlaceDeviceMemory(bar_offset, bytes);
  }

  bool ClaimService(uint64_t service) override {
    return Check(function_->member().service().Call(message::Claim{service})).granted;
  }
  void NoteListening(uint64_t service) override {
    function_->member().service().Call(message::Listen{service}).IgnoreError();
  }
  void ReleaseService(uint64_t service) override {
    function_->member().service().Call(message::Release{service}).IgnoreError();
  }
  uint8_t process_number() const override { return function_->member().block(); }
  uint64_t FindPortGuid(uint32_t port_id) const override {
    const emu::internal::SharedSubnet& subnet = *function_->member().subnet();
    if (!subnet.CheckPort(port_id).ok()) return 0;
    return internal::IsVirtualPortId(port_id) ? internal::NodeGuid(port_id)
                                              : subnet.ports[subnet.PortOf(port_id)].guid;
  }
  uint32_t CountNodes() const override { return function_->member().directory().nodes; }
  std::optional<uint64_t> FindPrefix(uint32_t port_id) const override {
    const emu::internal::SharedSubnet& subnet = *function_->member().subnet();
    return subnet.ports[subnet.PortOf(port_id)].info.gid_prefix();
  }
  bool has_router() const override { return function_->member().has_router(); }
  bool FindPort(uint32_t port_id) const override { return function_->member().FindPort(port_id); }
  std::optional<Mac> FindNeighbour(uint32_t address) override {
    return function_->member().FindNeighbour(address);
  }

 private:
  const Settings::Adapter& settings_;
  ProcessFunction* function_;
};

absl::StatusOr<Device> OpenRealAdapter(const Settings& settings, const DeviceOptions& options) {
  if (settings.vfio_address[0] != '\0') return Device::OpenVfio(settings.vfio_address, options);
  WICK_ASSIGN_OR_RETURN(auto function,
                        internal::OpenVfioUserFunction(settings.vfio_user_socket, options));
  return Device::Open(std::move(function), options);
}

// The fabric's service only keeps its counters.
class VfioBackend final : public Backend {
 public:
  VfioBackend(const Run& run, uint32_t index, DeviceOptions options)
      : service_(OrExplain(ServiceClient::Connect(FabricFolder(run)))),
        wake_(Check(internal::MakeEventFd())) {
    options.trace = JoinTrace(*run.settings);
    device_ = OrExplain(OpenRealAdapter(*run.settings, options));
    OrExplain(WaitForLink(*device_));
    OrExplain(service_.Call(message::Join{run.number, run.settings->adapters[index].port_id,
                                          message::Role::kOnOwnAdapter}));
    at_open_ = ReadTraffic().value_or(emu::internal::LinkCounters{});
    congestion_at_open_ = CongestionSince({});
  }

  bool Wait(absl::Duration limit, bool /*until_input*/) override {
    pollfd polled[] = {{internal::HardwareOf(*device_).channel->event_fd(), POLLIN, 0},
                       {wake_.get(), POLLIN, 0}};
    const timespec timeout = absl::ToTimespec(limit);
    if (ppoll(polled, std::size(polled), &timeout, nullptr) <= 0) return false;
    eventfd_t count = 0;
    eventfd_read(wake_.get(), &count);
    return true;
  }
  void Wake() override { eventfd_write(wake_.get(), 1); }
  void BeforeExit() override { PublishCounters(); }

  void PublishCounters() override {
    internal::Hardware& hardware = internal::HardwareOf(*device_);
    const auto traffic = ReadTraffic();
    const auto set = internal::Call(
        *hardware.channel, fw::QueryQCounter().set_counter_set_id(hardware.counter_set_id));
    if (!traffic.ok() || !set.ok()) return;
    emu::internal::Totals totals = {*traffic, CountersOf(*set)};
    for (size_t i = 0; i < 2; ++i) {
      totals.link.sent[i] -= at_open_.sent[i];
      totals.link.received[i] -= at_open_.received[i];
    }
    totals.congestion = CongestionSince(congestion_at_open_);
    service_.Call(message::Report{totals}).IgnoreError();
  }

 private:
  absl::StatusOr<emu::internal::LinkCounters> ReadTraffic() const {
    WICK_ASSIGN_OR_RETURN(const auto port, internal::Call(*internal::HardwareOf(*device_).channel,
                                                          fw::QueryVportCounter()));
    const auto traffic = [](fw::TrafficCounter counter) {
      return emu::internal::LinkCounters::Traffic{counter.packets(), counter.octets()};
    };
    return emu::internal::LinkCounters{
        {traffic(port.transmitted_ib_unicast()), traffic(port.transmitted_ib_multicast())},
        {traffic(port.received_ib_unicast()), traffic(port.received_ib_multicast())}};
  }

  CongestionCounters CongestionSince(const CongestionCounters& before) const {
    const auto now =
        internal::Call(*internal::HardwareOf(*device_).channel, fw::QueryCongStatistics());
    if (!now.ok()) return {};
    return {now->np_ecn_marked_roce_packets() - before.marked, now->np_cnp_sent() - before.sent,
            now->rp_cnp_handled() - before.handled, now->rp_cnp_ignored() - before.ignored};
  }

  ServiceClient service_;
  internal::PrivateFd wake_;
  emu::internal::LinkCounters at_open_;
  CongestionCounters congestion_at_open_{};
};

}  // namespace

std::unique_ptr<Backend> Backend::Open(const Run& run, uint32_t index,
                                       const DeviceOptions& options) {
  if (run.settings->has_real_adapter()) {
    return std::make_unique<VfioBackend>(run, index, options);
  }
  return std::make_unique<EmulatedBackend>(run, index, options);
}

void Backend::OnMemoryFault(const void* address) { ProcessFunction::OnMemoryFault(address); }

}  // namespace wick::shim
