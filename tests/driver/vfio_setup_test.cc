// Each bad set-up that a fake sysfs can show gets its cause and the command that mends it.
#include "wick/internal/channel/vfio_setup.h"

#include <fstream>

#include "support/support.h"

namespace wick::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::AllOf;

class VfioSetup : public ::testing::Test {
 protected:
  VfioSetup() {
    fs::create_directories(group / "devices");
    fs::create_directories(root / "dev/vfio");
    AddFunction(kAddress, "vfio-pci");
  }
  ~VfioSetup() override { fs::remove_all(root); }

  void AddFunction(const std::string& address, const std::string& driver) const {
    const fs::path folder = devices / address;
    fs::remove_all(folder);
    fs::remove(group / "devices" / address);
    fs::create_directories(folder);
    std::ofstream(folder / "vendor") << "0x15b3\n";
    fs::create_symlink(group, folder / "iommu_group");
    fs::create_symlink(folder, group / "devices" / address);
    if (!driver.empty()) fs::create_symlink("../drivers/" + driver, folder / "driver");
  }

  std::string Error(const std::string& address = kAddress) const {
    return ErrorOf(Device::OpenVfio(address, {}, paths));
  }

  static constexpr const char* kAddress = "0000:0a:00.0";
  const fs::path root = fs::path(::testing::TempDir()) / ("wick-sysfs-" + std::to_string(getpid()));
  const fs::path devices = root / "sys/bus/pci/devices",
                 group = root / "sys/kernel/iommu_groups/12";
  const VfioPaths paths = {root / "sys", root / "dev"};
};

TEST_F(VfioSetup, ABadOrAbsentAddress) {
  EXPECT_THAT(Error("banana"), AllOf(HasSubstr("not a PCI address"), HasSubstr("lspci")));
  EXPECT_THAT(Error("0000/../0000:0a:00.0"), HasSubstr("not a PCI address"));
  EXPECT_THAT(Error("0000:04:00.0"), AllOf(HasSubstr("no PCI device is at"), HasSubstr("lspci")));
}

TEST_F(VfioSetup, AnAddressMayBeShortOrInCapitals) {
  EXPECT_EQ(Must(internal::FindVfioTarget("0A:00.0", paths)).address, kAddress);
}

TEST_F(VfioSetup, AnotherVendorsDevice) {
  std::ofstream(devices / kAddress / "vendor") << "0x8086\n";
  EXPECT_THAT(Error(),
              AllOf(HasSubstr("another vendor's device (0x8086)"), HasSubstr("lspci -Dd 15b3:")));
}

TEST_F(VfioSetup, NoIommu) {
  fs::remove(devices / kAddress / "iommu_group");
  EXPECT_THAT(Error(), AllOf(HasSubstr("has no IOMMU"), HasSubstr("intel_iommu=on")));
}

TEST_F(VfioSetup, BoundToTheKernelsDriverOrToNone) {
  AddFunction(kAddress, "mlx5_core");
  EXPECT_THAT(Error(), AllOf(HasSubstr("bound to mlx5_core"),
                             HasSubstr("set-override 0000:0a:00.0 vfio-pci")));
  AddFunction(kAddress, "");
  EXPECT_THAT(Error(), HasSubstr("bound to no driver"));
}

TEST_F(VfioSetup, TheVariantDriverForVirtualFunctionsWillDo) {
  AddFunction(kAddress, "mlx5_vfio_pci");
  EXPECT_OK(internal::FindVfioTarget(kAddress, paths));
}

TEST_F(VfioSetup, AKernelThatHasOnlyIommufd) {
  fs::create_directory(root / "dev/vfio/devices");
  EXPECT_THAT(Error(), AllOf(HasSubstr("only through iommufd"), HasSubstr("CONFIG_VFIO_GROUP")));
  for (const char* node : {"dev/vfio/vfio", "dev/vfio/12"}) std::ofstream(root / node) << "";
  EXPECT_OK(internal::FindVfioTarget(kAddress, paths));
}

TEST_F(VfioSetup, NoVfioModule) {
  EXPECT_THAT(Error(),
              AllOf(HasSubstr("vfio/vfio does not exist"), HasSubstr("modprobe vfio-pci")));
}

TEST_F(VfioSetup, AGroupThatIsNotViableNamesTheDeviceInTheWay) {
  AddFunction("0000:0a:00.1", "mlx5_core");
  AddFunction("0000:09:00.0", "pcieport");
  EXPECT_THAT(
      ErrorOf(internal::GroupNotViable(Must(internal::FindVfioTarget(kAddress, paths)))),
      AllOf(HasSubstr("group 12 is not viable"), HasSubstr("set-override 0000:0a:00.1 vfio-pci"),
            ::testing::Not(HasSubstr("0000:09:00.0"))));
}

TEST(DeviceNames, BadOnesAreRefused) {
  for (const char* name : {"", "mlx5_0", "vfio:", "devx"}) {
    EXPECT_ERROR(OpenDevice(name), "is not a device name");
  }
  EXPECT_ERROR(OpenDevice("emu:1"), "emu has no setting '1'");
  EXPECT_ERROR(OpenDevice("devx:no_such_device"), "no RDMA device 'no_such_device'");
}

}  // namespace
}  // namespace wick::testing
