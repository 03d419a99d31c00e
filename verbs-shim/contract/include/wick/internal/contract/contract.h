// What the launcher, the preloaded library and the stand-in kernel agree on.
#pragma once

#include <net/if.h>
#include <sched.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/types.h>

#include <climits>
#include <cstdint>

namespace wick::shim {

// Holds "RUN:TREE": the run's number on its fabric, and the folder that stands in for the root of
// sysfs and /dev. The tree lies in the fabric's folder.
inline constexpr char kRunVariable[] = "WICK_RUN";
inline constexpr char kSettingsFile[] = "settings", kProfileFile[] = "profile";
// With a run's number, a folder in the tree which shows that the run has been advised to isolate.
inline constexpr char kAdviceMark[] = "advised-";
inline constexpr uint32_t kMaxAdapters = 48;

// The adapters sit in a PCI domain that no host has, so that their paths hide none of the host's.
#define WICK_PCI_DOMAIN "7763"

// What starts with one of these is the tree's alone, even on a host that has real RDMA devices.
inline constexpr const char* kOwnedPaths[] = {
    "/sys/class/infiniband",
    "/sys/class/misc/rdma_cm",
    "/sys/devices/virtual/misc/rdma_cm",
    "/sys/devices/pci" WICK_PCI_DOMAIN ":",
    "/sys/bus/pci/devices/" WICK_PCI_DOMAIN ":",
    "/dev/infiniband",
};
// What the names of the adapters' network devices hold, as in enwick0 and ibwick0.
#define WICK_INTERFACE_STEM "wick"
// Of the network of a node's IPv4 address.
inline constexpr uint32_t kPrefixBits = 16, kNetworkMask = ~0U << (32 - kPrefixBits);

struct Settings {
  static constexpr uint32_t kVersion = 11;
  // What can be said of an adapter without opening it.
  struct Adapter {
    static constexpr uint8_t kNone = 0xff;
    enum class Role : uint8_t { kAlone, kActiveBackupBond, kHashedBond, kInBond };

    bool is_bond() const { return role == Role::kActiveBackupBond || role == Role::kHashedBond; }

    uint32_t port_id;
    uint32_t address;  // IPv4, in host byte order. Zero for a port in a bond.
    char name[16];     // Of its RDMA device.
    char pci_address[16];
    int32_t numa_node;
    Role role;
    // By index: the bond that it is in, or the physical function of a virtual one.
    uint8_t parent;
    // A bond's two ports, or a physical function's virtual ones.
    uint8_t first_child, children;
    char interface[IFNAMSIZ];
    bool is_ethernet, is_virtual_function;
    uint8_t mac[6];
    uint8_t lanes, lane_speed;  // The port's full rate, as a LinkRate has it.
    uint32_t mtu;               // That with which an Ethernet port starts.
    uint64_t node_guid, system_image_guid;
    uint64_t device_flags;  // As ibv_query_device gives them.
    char firmware[32], board_id[32];
    // A real adapter's port as the run found it. The fabric knows an emulated one's.
    struct {
      uint8_t gid[16];
      uint16_t lid, manager_lid;
      uint8_t state;
    } found;
  };

  // The model behind a vfio-user socket counts too, since the shim cannot tell it from one.
  bool has_real_adapter() const { return vfio_address[0] != '\0' || vfio_user_socket[0] != '\0'; }

