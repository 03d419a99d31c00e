#include "wick/internal/hosts/joined_function.h"

#include <thread>

#include "wick/internal/hosts/process_function.h"
#include "wick/internal/os/signals.h"
#include "wick/internal/os/waiting.h"
#include "wick/status_macros.h"

namespace wick::emu::internal {
namespace {

// The helper is not told of timers that the program's threads set, so it looks this often.
constexpr Time kLongestSleep = std::chrono::milliseconds(4);

// A base, so that the fabric is left only after the function has given up its seat.
class FabricHold {
 public:
  explicit FabricHold(SharedFabric fabric) : fabric_(std::move(fabric)) {}
  FabricHold(const FabricHold&) = delete;
  ~FabricHold() { fabric_.Leave().IgnoreError(); }

 private:
  SharedFabric fabric_;
};

class JoinedFunction final : private FabricHold, public ProcessFunction {
 public:
  using ProcessFunction::TakeSeat;

  JoinedFunction(SharedFabric fabric, std::unique_ptr<Member> seat, const Options& options)
      : FabricHold(std::move(fabric)), ProcessFunction(std::move(seat), options) {}

  ~JoinedFunction() override {
    if (!helper_.joinable()) return;
    is_closing_ = true;
    Wake();
    helper_.join();
    Flush();
  }

  absl::Status StartWithHelper() {
    WICK_RETURN_IF_ERROR(Start());
    const wick::internal::SignalsBlocked blocked(SIGSEGV, SIGBUS);
    helper_ = std::thread([this] { Help(); });
    return absl::OkStatus();
  }

  void WaitUntil(absl::Time deadline, int wake_fd) override {
    wick::internal::WaitReadable({interrupt_fd(), wake_fd}, deadline - Now());
  }

 private:
  void Help() {
    pthread_setname_np(pthread_self(), "wick-helper");
    while (!is_closing_) {
      Serve(kLongestSleep, /*until_input=*/false);
      // As under VFIO, the kernel's tools see none of this driver's objects.
      TakeCensusQuestions();
    }
  }

  std::atomic<bool> is_closing_ = false;
  std::thread helper_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<PciFunction>> JoinFabric(const FabricSeat& seat,
                                                        const FabricWishes& wishes,
                                                        const AdapterOptions& adapter,
                                                        const ReportSink& report) {
  WICK_ASSIGN_OR_RETURN(SharedFabric fabric, SharedFabric::Join(seat.fabric, wishes));
  WICK_ASSIGN_OR_RETURN(const uint32_t node, fabric.ChooseNode(seat.node));
  const ProcessFunction::Options options = {
      fabric.folder(), fabric.run(),
      seat.virtual_function ? wick::internal::VirtualPortId(node, *seat.virtual_function) : node,
      adapter, report};
  WICK_ASSIGN_OR_RETURN(auto member, JoinedFunction::TakeSeat(options));
  auto function = std::make_unique<JoinedFunction>(std::move(fabric), std::move(member), options);
  WICK_RETURN_IF_ERROR(function->StartWithHelper());
  return function;
}

}  // namespace wick::emu::internal
