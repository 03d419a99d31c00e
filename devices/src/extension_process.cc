#include "wick/extension_process.h"

#include <mutex>

#include "absl/strings/str_format.h"
#include "wick/internal/firmware_cmds/declarations.h"
#include "wick/internal/os/process.h"
#include "wick/internal/os/sockets.h"
#include "wick/status_macros.h"

namespace wick {
namespace {

// The program sends a kHandles for each handler, and kReady. It then answers each kCall with kDone.
// Before that it may send kRunModel, which is answered with kDone too.
struct ExtensionMessage {
  enum class Kind : uint32_t { kHandles = 0x57580101, kReady, kCall, kRunModel, kDone };
  struct Head {
    Kind kind{};
    uint32_t node = 0, is_write = 0, is_refused = 0, status = 0, syndrome = 0;
    std::array<uint32_t, 3> sizes{};
  };

  static ExtensionMessage Done(const emu::CommandOutcome& outcome, Bytes output) {
    const emu::CommandRefusal refusal = outcome.value_or(emu::CommandRefusal());
    return {{Kind::kDone, 0, 0, outcome.has_value(), static_cast<uint8_t>(refusal.status),
             refusal.syndrome},
            refusal.rule,
            {},
            {output.begin(), output.end()}};
  }
  emu::CommandOutcome outcome() const {
    if (head.is_refused == 0) return std::nullopt;
    return emu::CommandRefusal{static_cast<fw::CommandStatus>(head.status), head.syndrome, text};
  }

  Head head{};
  std::string text{};   // A handler's name, or a refusal's rule.
  std::string input{};  // With kHandles, its declaration.
  std::string output{};
};
using MessageKind = ExtensionMessage::Kind;

MutableBytes BytesOfPart(std::string& part) {
  return {reinterpret_cast<uint8_t*>(part.data()), part.size()};
}

absl::Status LostPeer(ssize_t result) {
  if (result < 0 && errno == EAGAIN) return absl::DeadlineExceededError("it has stopped answering");
  return absl::UnavailableError("it has ended");
}

absl::Status SendMessage(int socket, ExtensionMessage message) {
  message.head.sizes = {static_cast<uint32_t>(message.text.size()),
                        static_cast<uint32_t>(message.input.size()),
                        static_cast<uint32_t>(message.output.size())};
  const Bytes head = fw::AsBytes(message.head);
  const std::string whole =
      std::string(head.begin(), head.end()) + message.text + message.input + message.output;
  for (std::string_view left = whole; !left.empty();) {
    const ssize_t sent = TEMP_FAILURE_RETRY(send(socket, left.data(), left.size(), MSG_NOSIGNAL));
    if (sent <= 0) return LostPeer(sent);
    left.remove_prefix(sent);
  }
  return absl::OkStatus();
}

absl::Status ReceiveAll(int socket, MutableBytes left) {
  while (!left.empty()) {
    const ssize_t got = TEMP_FAILURE_RETRY(recv(socket, left.data(), left.size(), 0));
    if (got <= 0) return LostPeer(got);
    left = left.subspan(got);
  }
  return absl::OkStatus();
}

absl::Status Nonsense() {
  return absl::DataLossError("it has sent nonsense, or is of another version of Wick");
}

absl::StatusOr<ExtensionMessage> ReceiveMessage(int socket,
                                                std::initializer_list<MessageKind> expected) {
  constexpr uint32_t kLongestPart = 256 << 20;  // The longest command.
  ExtensionMessage message;
  WICK_RETURN_IF_ERROR(ReceiveAll(socket, fw::AsMutableBytes(message.head)));
  if (std::ranges::count(expected, message.head.kind) == 0 ||
      std::ranges::max(message.head.sizes) > kLongestPart)
    return Nonsense();
  const uint32_t* size = message.head.sizes.data();
  for (std::string* part : {&message.text, &message.input, &message.output}) {
    part->resize(*size++);
    WICK_RETURN_IF_ERROR(ReceiveAll(socket, BytesOfPart(*part)));
  }
  return message;
}

absl::Status CopyPart(const std::string& part, MutableBytes to) {
  if (part.size() != to.size()) return Nonsense();
  std::ranges::copy(part, to.begin());
  return absl::OkStatus();
}

class ExtensionProgram {
 public:
  ExtensionProgram(std::string name, internal::Process process, internal::UniqueFd socket)
      : name_(std::move(name)), process_(std::move(process)), socket_(std::move(socket)) {}

  emu::CommandOutcome Call(const std::string& handler, emu::CommandCall& call) {
    const std::lock_guard guard(mutex_);
    if (status_.ok()) {
      absl::StatusOr<emu::CommandOutcome> outcome = Exchange(handler, call);
      if (outcome.ok()) return *outcome;
      status_ = outcome.status();
    }
    return emu::CommandRefusal{
        fw::CommandStatus::kInternalError, 0,
        absl::StrFormat("the extension %s cannot serve it: %s", name_, status_.message())};
  }

  int socket() const { return socket_.get(); }

