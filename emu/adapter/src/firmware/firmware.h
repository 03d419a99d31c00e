// The firmware's state, and the dispatch of commands to their handlers.
#pragma once

#include "firmware/call.h"
#include "firmware/pages.h"
#include "transport/engine.h"
#include "wick/internal/adapter/capabilities.h"
#include "wick/internal/firmware_cmds/command_table.h"

namespace wick::emu::internal {

class Nic;

// How far start-up has come.
enum class Phase : u8 { kDisabled, kEnabled, kRunning, kTornDown };

class Firmware {
 public:
  explicit Firmware(Engine& adapter_engine);

  // Fills `output`, which starts out zero. False if the command waits for pages: run it again
  // after each MANAGE_PAGES. A status other than kOk is given in place of running it.
  [[nodiscard]] bool Execute(Bytes input, MutableBytes output, fw::CommandStatus injected);

  // Gives the function its Ethernet side, unless it has one.
  Nic& MakeNic();

  Engine& engine;
  Core& core;
  Port& port;
  Vport& vport;
  Nic* nic = nullptr;  // On InfiniBand, null until a send queue is wanted.
  Phase phase = Phase::kDisabled;
  u16 issi = 0;
  const Capabilities maximum;
  Capabilities& caps;
  FirmwarePages pages;
  // By function id, from a virtual function's first ENABLE_HCA on.
  std::map<u16, FirmwarePages> pages_of_functions;
  Time errors_cleared_at = core.now;
  u64 bad_frames_at_clearing = 0;
  AdapterCounters congestion_at_clearing = core.counters;
  bool refuse_fast_teardown = false;
  bool fast_teardown_prepared = false;

 private:
  bool Dispatch(Bytes input, MutableBytes output);
};

// When a command may run, and whether it needs room for a new object.
enum class When : u8 { kAlways, kOnceEnabled, kRunning, kRunningAndCreates };

struct Handler {
  fw::internal::Code code;
  When when;
  void (*run)(Firmware&, Bytes input, MutableBytes output);
};

// Makes a Handler of `void Function(Firmware&, const Command&, Command::Reply&, Call&)`. The
// command must have a row in the table of commands.
template <class Command, auto kFunction>
constexpr Handler Handle(When when = When::kRunning) {
  using Reply = typename Command::Reply;
  return {fw::internal::CodeOf<Command>(), when,
          [](Firmware& firmware, Bytes input, MutableBytes output) {
            const auto command = Load<Command>(input.data());
            Call call{command.uid(), input.subspan(sizeof(Command)), output.subspan(sizeof(Reply))};
            Reply reply;
            kFunction(firmware, command, reply, call);
            Store(output.data(), reply);
          }};
}

// Refuses a command that needs a capability which is off, or one more object than they allow.
void RequireOffered(const Firmware& firmware, Bytes input);

// A bit for each type of general object that has a handler.
u64 HandledObjectTypes();
// The leaf that a queue is to join. Null for the number zero, which stands for none.
std::shared_ptr<RateGroup> FindQueueGroup(const Firmware& firmware, const Call& call, u32 number);

// Each family of commands has a file.
std::span<const Handler> StartupHandlers();
std::span<const Handler> MemoryHandlers();
std::span<const Handler> QueueHandlers();
std::span<const Handler> SrqHandlers();
std::span<const Handler> QpHandlers();
std::span<const Handler> DcHandlers();
std::span<const Handler> PortHandlers();
std::span<const Handler> BondHandlers();
std::span<const Handler> SwitchHandlers();
std::span<const Handler> EthernetHandlers();
std::span<const Handler> SteeringHandlers();
std::span<const Handler> ProtectionHandlers();
std::span<const Handler> SchedulingHandlers();
std::span<const Handler> FlowActionHandlers();
std::span<const Handler> CongestionHandlers();

}  // namespace wick::emu::internal
