// Test fabrics and their faults.
#include "objects.h"

namespace wick::c {
namespace {

struct FabricObject : ObjectOf<FabricObject> {
  static constexpr const char* kKind = "fabric";

  explicit FabricObject(const testing::FabricOptions& options)
      : fabric(std::make_shared<testing::Fabric>(options)) {
    family->has_adapters = true;
    family->gather_reports = [fabric = fabric, reports = family->reports,
                              taken = size_t{0}]() mutable {
      while (taken < fabric->reports().size()) reports->Add(fabric->reports()[taken++]);
    };
  }
  Facts Describe() override {
    return {{"nanoseconds", static_cast<uint64_t>(absl::ToInt64Nanoseconds(fabric->elapsed()))},
            {"nodes", nodes}};
  }

  std::shared_ptr<testing::Fabric> fabric;
  uint32_t nodes = 0;
};

struct FaultObject : ObjectOf<FaultObject> {
  static constexpr const char* kKind = "fault";

  explicit FaultObject(testing::Fabric::Fault injected) : fault(std::move(injected)) {}
  Facts Describe() override { return {{"times_fired", fault.times_fired()}}; }

  testing::Fabric::Fault fault;
};

DeviceOptions OptionsOnFabric(const char* text) {
  Options given(text);
  DeviceOptions taken = TakeDeviceOptions(given);
  given.Finish();
  return taken;
}

}  // namespace
}  // namespace wick::c

using namespace wick;
using namespace wick::c;

wick_status wick_fabric_create(const char* options, wick_extension* extension, wick_log* log,
                               wick_fabric** fabric) {
  return Guard([&] {
    wick_fabric*& out = Given(fabric, "fabric");
    Options given(options);
    testing::FabricOptions taken = {.extension = ExtensionOf(extension),
                                    .transactions = SinkOf(log)};
    given.Take("model", taken.model);
    taken.link = emu::OwnLink(Must(emu::LoadProfile(taken.model)));
    given.Take("link", taken.link);
    given.Take("seed", taken.seed);
    given.Take("strict", taken.strict);
    given.Take("check", taken.check);
    given.Take("fetch", taken.fetch, {"doorbell", "eager", "late"});
    given.Take("ipv6", taken.ipv6);
    given.Take("topology", taken.topology);
    given.Take("switch_mtu", taken.ethernet.switch_mtu);
    given.Take("router", taken.ethernet.has_router);
    given.Take("pcap", taken.pcap);
    given.Take("trace", taken.trace);
    given.Take("print_reports", taken.print_reports);
    given.Finish();
    GiveHandle(std::make_shared<FabricObject>(taken), out);
  });
}

wick_status wick_fabric_add_device(wick_fabric* fabric, const char* options, wick_device** device) {
  return Guard([&] {
    const Use<FabricObject> own(fabric);
    wick_device*& out = Given(device, "device");
    const DeviceOptions taken = OptionsOnFabric(options);
    const uint32_t node = ++own->nodes;  // A node whose boot fails keeps its number.
    own.Make<DeviceObject>(out, own->fabric->AddDevice(taken).Share(),
                           [node, fabric = own->fabric](Facts& facts) {
                             facts["node"] = node;
                             AddCounters(fabric->adapter(node).counters(), facts);
                           });
  });
}

wick_status wick_fabric_open_second_port(wick_fabric* fabric, uint32_t node, const char* options,
                                         wick_device** device) {
  return Guard([&] {
    const Use<FabricObject> own(fabric);
    wick_device*& out = Given(device, "device");
    const DeviceOptions taken = OptionsOnFabric(options);
    Device opened = Must(Device::Open(Must(own->fabric->host().OpenFunction(node, 1)), taken));
    Must(opened.WaitForPort());
    own.Make<DeviceObject>(out, std::move(opened));
  });
}

wick_status wick_fabric_inject(wick_fabric* fabric, const char* spec, wick_fault** fault) {
  return Guard([&] {
    const Use<FabricObject> own(fabric);
    testing::Fabric::Fault injected = own->fabric->Inject(GivenText(spec, "spec"));
    if (fault != nullptr) own.Make<FaultObject>(*fault, std::move(injected));
  });
}

wick_status wick_fabric_clear_faults(wick_fabric* fabric) {
  return Guard([&] { Use<FabricObject>(fabric)->fabric->ClearFaults(); });
}

wick_status wick_fabric_run_for(wick_fabric* fabric, uint64_t nanoseconds) {
  return Guard([&] { Use<FabricObject>(fabric)->fabric->RunFor(GivenTime(nanoseconds)); });
}

wick_status wick_fabric_run_until_idle(wick_fabric* fabric, uint64_t nanoseconds) {
  return Guard([&] {
    if (Use<FabricObject>(fabric)->fabric->RunUntilIdle(GivenTime(nanoseconds))) return;
    Fail(WICK_TIMED_OUT, "the fabric is still busy after %s",
         absl::FormatDuration(GivenTime(nanoseconds)));
  });
}
