#include "real-time/outside_nic.h"

namespace wick::emu::internal {
namespace {

// Beyond this, frames are dropped as a switch would, since the guest may never take them.
constexpr size_t kMaxBacklogBytes = 16 << 20;
constexpr size_t kLengthBytes = sizeof(uint32_t);

}  // namespace

OutsideNic::OutsideNic(Channel channel, Fabric& fabric)
    : channel_(std::move(channel)), fabric_(fabric) {
  fabric_.ConnectOutside([this](Time, Bytes frame) { Send(frame); });
}

void OutsideNic::Send(Bytes frame) {
  if (channel_.backlog() > kMaxBacklogBytes) return;
  const uint32_t length = fw::Be32(frame.size());
  std::string record(reinterpret_cast<const char*>(&length), kLengthBytes);
  record.append(frame.begin(), frame.end());
  channel_.Send(record);
}

void OutsideNic::Exchange() {
  channel_.Exchange();
  std::string& received = channel_.received();
  Bytes rest(reinterpret_cast<const uint8_t*>(received.data()), received.size());
  while (rest.size() >= kLengthBytes) {
    const size_t length = fw::Be32(fw::Load<uint32_t>(rest.data()));
    if (rest.size() - kLengthBytes < length) break;
    on_frame(rest.subspan(kLengthBytes, length));
    fabric_.FromOutside(rest.subspan(kLengthBytes, length));
    rest = rest.subspan(kLengthBytes + length);
  }
  received.erase(0, received.size() - rest.size());
}

}  // namespace wick::emu::internal
