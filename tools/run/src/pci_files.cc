#include "pci_files.h"

#include <linux/pci_regs.h>

#include <thread>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "wick/internal/adapter/config_space.h"
#include "wick/internal/view/live_files.h"

namespace wick::tool {
namespace {

using absl::StrFormat;
using emu::internal::ConfigSpace;

// The adapters' domain has an address space of its own, in which their BARs lie side by side.
constexpr uint32_t kFirstBar = 0x80000000;

struct NoBus final : emu::Bus {
  Page Translate(uint64_t /*page_address*/) override { return {}; }
  void Interrupt(uint64_t /*address*/, uint32_t /*data*/) override {}
};

std::string CpuMask(uint32_t cpus) {
  std::string mask = StrFormat("%x", (uint64_t{1} << ((cpus - 1) % 32 + 1)) - 1);
  for (uint32_t left = cpus; left > 32; left -= 32) mask += ",ffffffff";
  return mask;
}

// Sets config space as Linux leaves it once the driver is bound.
void Enable(ConfigSpace& config, uint32_t bar, uint32_t virtual_functions) {
  const auto write = [&](uint32_t offset, uint32_t size, uint32_t value) {
    static_cast<void>(config.Write(offset, size, value));
  };
  write(PCI_BASE_ADDRESS_0, 4, bar);
  write(PCI_COMMAND, 2, PCI_COMMAND_MEMORY | PCI_COMMAND_MASTER | PCI_COMMAND_INTX_DISABLE);
  write(ConfigSpace::kMsixCapability + PCI_MSIX_FLAGS, 2, PCI_MSIX_FLAGS_ENABLE);
  write(ConfigSpace::kSriovCapability + PCI_SRIOV_NUM_VF, 2, virtual_functions);
  write(ConfigSpace::kSriovCapability + PCI_SRIOV_CTRL, 2, PCI_SRIOV_CTRL_VFE | PCI_SRIOV_CTRL_MSE);
}

void WriteVirtualFunctions(TreeWriter& tree, const shim::Settings& settings,
                           const shim::Settings::Adapter& physical, const ConfigSpace& config) {
  const fs::path folder = shim::FunctionFolder(physical);
  const auto read = [&](uint32_t offset) {
    return config.Read(ConfigSpace::kSriovCapability + offset, 2);
  };
  tree.Files(folder, {{"sriov_numvfs", std::to_string(config.virtual_functions())},
                      {"sriov_totalvfs", std::to_string(read(PCI_SRIOV_TOTAL_VF))},
                      {"sriov_offset", std::to_string(read(PCI_SRIOV_VF_OFFSET))},
                      {"sriov_stride", std::to_string(read(PCI_SRIOV_VF_STRIDE))},
                      {"sriov_vf_device", StrFormat("%x", read(PCI_SRIOV_VF_DID))},
                      {"sriov_drivers_autoprobe", "1"}});
  for (uint32_t i = 0; i < physical.children; ++i) {
    const fs::path function = shim::FunctionFolder(settings.adapters[physical.first_child + i]);
    tree.Link(folder / StrFormat("virtfn%d", i), function, folder.parent_path());
    tree.Link(function / "physfn", folder, folder.parent_path());
  }
}

// The files that list a function's nearby CPUs: those of the host's NUMA node, or all if the host
// has no such node.
std::map<std::string, std::string> LocalCpus(int numa_node) {
  const uint32_t all = std::max(1U, std::thread::hardware_concurrency());
  const auto read = [&](const char* name, const std::string& otherwise) {
    const std::string path = StrFormat("/sys/devices/system/node/node%d/%s", numa_node, name);
    return std::string(
        absl::StripTrailingAsciiWhitespace(internal::ReadFile(path).value_or(otherwise)));
  };
  return {{"local_cpus", read("cpumap", CpuMask(all))},
          {"local_cpulist", read("cpulist", StrFormat("0-%d", all - 1))}};
}

// The text of sysfs's `resource`: a line for each BAR and for the ROM, with its start, its end and
// Linux's flags.
std::string Resources(const ConfigSpace& config) {
  constexpr uint64_t kMemory = 0x200, kPrefetchable = 0x2000, kAlignedBySize = 0x40000;
  constexpr uint64_t kWide = 0x100000;
  const uint32_t kind = config.Read(PCI_BASE_ADDRESS_0, 4) & ~PCI_BASE_ADDRESS_MEM_MASK;
  const auto line = [](uint64_t start, uint64_t end, uint64_t flags) {
    return StrFormat("0x%016x 0x%016x 0x%016x", start, end, flags);
  };
  std::string text = line(config.bar_address(), config.bar_address() + emu::Adapter::kBarBytes - 1,
                          kMemory | kPrefetchable | kAlignedBySize | kind |
                              (kind & PCI_BASE_ADDRESS_MEM_TYPE_64 ? kWide : 0));
  for (int unused = 0; unused < PCI_STD_NUM_BARS; ++unused) text += "\n" + line(0, 0, 0);
  return text;
}

}  // namespace

void WritePciFunction(TreeWriter& tree, const RunDescription& run, uint32_t index) {
  const AdapterFacts& facts = run.adapters[index];
  const shim::Settings::Adapter& own = run.settings.adapters[index];
  emu::AdapterConfig adapter{
      .options = {.profile = run.profile, .virtual_functions = own.children},
      .link = facts.port.ethernet ? emu::LinkType::kRoce : emu::LinkType::kInfiniBand,
      .port = internal::IndexOfPortId(own.port_id) % run.profile.ports};
  adapter.options.profile.device_id = facts.device_id;
  if (own.is_virtual_function) adapter.options.profile.ports = 1;
  NoBus bus;
  ConfigSpace config(adapter, bus);
  Enable(config, kFirstBar + index * emu::Adapter::kBarBytes, own.children);
  std::string bytes;
  for (uint32_t at = 0; at < (own.children != 0 ? ConfigSpace::kBytes : PCI_CFG_SPACE_SIZE); ++at)
    bytes += static_cast<char>(config.Read(at, 1));

  const fs::path folder = shim::FunctionFolder(own);
  const std::string address = own.pci_address;
  const uint32_t vendor = config.Read(PCI_VENDOR_ID, 2), kind = config.Read(PCI_CLASS_PROG, 3);
  const uint32_t board_vendor = config.Read(PCI_SUBSYSTEM_VENDOR_ID, 2);
  const uint32_t board = config.Read(PCI_SUBSYSTEM_ID, 2);
  const std::string alias =
      StrFormat("pci:v%08Xd%08Xsv%08Xsd%08Xbc%02Xsc%02Xi%02X", vendor, facts.device_id,
                board_vendor, board, kind >> 16, kind >> 8 & 0xff, kind & 0xff);
  tree.Raw(folder / "config", bytes, 0444);
  tree.Files(folder, {{"vendor", StrFormat("0x%04x", vendor)},
                      {"device", StrFormat("0x%04x", facts.device_id)},
                      {"subsystem_vendor", StrFormat("0x%04x", board_vendor)},
                      {"subsystem_device", StrFormat("0x%04x", board)},
                      {"class", StrFormat("0x%06x", kind)},
                      {"revision", StrFormat("0x%02x", config.Read(PCI_REVISION_ID, 1))},
                      {"modalias", alias},
                      {"uevent", StrFormat("DRIVER=%s\nPCI_CLASS=%X\nPCI_ID=%04X:%04X\n"
                                           "PCI_SUBSYS_ID=%04X:%04X\nPCI_SLOT_NAME=%s\nMODALIAS=%s",
                                           shim::kDriverName, kind, vendor, facts.device_id,
                                           board_vendor, board, address, alias)},
                      {"resource", Resources(config)},
                      {"irq", "0"},
                      {"enable", "1"},
                      {"numa_node", std::to_string(own.numa_node)},
                      {"current_link_speed", "16.0 GT/s PCIe"},
                      {"max_link_speed", "16.0 GT/s PCIe"},
                      {"current_link_width", "16"},
                      {"max_link_width", "16"}});
  tree.Files(folder, LocalCpus(own.numa_node));
  if (own.children != 0) WriteVirtualFunctions(tree, run.settings, own, config);
  const fs::path driver = fs::path("sys/bus/pci/drivers") / shim::kDriverName;
  tree.Link(driver / address, folder);
  tree.Link(folder / "driver", driver);
  tree.Link(folder / "subsystem", "sys/bus/pci");
  tree.Link(fs::path("sys/bus/pci/devices") / address, folder);
}

}  // namespace wick::tool