  uint32_t version;
  // Those with an RDMA device come first. The rest are the ports of bonds, with a network device
  // alone.
  uint32_t adapter_count, device_count;
  Adapter adapters[kMaxAdapters];
  // How many addresses from 198.18.0.1 on are kept for nodes, and the node that 127.0.0.1 names.
  uint32_t node_addresses, loopback_node;
  uint32_t interface_index;  // Of the first adapter's network device. The others follow it.
  uint32_t isolated_run;     // The run's number under --isolate, which gives it a tree of its own.
  uint64_t profile_hash;
  cpu_set_t cpus;  // Those that the run started with, wherever its programs pin themselves.
  bool is_silent, is_verbose, is_strict, checks, traces_payloads;
  char trace[PATH_MAX];                               // Empty for none.
  char vfio_address[32], vfio_user_socket[PATH_MAX];  // Both are empty for the emulator.
  char kernel_library[PATH_MAX];
};

// Files say by their mode what they stand for, so that a copy of a descriptor is known too, and
// without a lock.
// A device. The file's size ends in its minor number.
inline constexpr mode_t kDeviceMode = S_ISVTX | 0666;
inline constexpr mode_t kEventsMode = S_ISVTX | 0600;  // A socket that delivers events.
inline constexpr mode_t kLiveMode = S_ISVTX | 0644;    // Its text is made when it is opened.
// A socket of NETLINK_ROUTE that stands for one of NETLINK_RDMA.
inline constexpr mode_t kRdmaNetlinkMode = S_ISVTX | 0660;
inline constexpr uint32_t kVerbsMajor = 231, kFirstVerbsMinor = 192;
inline constexpr uint32_t kFirstMadMinor = 0, kFirstManagerMinor = 64;
inline constexpr uint32_t kCmMajor = 10, kCmMinor = 120;
inline constexpr uint32_t kMinors = 256;
inline constexpr uint32_t kVerbsAbi = 6, kMadAbi = 5, kCmAbi = 4;

// An adapter's network device as it is now.
struct Interface {
  static constexpr size_t kLongestAddress = 20;  // IPoIB's.

  uint32_t flags, mtu;
  uint16_t hardware_type;  // ARPHRD_ETHER or ARPHRD_INFINIBAND.
  uint8_t address_size;
  uint8_t address[kLongestAddress], broadcast[kLongestAddress];
};

// A netlink socket stays the real kernel's, so that it blocks, polls and closes as one. For each
// datagram of the shim's, the real kernel is made to acknowledge an empty request with this
// sequence number, and the reader gets the datagram in place of that token.
inline constexpr uint32_t kNetlinkToken = 0x7763'7763;

// Each call gives a negative errno on failure.
class KernelCalls {
 public:
  virtual int Open(uint32_t minor, int flags) = 0;
  virtual int Ioctl(int fd, const struct stat& file, unsigned long request, void* argument) = 0;
  // Never blocks. It gives EAGAIN where a kernel would wait, until the descriptor is readable.
  virtual ssize_t Write(int fd, const struct stat& file, const void* bytes, size_t size) = 0;
  // Reads umad without blocking. Any other device gives ENOTTY, and is read directly.
  virtual ssize_t Read(int fd, const struct stat& file, void* bytes, size_t size) = 0;
  // One descriptor of the file has been closed.
  virtual void AfterClose(const struct stat& file) = 0;
  // The lowest descriptor in a range that is the shim's own, or UINT_MAX. It takes no lock.
  virtual unsigned FirstOwnDescriptor(unsigned first, unsigned last) = 0;
  // As dup3, onto a number that one of the shim's own has.
  virtual int Displace(int from, int to, int flags) = 0;
  // Puts a file with a live file's present text in the descriptor's place.
  virtual int ReadLiveFile(int fd) = 0;
  virtual int DescribeInterface(uint32_t index, Interface& interface) = 0;
  // One of the socket ioctls that take an ifreq, for the network device of this adapter.
  virtual int ControlInterface(uint32_t index, unsigned long request, void* argument) = 0;
  // Answers what concerns the adapters. Gives ENOTTY if the real kernel must get the message too.
  virtual ssize_t SendNetlink(int fd, bool is_rdma, const msghdr& message) = 0;
  // For a socket whose next message is a token. Gives ENOTTY if that stood for nothing.
  virtual ssize_t ReceiveNetlink(int fd, msghdr& message, int flags) = 0;
  // Relays the doorbells that have been rung, and lets each open adapter work. It never takes the
  // kernel's lock. True if completions may have come.
  virtual bool Progress() = 0;
  // The same, until the work that has been rung for is done.
  virtual void Settle() = 0;
  // From a signal handler. It does not return if the fault is the adapter's.
  virtual void OnMemoryFault(const void* address) = 0;
  // From the handler of SIGBUS, with its third argument. True if the access has been carried out.
  virtual bool OnWindowFault(const void* address, void* thread) = 0;

 protected:
  ~KernelCalls() = default;
};

struct Run {
  const Settings* settings;
  const char* tree;
  uint32_t number;
  // Makes the calling thread's calls go straight to libc from now on.
  void (*bypass_wrappers)();
};

// The one symbol of the kernel's library.
inline constexpr char kKernelEntry[] = "WickStartKernel";
using KernelEntry = KernelCalls*(const Run* run);

}  // namespace wick::shim
