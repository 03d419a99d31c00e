// A PCI function of the program's own, under a device name.
#include "support/function_proxy.h"
#include "support/support.h"
#include "wick/devices.h"

namespace wick::testing {
namespace {

TEST(RegisteredDevice, OpensByItsNameUntilItIsUnregistered) {
  const auto host = emu::VirtualHost::Create({});
  std::vector<std::string> asked;
  Must(RegisterDevice("mine", [&](std::string_view settings) {
    asked.emplace_back(settings);
    return host->Open(host->AddNode());
  }));
  const Device device = Must(OpenDevice("mine"));
  EXPECT_OK(OpenDevice("mine:fast:yes"));
  EXPECT_THAT(asked, ElementsAre("", "fast:yes"));
  EXPECT_OK(UnregisterDevice("mine"));
  EXPECT_ERROR(OpenDevice("mine"), "is not a device name");
  EXPECT_ERROR(UnregisterDevice("mine"), "no device is registered as 'mine'");
  EXPECT_OK(device.QueryPort());
}

TEST(RegisteredDevice, MayHaveAVendorIdOfItsOwn) {
  struct Rebranded : FunctionProxy {
    using FunctionProxy::FunctionProxy;
    uint32_t ReadConfig(uint32_t offset) override {
      const uint32_t value = FunctionProxy::ReadConfig(offset);
      return offset == 0 ? (value & 0xffff0000) | 0x1234 : value;
    }
  };
  const auto host = emu::VirtualHost::Create({});
  Must(RegisterDevice("rebranded", [&](std::string_view) {
    return std::make_unique<Rebranded>(Must(host->Open(host->AddNode())));
  }));
  EXPECT_EQ(Must(OpenDevice("rebranded")).info().vendor_id, 0x1234);
  Must(UnregisterDevice("rebranded"));
}

TEST(RegisteredDevice, BadNamesAndOpenersAreRefused) {
  const FunctionOpener gives_null = [](std::string_view) { return std::unique_ptr<PciFunction>(); };
  Must(RegisterDevice("hollow", gives_null));
  EXPECT_ERROR(OpenDevice("hollow"), "stage 'hollow' failed: its opener gave a null function");
  for (const char* name : {"hollow", "emu", "vfio", "devx", "vfio-user"}) {
    EXPECT_ERROR(RegisterDevice(name, gives_null), "is taken");
  }
  EXPECT_ERROR(RegisterDevice("", gives_null), "cannot name a device");
  EXPECT_ERROR(RegisterDevice("a:b", gives_null), "cannot name a device");
  EXPECT_ERROR(RegisterDevice("idle", nullptr), "needs a function");
  Must(UnregisterDevice("hollow"));
}

}  // namespace
}  // namespace wick::testing
