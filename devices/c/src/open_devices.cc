// Devices, and their commands and registers.
#include "objects.h"
#include "wick/emulated_device.h"
#include "wick/fw/decode.h"
#include "wick/trace.h"

namespace wick::c {
namespace {

void Execute(const Use<DeviceObject>& own, Bytes input, MutableBytes reply) {
  std::ranges::fill(reply, 0);
  own->family->gather_reports();
  own->family->reports->TakeRule();
  const absl::Status status = own->device.Execute(input, reply);
  const auto header = fw::Peek<fw::ReplyHeader>(reply);
  if (status.ok() || header.status() == fw::CommandStatus::kOk) return Must(status);
  own->family->gather_reports();
  const std::string rule = own->family->reports->TakeRule();
  if (rule.empty()) {
    FailAsRefused(std::string(status.message()), {header.status(), header.syndrome(),
                                                  std::string(fw::KnownCause(header.syndrome()))});
  }
  FailAsRefused(absl::StrFormat("%s failed: %s, syndrome %#x; %s", fw::DescribeCommand(input),
                                fw::Explain(header.status()).name, header.syndrome(), rule),
                {header.status(), header.syndrome(), rule});
}

}  // namespace

Facts DeviceObject::Describe() {
  const DeviceInfo& info = device.info();
  Facts facts = {{"vendor_id", info.vendor_id},
                 {"device_id", info.device_id},
                 {"model", info.model},
                 {"firmware", info.firmware},
                 {"board_id", info.board_id},
                 {"node_guid", info.node_guid},
                 {"emulated", uint64_t{info.emulated}},
                 {"max_qps", info.max_qps},
                 {"max_cq_depth", info.max_cq_depth},
                 {"max_message_bytes", info.max_message_bytes},
                 {"clock_khz", info.clock_khz}};
  if (add_facts) add_facts(facts);
  return facts;
}

DeviceOptions TakeDeviceOptions(Options& options) {
  DeviceOptions taken;
  options.Take("address", taken.roce_address);
  options.Take("gateway", taken.gateway);
  options.Take("mtu", taken.mtu);
  options.Take("pkey", taken.pkey);
  options.Take("blueflame", taken.blueflame);
  return taken;
}

void AddCounters(const emu::AdapterCounters& counters, Facts& facts) {
  facts.insert({{"packets_sent", counters.packets_sent},
                {"packets_received", counters.packets_received},
                {"retransmits", counters.retransmits},
                {"bad_frames", counters.bad_frames},
                {"error_completions", counters.error_completions},
                {"commands", counters.commands},
                {"refused_commands", counters.refused_commands},
                {"page_faults", counters.page_faults}});
}

}  // namespace wick::c

using namespace wick;
using namespace wick::c;

wick_status wick_device_open(const char* name, const char* options, wick_extension* extension,
                             wick_log* log, wick_device** device) {
  return Guard([&] {
    wick_device*& out = Given(device, "device");
    const std::string chosen = name != nullptr ? name : DeviceName::Default();
    Options given(options);
    DeviceOptions taken = TakeDeviceOptions(given);
    std::string trace;
    given.Take("trace", trace);
    given.Finish();
    if (!trace.empty())
      taken.trace = Must(trace::Writer::Create(trace, {{"device", chosen}}, /*payloads=*/false));
    const auto family = std::make_shared<Family>();
    family->has_adapters = true;
    const auto object = std::make_shared<DeviceObject>(
        Must(OpenDevice(chosen, taken, {ExtensionOf(extension), SinkOf(log), family->Sink()})));
    object->family = family;
    GiveHandle(object, out);
  });
}

wick_status wick_device_wait_for_port(wick_device* device, uint64_t nanoseconds) {
  return Guard(
      [&] { Must(Use<DeviceObject>(device)->device.WaitForPort(GivenTime(nanoseconds))); });
}

wick_status wick_device_progress(wick_device* device) {
  return Guard([&] { Must(Use<DeviceObject>(device)->device.Progress()); });
}

wick_status wick_device_execute(wick_device* device, const void* input, size_t input_size,
                                void* reply, size_t reply_size) {
  return Guard([&] {
    const Use<DeviceObject> own(device);
    const Bytes given = GivenBytes(input, input_size);
    // A copy, since a caller may well have the reply take the command's place.
    Execute(own, std::vector(given.begin(), given.end()), GivenBytes(reply, reply_size));
  });
}

wick_status wick_device_access_register(wick_device* device, uint32_t id, int is_write, void* bytes,
                                        size_t size) {
  return Guard([&] {
    const Use<DeviceObject> own(device);
    Require(id <= UINT16_MAX, "a register's id has 16 bits, which cannot hold %#x", id);
    const auto head = fw::AccessRegister()
                          .set_op_mod(is_write != 0 ? fw::kWriteRegister : fw::kReadRegister)
                          .set_register_id(static_cast<fw::RegisterId>(id));
    const MutableBytes contents = GivenBytes(bytes, size);
    std::vector<uint8_t> input(sizeof(head) + size), reply(input.size());
    fw::Store(input.data(), head);
    std::ranges::copy(contents, input.begin() + sizeof(head));
    Execute(own, input, reply);
    std::ranges::copy(Bytes(reply).last(size), contents.begin());
  });
}
