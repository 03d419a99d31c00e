#include "subnet/congestion_agent.h"

namespace wick::emu::internal {
namespace {

namespace cc = mad::cc;

// What a node keeps beside its ports' marking and tables.
struct Memory {
  cc::KeyInfo key;
  Time lease_ends_at;  // Zero unless the latest request that needed the key has lacked it.
  cc::SwitchSetting setting;
  u32 unused;  // In place of padding, so that two can be compared by their bytes.
};
static_assert(sizeof(Memory) <= Subnet::kCongestionAgentBytes);

// Serves one request. A Set that is refused changes nothing.
class Agent {
 public:
  Agent(const Subnet& subnet, u32 port, const mad::Mad& request, Time now, Memory& memory)
      : subnet_(subnet), port_(port), request_(request), now_(now), memory_(memory) {
    std::ranges::fill(fw::AsMutableBytes(answer_).subspan(cc::kLogStart), 0);
  }

  std::optional<mad::Mad> Answer() {
    if (!Admits()) return std::nullopt;
    const u16 status = request_.class_version() == cc::kClassVersion ? Access() : cc::kBadVersion;
    return answer_.set_status(status).set_method(mad::kGet | mad::kResponse);
  }

 private:
  bool is_set() const { return request_.method() == mad::kSet; }
  u32 time_stamp() const { return now_.count() / 1024; }
  // With port 0, so that a port's number is its index.
  std::span<SubnetPort> switch_ports() const {
    const SubnetNode& node = subnet_.NodeAt(port_);
    return subnet_.ports.subspan(node.first_port, node.port_count + 1);
  }

  template <class T>
  T Wanted() const {
    return fw::Load<T>(&fw::AsBytes(request_)[cc::kDataStart]);
  }
  template <class T>
  u16 Give(const T& attribute, u32 start = cc::kDataStart) {
    fw::Store(&fw::AsMutableBytes(answer_)[start], attribute);
    return mad::kFine;
  }

  // If the key's owner stays away for a lease after a violation, anybody may read the key again.
  bool Admits() {
    cc::KeyInfo& info = memory_.key;
    Time& lease_ends_at = memory_.lease_ends_at;
    if (lease_ends_at != Time() && now_ >= lease_ends_at) info.set_is_protected(false);
    if (info.key() == 0 || request_.key() == info.key()) {
      lease_ends_at = {};
      return true;
    }
    if (!is_set() && !info.is_protected()) return true;
    if (info.violations() != UINT16_MAX) info.set_violations(info.violations() + 1);
    if (lease_ends_at == Time() && info.lease_seconds() != 0)
      lease_ends_at = now_ + std::chrono::seconds(info.lease_seconds());
    return false;
  }

  u16 Access() {
    const bool is_switch = subnet_.IsSwitch(port_);
    switch (request_.attribute()) {
      case cc::kKeyInfo: return AccessKey();
      case cc::kSwitchSetting: return is_switch ? AccessSwitch() : u16{mad::kBadAttribute};
      case cc::kSwitchPortSetting: return is_switch ? AccessPorts() : u16{mad::kBadAttribute};
      case cc::kAdapterSetting: return is_switch ? u16{mad::kBadAttribute} : AccessLevels();
      case cc::kControlTable: return is_switch ? u16{mad::kBadAttribute} : AccessTable();
      default: return is_set() ? u16{mad::kBadAttribute} : Describe(is_switch);
    }
  }

  u16 Describe(bool is_switch) {
    constexpr u8 kAboutASecond = 18;
    switch (request_.attribute()) {
      case mad::kClassPortInfo:
        return Give(cc::ClassInfo()
                        .set_base_version(1)
                        .set_class_version(cc::kClassVersion)
                        .set_response_time(kAboutASecond));
      case cc::kInfo: return Give(cc::Info().set_table_blocks(is_switch ? 0 : kTableBlocks));
      case cc::kLog:
        if (is_switch) return Give(LogOfSwitch(), cc::kLogStart);
        return Give(cc::AdapterLog().set_type(cc::kAdapterLog).set_now(time_stamp()),
                    cc::kLogStart);
      case cc::kTimeStamp: return Give(cc::TimeStamp().set_now(time_stamp()));
      default: return mad::kBadAttribute;
    }
  }

  cc::SwitchLog LogOfSwitch() const {
    cc::PortMask marking{};
    u64 marks = 0;
    for (SubnetPort& port : switch_ports()) {
      marks += port[Tally::kMarks];
      if (port[Tally::kMarks] != 0) cc::AddPort(marking, port.number);
    }
    return cc::SwitchLog()
        .set_type(cc::kSwitchLog)
        .set_events(std::min<u64>(marks, UINT16_MAX))
        .set_now(time_stamp())
        .set_ports(marking);
  }

  u16 AccessKey() {
    if (is_set()) {
      const auto wanted = Wanted<cc::KeyInfo>();
      memory_.key.set_key(wanted.key())
          .set_is_protected(wanted.is_protected())
          .set_lease_seconds(wanted.lease_seconds())
          .set_violations(wanted.violations());
    }
    return Give(memory_.key);
  }

