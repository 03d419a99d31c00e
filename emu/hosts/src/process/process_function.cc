#include "wick/internal/hosts/process_function.h"

#include <thread>

#include "wick/internal/shared_fabric/shared_book.h"
#include "wick/status_macros.h"

namespace wick::emu::internal {
namespace {

using namespace std::chrono_literals;
using wick::internal::Holding;
constexpr auto kRelaxed = std::memory_order_relaxed;

constexpr uint32_t kTurnsPerEntry = 4;
constexpr uint32_t kMaxTimersPutOff = 4;
// After this many polls that find nothing, a thread fires timers, and wakes peers that have not
// read their packets.
constexpr uint32_t kIdlePollsPerTick = 1024;
// How many empty polls a program may make between a message and its answer, before the message's
// ACK is sent alone.
constexpr uint32_t kPollsBeforeAnswer = 2;
// A program that has armed a CQ polls a few times more, and then sleeps.
constexpr uint32_t kPollsAfterArming = 256;
// The longest that a packet waits if the polling stops just before it comes.
constexpr Time kNap = 4ms;
constexpr Time kLongestSpin = 30us;
// Longer than a busy machine keeps a thread waiting, between its arming of a CQ and its poll.
constexpr Time kRepeatedEventDelay = 50ms;

// Where the handler of memory faults jumps to, while this thread does the adapter's work.
struct Guard {
  sigjmp_buf escape;
  const Iommu* iommu;
  const void* volatile address;
};
[[gnu::tls_model("initial-exec")]] thread_local Guard* current_guard = nullptr;

// Each process has a card of its own, on which only its function exists.
std::shared_ptr<Card> CardFor(const ProcessFunction::Options& options, const Member& member) {
  using wick::internal::PortId;
  const Profile& profile = options.adapter.profile;
  const uint32_t index = wick::internal::IndexOfPortId(options.port_id);
  const uint32_t first = PortId(member.node(), index - index % profile.ports);
  std::vector<PortIdentity> identities;
  for (uint32_t i = 0; i < profile.ports; ++i) {
    identities.push_back(PlannedIdentity(first + PortId(0, i)));
  }
  auto card = std::make_shared<Card>(profile, member.directory().link, identities);
  const uint32_t oldest = wick::internal::IsVirtualPortId(first) ? member.node() : first;
  const Subnet* subnet = member.subnet();
  card->SetSystemImageGuid(subnet != nullptr ? subnet->FunctionGuid(subnet->PortOf(oldest))
                                             : wick::internal::NodeGuid(oldest));
  return card;
}

AdapterConfig ConfigFor(const ProcessFunction::Options& options, Member& member,
                        const std::shared_ptr<Card>& card) {
  const auto report = [&member, pass_on = options.report](const Report& each) {
    if (each.kind == Report::Kind::kViolation) member.CountViolation();
    pass_on(each);
  };
  AdapterConfig config{
      .options = options.adapter,
      .link = member.directory().link,
      .node = member.node(),
      .seed = member.seed(),
      .report = report,
      .counter_sets = &member.seat().counter_sets,
      .process = static_cast<uint16_t>(member.block()),
      .ack_promises = &member.ack_promises(),
      .repeated_event_delay = kRepeatedEventDelay,
      .card = card,
      .port = wick::internal::IndexOfPortId(options.port_id) % options.adapter.profile.ports};
  if (options.adapter.check) config.connections = std::make_shared<SharedBook>(options.folder);
  config.first_qp = std::max(config.first_qp, member.block() << kLogBlockQps);
  config.qp_limit = std::min(config.qp_limit, (member.block() + 1) << kLogBlockQps);
  uint8_t& log_max_qp = config.options.profile.log_max_qp;
  log_max_qp = std::min<uint8_t>(log_max_qp, kLogBlockQps);
  return config;
}

}  // namespace

absl::StatusOr<std::unique_ptr<ProcessFunction>> ProcessFunction::Open(const Options& options) {
  WICK_ASSIGN_OR_RETURN(auto member, TakeSeat(options));
  std::unique_ptr<ProcessFunction> function(new ProcessFunction(std::move(member), options));
  WICK_RETURN_IF_ERROR(function->Start());
  return function;
}

absl::StatusOr<std::unique_ptr<Member>> ProcessFunction::TakeSeat(const Options& options) {
  return Member::Join(options.folder, {options.run, options.port_id, message::Role::kProcess},
                      options.report);
}

absl::Status ProcessFunction::Start() {
  WICK_RETURN_IF_ERROR(Slot::Open());
  adapter_.SetClock(clock_.Now());
  member_->StartDeviceFaults();
  return absl::OkStatus();
}

ProcessFunction::ProcessFunction(std::unique_ptr<Member> member, const Options& options)
    : SlotFunction(*this, mutex),
      member_(std::move(member)),
      directory_(member_->directory()),
      seat_(member_->seat()),
      card_(CardFor(options, *member_)),
      adapter_(ConfigFor(options, *member_, card_), *this, *this) {
  adapter = &adapter_;
  member_->Attach(adapter_);
  if (options.can_bond) {
    const AdapterConfig second = {.options = {options.adapter.profile},
                                  .link = directory_.link,
                                  .node = member_->node(),
                                  .card = card_,
                                  .port = 1};
    second_ =
        std::make_unique<Adapter>(second, static_cast<Bus&>(*this), static_cast<Link&>(*this));
    member_->AttachSecond(*second_);
    card_->StandInForSecondDriver();
  }
  const auto lose = [this](std::atomic<bool>& cause) {
    cause = true;
    adapter_.LoseFabric();
    if (second_) second_->LoseFabric();
    Wake();
  };
  member_->on_lost = [this, lose] { lose(is_lost_); };
  member_->on_presence = [this, lose](bool) { lose(is_removed_); };
  member_->on_interface_change = [this] { Wake(); };
  member_->on_census = [this](Message question) {
    mutex.AssumeHeld();
    census_questions_.push_back(std::move(question));
    has_census_questions_ = true;
    Wake();
  };
}

std::vector<Message> ProcessFunction::TakeCensusQuestions() {
  if (!has_census_questions_.load(kRelaxed)) return {};
  const Holding lock(mutex);
  has_census_questions_ = false;
  return std::exchange(census_questions_, {});
}

void ProcessFunction::Send(const Packet& packet) { member_->Send(packet); }

void ProcessFunction::SendLikeLast(const Packet& packet) {
  if (!member_->SendLikeLast(packet)) ProcessFunction::Send(packet);
}

void ProcessFunction::OnCarrier(bool up) {
  if (!up || directory_.link != LinkType::kRoce) return;
  adapter_.ConfigurePort(0, 0, fw::PortState::kActive);
  if (second_) second_->ConfigurePort(0, 0, fw::PortState::kActive);
}

void ProcessFunction::Interrupt(uint64_t address, uint32_t data) {
  Slot::Interrupt(address, data);
  Wake();
}

void ProcessFunction::Wake() {
  wants_caller_ = true;
  seat_.attention.Wake();
}

void ProcessFunction::OnMemoryFault(const void* address) {
  Guard* guard = current_guard;
  if (guard == nullptr || !guard->iommu->Covers(address)) return;
  guard->address = address;
  siglongjmp(guard->escape, 1);
}

// The program may have unmapped or protected registered memory. The page is then taken out of the
// IOMMU, and the action runs again, to meet an ordinary DMA fault there.
template <class Action>
[[gnu::noinline]] void ProcessFunction::Guarded(Action action) {
  Guard guard;
  guard.iommu = &iommu;
  guard.address = nullptr;
  if (sigsetjmp(guard.escape, /*savemask=*/0) != 0) {
    iommu.Withhold(guard.address);
    adapter_.RestartWork();
    OnWork();
  }
  current_guard = &guard;
  try {
    action();
  } catch (const std::bad_alloc&) {
    // Input stays where it is until it has been dealt with, so a later call takes it up again.
    adapter_.RestartWork();
    OnWork();
  }
  current_guard = nullptr;
  if (guard.address != nullptr) [[unlikely]]
    iommu.RestoreWithheld();
}

inline void ProcessFunction::Transmit() {
  if (has_work_.load(kRelaxed)) has_work_.store(adapter_.Transmit(kTurnsPerEntry), kRelaxed);
}

inline void ProcessFunction::RingHeld(Time now) {
  merger_.Release(polls_.load(kRelaxed), now, [this](uint64_t bar_offset, Bytes bytes) {
    adapter_.BarWrite(bar_offset, bytes);
  });
}

// Input comes before timers, so that a process that was stopped finds its ACKs first.
bool ProcessFunction::Work(bool fires_timers) {
  bool had_input = false;
  if (has_work_.load(kRelaxed) && has_fresh_input_) answers_at_once_ = false;
  const Time now = clock_.Now();
  adapter_.SetClock(now);
  Guarded([&] {
    mutex.AssumeHeld();
    RingHeld(now);
    had_input = member_->Receive([this](const Packet& packet) { adapter_.Receive(packet); });
    if (fires_timers) {
      member_->Tick(now);
      // A steady stream of input may put the timers off only so long.
      if (!had_input || ++timers_put_off_ > kMaxTimersPutOff) {
        timers_put_off_ = 0;
        adapter_.AdvanceTo(now);
      }
    }
    Transmit();
  });
  member_->Finish();
  has_fresh_input_ = had_input;
  return had_input;
}

// Takes packets, but holds their ACKs back to travel with the program's answer. The sender still
// counts the packets as unread, so if no answer comes and nobody here polls, it wakes the helper.
void ProcessFunction::TakeInput() {
  adapter_.SetClock(clock_.Now());
  Guarded([&] { member_->Receive([this](const Packet& packet) { adapter_.Receive(packet); }); });
  has_fresh_input_ = true;
  if (!has_work_.load(kRelaxed)) member_->Finish();
}

void ProcessFunction::BeforeRegister() {
  // The command must not overtake what the program did before it.
  if (merger_.holds() || (answers_at_once_ && has_work_.load(kRelaxed)))
    Work(/*fires_timers=*/false);
  adapter_.SetClock(clock_.Now());
  adapter_.SyncPort();
}

void ProcessFunction::AfterRegisterWrite() {
  member_->Finish();
  seat_.Publish(adapter_.counters());
  if (has_work_.load(kRelaxed)) seat_.attention.WakeIfAsleep();
}

void ProcessFunction::OnDoorbell(uint32_t uar, uint32_t offset, Bytes bytes) {
  const uint64_t bar_offset = uint64_t{uar} * fw::kPageSize + offset;
  const Holding lock(mutex);
  if (seat_.attention.state() == Attention::kPolled &&
      merger_.Hold(bar_offset, bytes, polls_.load(kRelaxed)))
    return OnWork();
  Ring(bar_offset, bytes);
}

[[gnu::noinline]] void ProcessFunction::Ring(uint64_t bar_offset, Bytes bytes) {
  const Time now = clock_.Now();
  adapter_.SetClock(now);
  Guarded([&] {
    mutex.AssumeHeld();
    RingHeld(now);
    if (has_work_.load(kRelaxed) || !adapter_.SendAtOnce(bar_offset, bytes)) {
      adapter_.BarWrite(bar_offset, bytes);
    }
    Transmit();
  });
  member_->Finish();
  merger_.Pass(bar_offset, bytes, polls_.load(kRelaxed), now);
  idle_polls_.store(0, kRelaxed);
  if (bar_offset % fw::kPageSize == fw::uar::kArmCq) [[unlikely]] {
    quiet_until_poll_.store(polls_.load(kRelaxed) + kPollsAfterArming, kRelaxed);
    seat_.attention.OnArm();
    member_->peers().NudgeStragglers(/*all=*/true);
    if (IsBusy()) seat_.attention.WakeIfAsleep();
  } else {
    answers_at_once_ = std::exchange(has_fresh_input_, false) && !member_->last_sent_to_itself();
    if (has_work_.load(kRelaxed)) seat_.attention.WakeIfAsleep();
  }
}

bool ProcessFunction::OnEmptyPoll() {
  const uint32_t polls = polls_.load(kRelaxed) + 1;
  polls_.store(polls, kRelaxed);
  if (seat_.attention.state() == Attention::kAsleep &&
      quiet_until_poll_.load(kRelaxed) - polls > kPollsAfterArming) [[unlikely]] {
    seat_.attention.OnPoll();
  }
  const uint32_t idle = idle_polls_.load(kRelaxed) + 1;
  const bool ticks = idle % kIdlePollsPerTick == 0;
  idle_polls_.store(idle, kRelaxed);
  core_sharing_.AfterIdlePoll(idle);
  const bool is_busy = IsBusy();
  if (!ticks && !is_busy && !member_->peers().has_backlog()) return false;
  if (!mutex.try_lock()) return false;
  const Holding lock(mutex, std::adopt_lock);
  if (answers_at_once_ && !ticks && !member_->peers().has_backlog()) {
    if (!has_work_.load(kRelaxed)) {
      idle_polls_.store(0, kRelaxed);
      TakeInput();
      return true;
    }
    if (has_fresh_input_ && idle <= kPollsBeforeAnswer) return false;
  }
  if (Work(ticks)) {
    idle_polls_.store(0, kRelaxed);
  } else if (ticks) {
    member_->peers().NudgeStragglers(/*all=*/false);
  }
  if (IsBusy()) seat_.attention.WakeIfAsleep();
  // Some programs poll until nothing happens, which a stopped peer's full ring must not prevent.
  return is_busy || ticks;
}

// Spinning pays only if the sender runs meanwhile, so only if a core is free.
bool ProcessFunction::SpinForInput() {
  if (!spins_.TakeTurn()) return false;
  for (const Time end = directory_.Now() + kLongestSpin; directory_.Now() < end;) {
    if (IsBusy()) {
      spins_.Win();
      return true;
    }
  }
  spins_.Lose();
  return false;
}

void ProcessFunction::Sleep(Time limit) {
  const uint32_t polls = polls_.load(kRelaxed);
  const bool is_polled = std::exchange(polls_seen_, polls) != polls &&
                         quiet_until_poll_.load(kRelaxed) - polls > kPollsAfterArming;
  if (is_polled) return seat_.attention.Nap(std::min(limit, kNap));
  seat_.attention.Sleep(limit, [this] { return IsBusy(); });
}

bool ProcessFunction::Serve(Time limit, bool until_input) {
  const Time end = directory_.Now() + limit;
  for (;;) {
    seat_.attention.OnRound();
    if (wants_caller_.exchange(false)) return true;
    Time next_timer{};
    bool had_input = false;
    {
      const Holding lock(mutex);
      had_input = Work(/*fires_timers=*/true);
      next_timer = std::min(adapter_.NextDeadline(), member_->NextDeadline());
    }
    const Time now = directory_.Now();
    if (now >= end || (until_input && had_input)) return false;
    const bool has_pollers = polls_.load(kRelaxed) != polls_seen_;
    if (!has_pollers && (IsBusy() || (had_input && !wants_caller_ && SpinForInput()))) continue;
    Sleep(std::max(std::min(end, next_timer) - now, Time{}));
  }
}

void ProcessFunction::PlaceDeviceMemory(uint64_t bar_offset, uint8_t* bytes) {
  const Holding lock(mutex);
  adapter_.PlaceDeviceMemory(bar_offset, bytes);
}

void ProcessFunction::Flush() {
  for (const Time end = directory_.Now() + 1s; directory_.Now() < end;) {
    // The exiting thread may be in a signal handler, on top of the adapter's work.
    if (mutex.try_lock()) {
      const Holding lock(mutex, std::adopt_lock);
      Work(/*fires_timers=*/false);
      member_->PublishCounters();
      adapter_.FlushTrace();
      if (!member_->peers().has_backlog()) return;
    }
    std::this_thread::sleep_for(100us);
  }
}

absl::Time ProcessFunction::Now() { return absl::UnixEpoch() + absl::FromChrono(directory_.Now()); }

// Commands complete within their doorbell, so the driver waits only for firmware timers.
void ProcessFunction::WaitUntil(absl::Time deadline, int /*wake_fd*/) {
  std::this_thread::sleep_for(std::min<Time>(absl::ToChronoNanoseconds(deadline - Now()), 100us));
  const Holding lock(mutex);
  Work(/*fires_timers=*/true);
}

}  // namespace wick::emu::internal
