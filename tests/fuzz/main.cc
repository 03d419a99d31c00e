// One program for all targets, of which $WICK_FUZZ names one.
#include <cstdio>
#include <cstdlib>
#include <map>

#include "fuzz/targets.h"

namespace {
void (*target)(wick::Bytes) = nullptr;
}

extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  using namespace wick::fuzz;
  const std::map<std::string, decltype(target)> targets = {{"commands", Commands},
                                                           {"wqes", Wqes},
                                                           {"packets", Packets},
                                                           {"mads", Mads},
                                                           {"ioctls", Ioctls},
                                                           {"traces", Traces},
                                                           {"pastes", Pastes},
                                                           {"profiles", Profiles},
                                                           {"faults", Faults},
                                                           {"topologies", Topologies},
                                                           {"segments", Segments},
                                                           {"vfio-user-server", VfioUserServer},
                                                           {"vfio-user-client", VfioUserClient}};
  const char* name = getenv("WICK_FUZZ");
  if (name == nullptr || !targets.contains(name)) {
    fputs("WICK_FUZZ names no target; tools/fuzz runs them\n", stderr);
    exit(2);
  }
  target = targets.at(name);
  // Loads the shim, so that its coverage counts from the start.
  if (target == Ioctls) Ioctls({});
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  target({data, size});
  return 0;
}
