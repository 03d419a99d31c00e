// Handlers in C, for commands and registers.
#include "absl/cleanup/cleanup.h"
#include "objects.h"
#include "wick/extension_process.h"

namespace wick::c {
namespace {

struct ExtensionObject : ObjectOf<ExtensionObject> {
  static constexpr const char* kKind = "extension";

  std::shared_ptr<emu::Extension> extension = std::make_shared<emu::Extension>();
};

struct CallObject : ObjectOf<CallObject> {
  static constexpr const char* kKind = "call";

  explicit CallObject(emu::CommandCall& running) : call(running) {}
  Facts Describe() override { return {{"node", call.node}, {"is_write", uint64_t{call.is_write}}}; }

  emu::CommandCall& call;
  emu::CommandOutcome outcome;
};

emu::CommandOutcome RunHandler(wick_handler handler, void* context, emu::CommandCall& call) {
  const auto object = std::make_shared<CallObject>(call);
  wick_call* handle = nullptr;
  GiveHandle(object, handle);
  const absl::Cleanup closing = [&] { RemoveHandle(handle); };
  const InCallback in_callback;
  handler(context, handle, call.input.data(), call.input.size(), call.output.data(),
          call.output.size());
  return object->outcome;
}

}  // namespace

std::shared_ptr<const emu::Extension> ExtensionOf(wick_extension* handle) {
  return handle != nullptr ? Use<ExtensionObject>(handle)->extension : nullptr;
}

}  // namespace wick::c

using namespace wick;
using namespace wick::c;

wick_status wick_extension_create(wick_extension** extension) {
  return Guard(
      [&] { GiveHandle(std::make_shared<ExtensionObject>(), Given(extension, "extension")); });
}

wick_status wick_extension_handle(wick_extension* extension, const char* name, wick_handler handler,
                                  void* context) {
  return Guard([&] {
    const Use<ExtensionObject> own(extension);
    if (own->extension.use_count() != 1)
      Fail(WICK_FAILED, "an adapter is using the extension, so it cannot change");
    Require(handler != nullptr, "the argument 'handler' is null");
    Must(own->extension->Handle(GivenText(name, "name"),
                                std::bind_front(RunHandler, handler, context)));
  });
}

wick_status wick_extension_serve(wick_extension* extension) {
  return Guard([&] {
    const std::shared_ptr<const emu::Extension> served = Use<ExtensionObject>(extension)->extension;
    Must(ServeExtension(*served));
  });
}

wick_status wick_call_run_model(wick_call* call) {
  return Guard([&] {
    const Use<CallObject> own(call);
    const emu::CommandOutcome outcome = own->outcome = own->call.run_model();
    if (outcome) FailAsRefused("the model refused it: " + outcome->rule, *outcome);
  });
}

wick_status wick_call_refuse(wick_call* call, uint32_t status, uint32_t syndrome,
                             const char* rule) {
  return Guard([&] {
    const Use<CallObject> own(call);
    Require(status <= UINT8_MAX, "a status has 8 bits, which cannot hold %#x", status);
    own->outcome = emu::CommandRefusal{static_cast<fw::CommandStatus>(status), syndrome,
                                       rule != nullptr ? rule : ""};
    if (status == 0) own->outcome.reset();
  });
}
