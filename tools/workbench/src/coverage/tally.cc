#include "coverage/tally.h"

#include "absl/strings/str_format.h"
#include "wick/fw/commands.h"
#include "wick/fw/decode.h"
#include "wick/internal/firmware_cmds/command_table.h"

namespace wick::tool {
namespace {

using fw::QpState;

constexpr std::pair<QpState, const char*> kQpStates[] = {
    {QpState::kReset, "RESET"}, {QpState::kInit, "INIT"},       {QpState::kRtr, "RTR"},
    {QpState::kRts, "RTS"},     {QpState::kSendError, "SQERR"}, {QpState::kDrained, "SQD"},
    {QpState::kError, "ERR"}};

struct QpCommand {
  uint16_t opcode;
  std::optional<QpState> from;  // Nothing if any will do.
  QpState to;
};

constexpr QpCommand kQpCommands[] = {{fw::Rst2InitQp::kOpcode, QpState::kReset, QpState::kInit},
                                     {fw::Init2InitQp::kOpcode, QpState::kInit, QpState::kInit},
                                     {fw::Init2RtrQp::kOpcode, QpState::kInit, QpState::kRtr},
                                     {fw::Rtr2RtsQp::kOpcode, QpState::kRtr, QpState::kRts},
                                     {fw::Rts2RtsQp::kOpcode, QpState::kRts, QpState::kRts},
                                     {fw::SqErr2RtsQp::kOpcode, QpState::kSendError, QpState::kRts},
                                     {fw::Sqd2RtsQp::kOpcode, QpState::kDrained, QpState::kRts},
                                     {fw::QpToError::kOpcode, std::nullopt, QpState::kError},
                                     {fw::QpToReset::kOpcode, std::nullopt, QpState::kReset}};

// The transitions that the adapter makes by itself, when work fails or meets a bad signature.
constexpr std::pair<QpState, QpState> kQpFailures[] = {
    {QpState::kRtr, QpState::kError},     {QpState::kRts, QpState::kError},
    {QpState::kRts, QpState::kSendError}, {QpState::kRts, QpState::kDrained},
    {QpState::kDrained, QpState::kError}, {QpState::kSendError, QpState::kError}};

std::string NameOfTransition(QpState from, QpState to, bool is_failure = false) {
  const auto name = [](QpState state) {
    return std::ranges::find(kQpStates, state, [](const auto& each) { return each.first; })->second;
  };
  return absl::StrFormat("%s->%s%s", name(from), name(to), is_failure ? " on failure" : "");
}

std::string NameOfService(fw::ServiceType service) {
  switch (service) {
    case fw::ServiceType::kRc: return "RC";
    case fw::ServiceType::kUc: return "UC";
    case fw::ServiceType::kUd: return "UD";
    case fw::ServiceType::kXrc: return "XRC";
    case fw::ServiceType::kDci:
    case fw::ServiceType::kDct: return "DC";
    case fw::ServiceType::kQp0: return "QP0";
    case fw::ServiceType::kQp1: return "QP1";
    case fw::ServiceType::kUmr: return "UMR";
  }
  return absl::StrFormat("service %#x", static_cast<uint8_t>(service));
}

// An unreliable QP still receives after a request has failed.
bool OutlivesRequests(fw::ServiceType service) {
  return service == fw::ServiceType::kUc || service == fw::ServiceType::kUd ||
         service == fw::ServiceType::kQp0 || service == fw::ServiceType::kQp1;
}

// As with fw::NameOf, a code that is on no record gets a name that ends in its number.
template <class Code>
std::string NameOfCode(Code code) {
  if constexpr (requires { fw::Explain(code); }) {
    const std::string_view name = fw::Explain(code).name;
    return name != "UNKNOWN" ? std::string(name)
                             : absl::StrFormat("code %#x", static_cast<uint8_t>(code));
  } else {
    return fw::NameOf(code);
  }
}

// The names are the only list of an enum's values, so a new value is expected once it is named.
template <class Code>
void ExpectNamedCodes(Checklist& checklist, uint32_t first) {
  for (uint32_t code = first; code <= UINT8_MAX; ++code) {
    const std::string name = NameOfCode(static_cast<Code>(code));
    if (!name.ends_with(absl::StrFormat(" %#x", code))) checklist.Expect(name, code);
  }
}

std::string NameOfRegister(fw::RegisterId id) {
  const auto registers = fw::AllRegisters();
  const auto known = std::ranges::find(registers, id, &fw::NamedRegister::id);
  return known != registers.end() ? std::string(known->name)
                                  : absl::StrFormat("register %#x", static_cast<uint16_t>(id));
}

}  // namespace

Tally::Tally() {
  // The model lacks the commands that have a name but no layout.
  for (const fw::internal::CommandFacts& each : fw::internal::CommandTable()) {
    if (each.input != nullptr) commands_.Expect(std::string(each.name), each.opcode());
  }
  for (const fw::NamedRegister& each : fw::AllRegisters())
    registers_.Expect(std::string(each.name), static_cast<uint16_t>(each.id));
  for (const QpCommand& command : kQpCommands) {
    for (const auto& [from, name] : kQpStates) {
      // Verbs have no transition from RESET to ERR.
      const bool is_illegal = from == QpState::kReset && command.to == QpState::kError;
      if (command.from.value_or(from) == from && !is_illegal)
        transitions_.Expect(NameOfTransition(from, command.to));
    }
  }
  for (const auto& [from, to] : kQpFailures)
    transitions_.Expect(NameOfTransition(from, to, /*is_failure=*/true));
  ExpectNamedCodes<fw::WqeOpcode>(opcodes_, 0);
  ExpectNamedCodes<fw::EventType>(events_, 0);
  // In these three, zero means that nothing is wrong.
  ExpectNamedCodes<fw::CommandStatus>(statuses_, 1);
  ExpectNamedCodes<fw::Syndrome>(syndromes_, 1);
  ExpectNamedCodes<fw::VendorSyndrome>(vendor_syndromes_, 1);
}

void Tally::AddTrace(const std::string& name, absl::StatusOr<trace::Reader> reader) {
  if (!reader.ok()) return sources_.push_back({name, 0, reader.status()});
  std::map<std::pair<uint16_t, uint16_t>, Qps> qps_of_processes;
  uint64_t records = 0;
  for (trace::Record record; reader->Next(record); ++records) {
    Qps& qps = qps_of_processes[{record.node, record.process}];
    switch (record.kind) {
      case trace::Kind::kStart: qps.clear(); break;
      case trace::Kind::kCommand: CountCommand(record, qps); break;
      case trace::Kind::kEvent: CountEvent(fw::Peek<fw::Eqe>(record.body), qps); break;
      case trace::Kind::kCompletion: CountCompletion(fw::Peek<fw::Cqe>(record.body), qps); break;
      case trace::Kind::kSend:
        opcodes_.Count(fw::NameOf(fw::Peek<fw::ControlSegment>(record.body).opcode()),
                       record.flags == trace::kOfEthernetQueue
                           ? "Ethernet"
                           : NameOfService(static_cast<fw::ServiceType>(record.flags)));
        break;
      default: break;
    }
  }
  sources_.push_back({name, records, reader->status()});
}

std::string Tally::DescribeSources() const {
  uint64_t records = 0;
  for (const Source& each : sources_) records += each.records;
  return absl::StrFormat("%d trace%s, %d records", sources_.size(), sources_.size() == 1 ? "" : "s",
                         records);
}

void Tally::CountCommand(const trace::Record& record, Qps& qps) {
  const std::string name = fw::internal::NameOf(record.input());
  const fw::CommandStatus status = fw::Peek<fw::ReplyHeader>(record.output()).status();
  const bool was_refused = status != fw::CommandStatus::kOk;
  commands_.Count(name, was_refused ? NameOfCode(status) : "", was_refused);
  if (const auto access = fw::Peek<fw::AccessRegister>(record.input());
      access.opcode() == fw::AccessRegister::kOpcode) {
    registers_.Count(NameOfRegister(access.register_id()),
                     access.op_mod() == fw::kReadRegister ? "read" : "write", was_refused);
  }
  was_refused ? statuses_.Count(NameOfCode(status), name) : FollowCommand(record, qps);
}

void Tally::FollowCommand(const trace::Record& record, Qps& qps) {
  const auto header = fw::Peek<fw::DestroyQp>(record.input());  // Each transition starts alike.
  if (header.opcode() == fw::CreateQp::kOpcode) {
    qps[fw::Peek<fw::CreateQp::Reply>(record.output()).qpn()] = {
        fw::Peek<fw::CreateQp>(record.input()).qpc().st()};
  }
  if (header.opcode() == fw::DestroyQp::kOpcode) qps.erase(header.qpn());
  const auto* command = std::ranges::find(kQpCommands, header.opcode(), &QpCommand::opcode);
  const auto qp = qps.find(header.qpn());
  if (command == std::end(kQpCommands) || qp == qps.end()) return;
  const QpState before = std::exchange(qp->second.state, command->to);
  transitions_.Count(NameOfTransition(command->from.value_or(before), command->to),
                     NameOfService(qp->second.service));
}

void Tally::CountCompletion(const fw::Cqe& cqe, Qps& qps) {
  if (cqe.opcode() < fw::CqeOpcode::kRequestError) return;
  const bool is_of_request = cqe.opcode() == fw::CqeOpcode::kRequestError;
  const std::string work = is_of_request ? fw::NameOf(cqe.wqe_opcode()) : "receive";
  if (is_of_request) ++opcodes_.Find(work).failed;
  syndromes_.Count(NameOfCode(cqe.syndrome()), work);
  if (cqe.vendor_syndrome() != fw::VendorSyndrome::kNone)
    vendor_syndromes_.Count(NameOfCode(cqe.vendor_syndrome()), NameOfCode(cqe.syndrome()));
  // A flush follows a change of state, and a receive that met a page fault changes none.
  if (cqe.syndrome() != fw::Syndrome::kFlushed &&
      cqe.vendor_syndrome() != fw::VendorSyndrome::kPageFault) {
    FollowFailure(qps, cqe.qpn(), is_of_request);
  }
}

void Tally::CountEvent(const fw::Eqe& event, Qps& qps) {
  const fw::EventType type = event.type();
  events_.Count(fw::NameOf(type), "");
  if (type == fw::EventType::kQpFatal || type == fw::EventType::kQpInvalidRequest ||
      type == fw::EventType::kQpAccessError) {
    FollowFailure(qps, event.number(), /*is_of_request=*/false);
  }
  const auto qp = qps.find(event.number());
  if (type == fw::EventType::kSendQueueDrained && qp != qps.end()) {
    qp->second.state = QpState::kDrained;
    transitions_.Count(NameOfTransition(QpState::kRts, QpState::kDrained, /*is_failure=*/true),
                       NameOfService(qp->second.service));
  }
}

void Tally::FollowFailure(Qps& qps, uint32_t qpn, bool is_of_request) {
  const auto found = qps.find(qpn);
  if (found == qps.end()) return;
  FollowedQp& qp = found->second;
  const QpState to =
      is_of_request && OutlivesRequests(qp.service) ? QpState::kSendError : QpState::kError;
  if (qp.state == to || qp.state == QpState::kError) return;
  transitions_.Count(NameOfTransition(std::exchange(qp.state, to), to, /*is_failure=*/true),
                     NameOfService(qp.service));
}

}  // namespace wick::tool
