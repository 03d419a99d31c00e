// QP 0 or QP 1, on which management datagrams come and go.
#pragma once

#include "wick/cm_messages.h"
#include "wick/internal/mad/path.h"
#include "wick/internal/objects/management_queue.h"
#include "wick/mad.h"

namespace wick::shim {

namespace wire = wick::internal::cm;

class ManagementQp final : private EventSink {
 public:
  // Gets each message, with the way back to its sender.
  using Receiver = std::function<void(const internal::mad::Mad&, const Path&, uint32_t source_qpn)>;

  ManagementQp(Hca& hca, uint32_t number, Receiver receiver);
  ManagementQp(const ManagementQp&) = delete;

  // A message that cannot be sent is lost, as it might be on the wire.
  void Send(const Path& path, const wire::Mad& message, uint32_t qpn = wire::kManagementQpn,
            uint32_t qkey = wire::kManagementQkey);
  // Passes on what has come, without waiting for its event. False if nothing has.
  bool Poll();
  // QP 0 stops asking for events while polling gets there first, until this is called.
  void Listen();

 private:
  static constexpr uint32_t kDepth = 1024;
  struct Buffer {
    uint8_t grh[fw::kGrhBytes];
    wire::Mad message;
  };

  void OnEvent(const fw::Eqe& event) override;
  void PostReceive(uint32_t index);
  std::optional<Path> WayBack(const Completion& completion, const Buffer& buffer) const;

  Hca& hca_;
  const uint32_t number_;
  bool is_armed_ = false;
  Receiver receiver_;
  std::vector<Buffer> buffers_;
  wick::Pd pd_;
  wick::Mr mr_;
  internal::ManagementQueue queue_;
};

}  // namespace wick::shim
