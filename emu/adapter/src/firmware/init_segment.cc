#include "firmware/init_segment.h"

#include "card/embedded_switch.h"

namespace wick::emu::internal {
namespace {

constexpr Subject kSubject = {"init segment"};

template <class Register>
u32 ValueOf(const Register& value) {
  return fw::Be32(value.w[0]);
}

}  // namespace

InitSegment::InitSegment(Firmware& firmware)
    : commands(firmware),
      firmware_(firmware),
      core_(firmware.core),
      ready_at_(core_.now + core_.Jitter(50ms)) {}

// A virtual function's firmware starts only once the physical function has given it pages.
bool InitSegment::initializing() const {
  return core_.now < ready_at_ ||
         (core_.virtual_function != nullptr && !core_.virtual_function->is_enabled);
}

u32 InitSegment::Read(u32 offset) const {
  const Profile& profile = core_.config.options.profile;
  const auto revision =
      fw::FirmwareRevision().set_major(profile.firmware_major).set_minor(profile.firmware_minor);
  switch (offset) {
    case fw::reg::kFirmwareRevision: return ValueOf(revision);
    case fw::reg::kInterfaceRevision:
      return ValueOf(fw::InterfaceRevision()
                         .set_command_interface(fw::kCommandInterfaceRevision)
                         .set_subminor(profile.firmware_subminor));
    case fw::reg::kCommandQueueHigh: return static_cast<u32>(commands.address() >> 32);
    case fw::reg::kCommandQueueLow:
      return ValueOf(fw::CommandQueueLow()
                         .set_page(static_cast<u32>(commands.address()) >> fw::kPageShift)
                         .set_state(state_)
                         .set_log_slots(commands.log_slots())
                         .set_log_stride(commands.log_stride()));
    case fw::reg::kInitializing: return ValueOf(fw::Initializing().set_busy(initializing()));
    case fw::reg::kClockHigh: return static_cast<u32>(core_.ClockTicks() >> 32);
    case fw::reg::kClockLow: return static_cast<u32>(core_.ClockTicks());
    case fw::reg::kRealTimeSeconds: return static_cast<u32>(core_.RealTime() >> 32);
    case fw::reg::kRealTimeNanos: return static_cast<u32>(core_.RealTime());
    case fw::reg::kHealthCounter: return core_.HealthCounter();
    default: break;
  }
  if (offset - fw::reg::kHealthBuffer >= sizeof(fw::HealthBuffer)) return 0;
  const auto health = fw::HealthBuffer()
                          .set_fw_ver(ValueOf(revision))
                          .set_hw_id(profile.device_id)
                          .set_synd(core_.health())
                          .set_reset_required(core_.health() != fw::HealthSyndrome::kNone);
  return fw::Be32(health.w[(offset - fw::reg::kHealthBuffer) / 4]);
}

void InitSegment::Write(u32 offset, u32 value) {
  // rdma-core's VFIO driver gives the queue's address early, so only strict mode minds that.
  if (initializing() && (core_.strict() || offset == fw::reg::kCommandDoorbell)) {
    core_.Violation(kSubject, "register %#x was written while the firmware was initialising",
                    offset);
    if (offset == fw::reg::kCommandDoorbell) return;
  }
  switch (offset) {
    case fw::reg::kCommandQueueHigh:
      queue_high_ = value;
      high_is_fresh_ = true;
      return;
    case fw::reg::kCommandQueueLow: return WriteQueueLow(value);
    case fw::reg::kCommandDoorbell:
      if (!core_.halted()) commands.OnDoorbell(value);
      return;
    default: core_.Violation(kSubject, "register %#x cannot be written", offset);
  }
}

void InitSegment::WriteQueueLow(u32 value) {
  const auto state = fw::CommandQueueLow{{fw::Be32(value)}}.state();
  if (state != fw::InterfaceState::kFull) {
    if (!firmware_.fast_teardown_prepared && !core_.halted()) {
      core_.Violation(kSubject, "the interface was disabled without a fast TEARDOWN_HCA");
    }
    state_ = fw::InterfaceState::kDisabled;
    core_.Halt(fw::HealthSyndrome::kNone);
    firmware_.pages.Drop();
    firmware_.port.SwitchOn(false);
    return;
  }
  if (value % fw::kPageSize != 0) core_.Violation(kSubject, "the queue is not aligned to 4 KiB");
  // Only strict mode minds, since a compiler may swap these two stores in rdma-core's VFIO driver.
  if (!std::exchange(high_is_fresh_, false) && core_.strict()) {
    core_.Violation(kSubject, "the queue's low address came before its high one");
  }
  commands.set_address(u64{queue_high_} << 32 | (value & ~(fw::kPageSize - 1)));
  ready_at_ = std::max(ready_at_, core_.now + core_.Jitter(5ms));
}

}  // namespace wick::emu::internal