  u16 AccessSwitch() {
    cc::SwitchSetting& kept = memory_.setting;
    if (!is_set()) return Give(kept);
    const auto wanted = Wanted<cc::SwitchSetting>();
    const auto sets = [&](u32 part) { return (wanted.control_map() & part) != 0; };
    // Without a threshold, credit starvation's mask and delay have no effect on any switch.
    if (sets(cc::kSetsStarvation) && wanted.starvation_threshold() != 0) return mad::kBadValue;
    kept.set_control_map(wanted.control_map());
    if (sets(cc::kSetsVictims)) kept.set_victims(wanted.victims());
    if (sets(cc::kSetsCreditMask)) kept.set_credit_mask(wanted.credit_mask());
    if (sets(cc::kSetsStarvation)) kept.set_starvation_delay(wanted.starvation_delay());
    if (sets(cc::kSetsMarkingRate)) kept.set_marking_rate(wanted.marking_rate());
    if (sets(cc::kSetsThreshold))
      kept.set_threshold(wanted.threshold()).set_packet_size(wanted.packet_size());
    for (SubnetPort& port : switch_ports().subspan(1)) {
      PortMarking& marking = port.marking;
      if (sets(cc::kSetsVictims))
        marking.marks_as_victim = cc::HasPort(kept.victims(), port.number);
      if (sets(cc::kSetsMarkingRate)) marking.marking_rate = kept.marking_rate();
      if (!sets(cc::kSetsThreshold)) continue;
      marking.threshold = kept.threshold();
      marking.packet_size = kept.packet_size();
    }
    return Give(kept);
  }

  u16 AccessPorts() {
    const std::span<SubnetPort> ports = switch_ports();
    const u64 first = u64{request_.modifier()} * cc::kBlockPorts;
    if (first >= ports.size()) return mad::kBadValue;
    // Port 0 sends no data.
    const auto can_mark = [&](u32 i) { return first + i != 0 && first + i < ports.size(); };
    const auto wanted = is_set() ? Wanted<cc::PortSettings>() : cc::PortSettings{};
    for (u32 i = 0; i < wanted.size(); ++i) {
      if (wanted[i].is_valid() && (!can_mark(i) || wanted[i].is_for_starvation()))
        return mad::kBadValue;
    }
    cc::PortSettings given{};
    for (u32 i = 0; i < given.size(); ++i) {
      if (!can_mark(i)) continue;
      PortMarking& marking = ports[first + i].marking;
      if (wanted[i].is_valid()) {
        marking = {wanted[i].threshold(), wanted[i].packet_size(), wanted[i].marking_rate(),
                   marking.marks_as_victim};
      }
      given[i]
          .set_is_valid(true)
          .set_threshold(marking.threshold)
          .set_packet_size(marking.packet_size)
          .set_marking_rate(marking.marking_rate);
    }
    return Give(given);
  }

  u16 AccessLevels() {
    CongestionTables& tables = subnet_.Throttling(port_);
    const auto wanted = is_set() ? Wanted<cc::AdapterSetting>() : cc::AdapterSetting();
    if ((wanted.port_control() & cc::kByServiceLevel) != 0) return mad::kBadValue;
    if (is_set()) {
      tables.port_control = wanted.port_control();
      tables.control_map = wanted.control_map();
    }
    cc::LevelSettings given{};
    for (u32 i = 0; i < given.size(); ++i) {
      CongestionTables::Level& level = tables.levels[i];
      if (wanted.control_map() >> i & 1) {
        const cc::LevelSetting entry = wanted.levels()[i];
        level = {entry.timer(), entry.increase(), entry.trigger_threshold(), entry.least_index()};
      }
      given[i]
          .set_timer(level.timer)
          .set_increase(level.increase)
          .set_trigger_threshold(level.trigger_threshold)
          .set_least_index(level.least_index);
    }
    return Give(cc::AdapterSetting()
                    .set_port_control(tables.port_control)
                    .set_control_map(tables.control_map)
                    .set_levels(given));
  }

  u16 AccessTable() {
    CongestionTables& tables = subnet_.Throttling(port_);
    if (request_.modifier() >= kTableBlocks) return mad::kBadValue;
    const auto block =
        std::span(tables.delays)
            .subspan(size_t{request_.modifier()} * cc::kBlockDelays, cc::kBlockDelays);
    const auto swap = [](u16 delay) { return fw::Be16(delay); };
    if (is_set()) {
      const auto wanted = Wanted<cc::ControlTable>();
      if (wanted.last_index() >= tables.delays.size()) return mad::kBadValue;
      std::ranges::transform(wanted.delays(), block.begin(), swap);
      tables.last_index = wanted.last_index();
    }
    cc::Delays given{};
    std::ranges::transform(block, given.begin(), swap);
    return Give(cc::ControlTable().set_last_index(tables.last_index).set_delays(given));
  }

  static constexpr u32 kTableBlocks = sizeof(CongestionTables::delays) / sizeof(cc::Delays);

  const Subnet& subnet_;
  const u32 port_;
  const mad::Mad& request_;
  const Time now_;
  Memory& memory_;
  mad::Mad answer_ = request_;
};

}  // namespace

std::optional<mad::Mad> AskCongestionAgent(const Subnet& subnet, u32 port, const mad::Mad& request,
                                           Time now) {
  u8* const stored = subnet.CongestionAgentMemory(subnet.NodeAt(port)).data();
  const auto before = fw::Load<Memory>(stored);
  Memory memory = before;
  const std::optional<mad::Mad> answer = Agent(subnet, port, request, now, memory).Answer();
  // Another process may serve a Set meanwhile, which a mere reading must not undo.
  if (!std::ranges::equal(fw::AsBytes(memory), fw::AsBytes(before))) fw::Store(stored, memory);
  return answer;
}

}  // namespace wick::emu::internal
