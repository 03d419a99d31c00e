// wick cmd and wick reg: one command or register, or a file of them, on one boot of a device.
#include <nlohmann/json.hpp>

#include "absl/strings/str_format.h"
#include "adapters.h"
#include "poke/script.h"
#include "wick/internal/workbench/commands.h"

namespace wick::tool {
namespace {

// Both the check of usage and the run need the script, and a pipe can be read only once.
const absl::StatusOr<Script>& ScriptAt(const std::string& path) {
  static std::map<std::string, absl::StatusOr<Script>> scripts;
  const auto [script, is_new] = scripts.try_emplace(path);
  if (is_new) script->second = Script::Load(path);
  return script->second;
}

absl::Status WithDevice(const CommonOptions& common,
                        const std::function<absl::Status(const Device&)>& use) {
  WICK_ASSIGN_OR_RETURN(const auto adapters, Adapters::Create(common));
  absl::Status status;
  {
    WICK_ASSIGN_OR_RETURN(const Device device, adapters->Open({}));
    if (common.kind == DeviceName::Kind::kEmulated)
      device.WaitForPort(absl::Seconds(3)).IgnoreError();
    status = use(device);
  }
  // The objects that the commands made go with the device, and are not reported as leaks.
  adapters->Finish().IgnoreError();
  return status;
}

absl::Status SendAndShow(const Device& device, Exchange& exchange, bool json, Json& result) {
  absl::Status status = exchange.Send(device);
  if (status.ok() || exchange.was_refused()) exchange.ShowReply(json, result);
  return status;
}

absl::Status RunExchange(const CommonOptions& common, absl::StatusOr<Exchange> exchange,
                         Json& result) {
  WICK_RETURN_IF_ERROR(exchange.status());
  return WithDevice(common, [&](const Device& device) {
    return SendAndShow(device, *exchange, common.json, result);
  });
}

absl::Status RunScript(const CommonOptions& common, const absl::StatusOr<Script>& script,
                       Json& result) {
  WICK_RETURN_IF_ERROR(script.status());
  result["lines"] = Json::array();
  return WithDevice(common, [&](const Device& device) {
    return script->Run([&](const internal::TextLine& line, Exchange& exchange) {
      if (!common.json) absl::PrintF("# %d: %s\n", line.number, line.text);
      Json& shown = result["lines"].emplace_back(Json{{"line", line.number}, {"text", line.text}});
      return SendAndShow(device, exchange, common.json, shown);
    });
  });
}

}  // namespace

absl::Status CheckPoke(const PokeOptions& options, bool is_register) {
  if (options.file) return ScriptAt(*options.file).status();
  return (is_register ? Exchange::OfRegister(options) : Exchange::OfCommand(options)).status();
}

absl::Status RunCmd(const CommonOptions& common, const PokeOptions& options, Json& result) {
  return options.file ? RunScript(common, ScriptAt(*options.file), result)
                      : RunExchange(common, Exchange::OfCommand(options), result);
}

absl::Status RunReg(const CommonOptions& common, const PokeOptions& options, Json& result) {
  return RunExchange(common, Exchange::OfRegister(options), result);
}

}  // namespace wick::tool
