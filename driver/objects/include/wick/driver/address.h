// How QPs find each other.
#pragma once

#include "wick/driver/device.h"
#include "wick/fw/wqe.h"

namespace wick {

// All that a peer needs to know of a QP.
struct QpAddress {
  using Wire = std::array<uint8_t, 48>;

  // The bytes mean the same on every host, and in every release.
  Wire ToBytes() const;
  static absl::StatusOr<QpAddress> FromBytes(Bytes bytes);

  bool operator==(const QpAddress&) const = default;

  uint32_t qpn = 0;
  uint32_t psn = 0;   // Of its first request.
  uint32_t qkey = 0;  // Of a UD QP.
  uint32_t mtu = 0;
  uint8_t read_depth = 0;  // How many reads and atomics it serves at once.
  bool ethernet = false;
  bool grh_required = false;
  uint16_t lid = 0;
  Gid gid{};
  Mac mac{};  // It is used unless the kernel's routes, or DeviceOptions::gateway, give a next hop.
  uint16_t pkey = 0;  // On InfiniBand. Zero if it is not known.
};

struct PathOptions {
  uint8_t service_level = 0;
  uint8_t traffic_class = 0;
  uint8_t hop_limit = 64;
  bool global = false;  // Sends a GRH on InfiniBand even where none is needed.
};

// The path to one UD QP. It is a plain value, which holds nothing on the adapter.
class AddressHandle {
 public:
  static absl::StatusOr<AddressHandle> Create(const Device& device, const QpAddress& peer,
                                              const PathOptions& options = {});

  const fw::AddressVector& vector() const { return vector_; }

 private:
  explicit AddressHandle(const fw::AddressVector& vector) : vector_(vector) {}

  fw::AddressVector vector_;
};

// The path to one DC target, with its access key. It too is a plain value.
class DcHandle {
 public:
  static absl::StatusOr<DcHandle> Create(const Device& device, const QpAddress& target,
                                         uint64_t access_key, const PathOptions& options = {});

  const fw::AddressVector& vector() const { return vector_; }

 private:
  explicit DcHandle(const fw::AddressVector& vector) : vector_(vector) {}

  fw::AddressVector vector_;
};

// One of the SRQs in the domain of an XRC target, by Srq::number.
struct RemoteSrq {
  uint32_t number = 0;
};

}  // namespace wick
