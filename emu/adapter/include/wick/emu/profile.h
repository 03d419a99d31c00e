// The identity and limits of the adapters that the model can pose as.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "wick/emu/packet.h"
#include "wick/mad.h"

namespace wick::emu {

using wick::internal::mad::LinkRate;

// The defaults are the ConnectX-6's, which also stand in where another model's are not on record.
struct Profile {
  std::string name = "ConnectX-6";
  uint16_t device_id = 0x101b;
  uint16_t firmware_major = 20;
  uint16_t firmware_minor = 37;
  uint16_t firmware_subminor = 1700;
  std::string board_id = "MT_0000000594";
  uint8_t log_max_qp = 17;
  uint16_t reserved_qps = 309;  // How many of the 2^log_max_qp QPs cannot be created.
  uint8_t log_max_pd = 23;
  uint32_t clock_khz = 156250;
  uint8_t completion_vectors = 63;
  // A virtual function gets no firmware pages from its own driver, and cannot switch the link.
  bool virtual_function = false;
  // Sets capabilities, as far as the model has them, by names such as "general.log_max_cq_sz".
  std::map<std::string, uint64_t> capabilities{};
  // The port's lanes and their speed: 4xHDR.
  LinkRate link_rate{};

  // The MTU that an Ethernet port starts with. A virtual function cannot change it.
  uint16_t port_mtu = 1500;
  // The vport's min_wqe_inline_mode. It counts if "ethernet.wqe_inline_mode" is 1.
  uint8_t vport_inline_mode = 1;

  uint16_t vendor_id = 0x15b3;
  // Each has a PCI function of its own.
  uint8_t ports = 1;
  // Whether `capabilities` may go above a ConnectX's, as far as the model can honour them.
  bool raises_limits = false;
  // Capabilities that mean nothing to the model, and that QUERY_HCA_CAP reports all the same.
  struct OwnBits {
    uint16_t page;  // A fw::CapabilityType, or a type of your own.
    uint32_t offset, high_bit, low_bit;
    uint32_t value;
  };
  std::vector<OwnBits> own_bits{};
};

// The rate of the model's port. On Ethernet it is that of the nearest Ethernet mode, whose speed is
// its signal_gbps(). On InfiniBand a topology may give a link another.
LinkRate PortRate(const Profile& profile, LinkType link);

// Ethernet if its "general.port_type" says so, and else InfiniBand.
LinkType OwnLink(const Profile& profile);

// The names that FindProfile takes: "cx5", "cx6", "cx7", and adapters as found in the field.
std::vector<std::string> ProfileNames();
absl::StatusOr<Profile> FindProfile(std::string_view model);

// Takes a built-in model's name, or the path of a profile's file. docs/workbench.md has the format.
absl::StatusOr<Profile> LoadProfile(const std::string& model_or_path);
// `source` names the text in an error.
absl::StatusOr<Profile> ParseProfile(std::string_view text, std::string_view source);
std::string FormatProfile(const Profile& profile);
// The capabilities that the model cannot have as asked, each as "general.x is 1, not 2".
std::vector<std::string> ListUnhonoured(const Profile& profile, LinkType link);

// What each of the adapter's virtual functions is.
Profile AsVirtualFunction(Profile profile);
// Changes a profile's PCI identity. Takes "vf", or a device id such as "0x1234".
absl::Status Pose(std::string_view identity, Profile& profile);

}  // namespace wick::emu
