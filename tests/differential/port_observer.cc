#include "differential/port_observer.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <filesystem>
#include <thread>

namespace differential {
namespace {

using namespace std::chrono_literals;
using verbs::Must;
namespace fs = std::filesystem;

constexpr auto kStatePatience = 30s;
// Linux passes changes of a carrier on at most once a second.
constexpr auto kQuietSpell = 1200ms;
constexpr size_t kGidsCompared = 8;

// Its first line, or the name of the error.
std::string TextOf(const fs::path& path) {
  char text[128] = {};
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  const int error = file >= 0 && read(file, text, sizeof(text) - 1) >= 0 ? 0 : errno;
  if (file >= 0) close(file);
  return error != 0 ? strerrorname_np(error) : std::string(text, std::strcspn(text, "\n"));
}

fs::path DeviceFolder(const ibv_context* context) {
  return fs::path("/sys/class/infiniband") / context->device->name;
}

ibv_port_attr QueryPort(ibv_context* context) {
  ibv_port_attr port{};
  Must(ibv_query_port(context, 1, &port), "ibv_query_port");
  return port;
}

void NoteEvents(ibv_context* context, Call& call) {
  for (pollfd ready = {context->async_fd, POLLIN, 0}; poll(&ready, 1, kQuietSpell / 1ms) == 1;) {
    ibv_async_event event{};
    Must(ibv_get_async_event(context, &event), "ibv_get_async_event");
    ibv_ack_async_event(&event);
    call.Note(std::string("[") + ibv_event_type_str(event.event_type) + "]");
  }
}

void NoteGids(ibv_context* context, Call& call) {
  ibv_gid_entry table[kGidsCompared] = {};
  const ssize_t count = ibv_query_gid_table(context, table, std::size(table), 0);
  call.Note("gids", count);
  for (const ibv_gid_entry& entry : std::span(table).first(std::max<ssize_t>(count, 0))) {
    char address[INET6_ADDRSTRLEN] = {};
    inet_ntop(AF_INET6, entry.gid.raw, address, sizeof(address));
    call.Note(std::to_string(entry.gid_index) + "/" + std::to_string(entry.gid_type) + "/" +
              address);
  }
  std::string listed;
  for (size_t i = 0; i < kGidsCompared; ++i) {
    listed += TextOf(DeviceFolder(context) / "ports/1/gids" / std::to_string(i));
  }
  call.Note("sysfs-gids", static_cast<int64_t>(std::hash<std::string>()(listed) % 1'000'000));
}

}  // namespace

std::string InterfaceOf(ibv_context* context) {
  const std::string folder = DeviceFolder(context) / "device/net";
  return fs::directory_iterator(folder)->path().filename();
}

void ObservePort(ibv_context* context, Call& call, bool should_be_active) {
  const fs::path interface = fs::path("/sys/class/net") / InterfaceOf(context);
  const auto deadline = std::chrono::steady_clock::now() + kStatePatience;
  while ((QueryPort(context).state == IBV_PORT_ACTIVE) != should_be_active ||
         (TextOf(interface / "operstate") == "up") != should_be_active) {
    if (std::chrono::steady_clock::now() > deadline) return call.Note("the-state-never-came");
    std::this_thread::sleep_for(20ms);
  }
  NoteEvents(context, call);

  const ibv_port_attr port = QueryPort(context);
  call.Note("state", port.state);
  call.Note("physical", port.phys_state);
  call.Note("lid", port.lid);
  call.Note("manager", port.sm_lid);
  call.Note("mtu", port.active_mtu);
  call.Note("width", port.active_width);
  call.Note("speed", port.active_speed);
  for (const char* name : {"state", "phys_state", "rate", "lid", "sm_lid"}) {
    call.Note(std::string(name) + "='" + TextOf(DeviceFolder(context) / "ports/1" / name) + "'");
  }
  for (const char* name : {"operstate", "carrier", "flags", "speed", "duplex"}) {
    call.Note(std::string("net/") + name + "=" + TextOf(interface / name));
  }
  NoteGids(context, call);
}

}  // namespace differential