 private:
  absl::StatusOr<emu::CommandOutcome> Exchange(const std::string& handler, emu::CommandCall& call) {
    WICK_RETURN_IF_ERROR(SendMessage(socket(), {{MessageKind::kCall, call.node, call.is_write},
                                                handler,
                                                {call.input.begin(), call.input.end()},
                                                {call.output.begin(), call.output.end()}}));
    while (true) {
      WICK_ASSIGN_OR_RETURN(const auto message,
                            ReceiveMessage(socket(), {MessageKind::kRunModel, MessageKind::kDone}));
      if (message.head.kind == MessageKind::kDone) {
        WICK_RETURN_IF_ERROR(CopyPart(message.output, call.output));
        return message.outcome();
      }
      WICK_RETURN_IF_ERROR(CopyPart(message.input, call.input));
      const emu::CommandOutcome outcome = call.run_model();
      WICK_RETURN_IF_ERROR(SendMessage(socket(), ExtensionMessage::Done(outcome, call.output)));
    }
  }

  const std::string name_;
  internal::Process process_;
  internal::UniqueFd socket_;
  std::mutex mutex_;
  absl::Status status_;
};

absl::Status AnswerCall(const emu::Extension& extension, ExtensionMessage asked) {
  const auto& entries = extension.entries();
  const auto entry =
      std::ranges::find(entries, asked.text, [](const auto& each) { return each.second.name; });
  if (entry == entries.end() || asked.input.size() < entry->second.input_bytes ||
      asked.output.size() < entry->second.output_bytes) {
    return Nonsense();
  }
  const auto ask_model = [&]() -> absl::StatusOr<emu::CommandOutcome> {
    WICK_RETURN_IF_ERROR(SendMessage(STDIN_FILENO, {{MessageKind::kRunModel}, "", asked.input}));
    WICK_ASSIGN_OR_RETURN(const auto answer, ReceiveMessage(STDIN_FILENO, {MessageKind::kDone}));
    WICK_RETURN_IF_ERROR(CopyPart(answer.output, BytesOfPart(asked.output)));
    return answer.outcome();
  };
  emu::CommandCall call = {asked.head.node, asked.head.is_write != 0, BytesOfPart(asked.input),
                           BytesOfPart(asked.output), [&] {
                             return ask_model().value_or(emu::CommandRefusal{
                                 fw::CommandStatus::kInternalError, 0, "the model has gone"});
                           }};
  const emu::CommandOutcome outcome = entry->second.Run(call);
  return SendMessage(STDIN_FILENO, ExtensionMessage::Done(outcome, call.output));
}

}  // namespace

absl::Status ServeExtension(const emu::Extension& extension) {
  int type = 0;
  socklen_t size = sizeof(type);
  if (getsockopt(STDIN_FILENO, SOL_SOCKET, SO_TYPE, &type, &size) != 0) {
    return absl::FailedPreconditionError(
        "this program is an extension; give it to wick, as in 'wick selftest --extension PROGRAM'");
  }
  for (const auto& [key, entry] : extension.entries()) {
    WICK_RETURN_IF_ERROR(SendMessage(
        STDIN_FILENO,
        {{MessageKind::kHandles}, entry.name, std::string(fw::internal::DeclarationOf(key))}));
  }
  absl::Status status = SendMessage(STDIN_FILENO, {{MessageKind::kReady}});
  while (status.ok()) {
    absl::StatusOr<ExtensionMessage> asked = ReceiveMessage(STDIN_FILENO, {MessageKind::kCall});
    status = asked.ok() ? AnswerCall(extension, *std::move(asked)) : asked.status();
  }
  return absl::IsUnavailable(status) ? absl::OkStatus() : status;
}

absl::StatusOr<std::shared_ptr<emu::Extension>> StartExtension(
    const std::vector<std::string>& arguments, absl::Duration patience) {
  if (arguments.empty()) return absl::InvalidArgumentError("an extension needs a program");
  WICK_ASSIGN_OR_RETURN(auto ends, internal::MakeSocketPair(SOCK_STREAM));
  const timeval timeout = absl::ToTimeval(patience);
  for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO})
    setsockopt(ends.first.get(), SOL_SOCKET, option, &timeout, sizeof(timeout));
  WICK_ASSIGN_OR_RETURN(auto process, internal::Process::Start({arguments, ends.second.get(),
                                                                STDERR_FILENO, STDERR_FILENO}));
  ends.second = {};
  const auto program = std::make_shared<ExtensionProgram>(arguments.back(), std::move(process),
                                                          std::move(ends.first));
  auto extension = std::make_shared<emu::Extension>();
  const auto take_handlers = [&]() -> absl::Status {
    while (true) {
      WICK_ASSIGN_OR_RETURN(
          const auto message,
          ReceiveMessage(program->socket(), {MessageKind::kHandles, MessageKind::kReady}));
      if (message.head.kind == MessageKind::kReady) return absl::OkStatus();
      if (!message.input.empty())
        WICK_RETURN_IF_ERROR(fw::internal::DeclareFromText(message.input));
      WICK_RETURN_IF_ERROR(extension->Handle(
          message.text, std::bind_front(&ExtensionProgram::Call, program, message.text)));
    }
  };
  const absl::Status status = take_handlers();
  if (status.ok()) return extension;
  return absl::Status(status.code(), absl::StrFormat("%s does not serve as an extension: %s",
                                                     arguments.back(), status.message()));
}

}  // namespace wick
