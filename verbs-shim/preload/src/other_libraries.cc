#include "other_libraries.h"

#include <dlfcn.h>
#include <link.h>

#include <climits>
#include <cstdio>

namespace wick::shim {
namespace {

// Searches a loaded library and those that it needs. What the whole program sees is the wrapper.
void* FindIn(const char* library, const char* name) {
  void* handle = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
  if (handle == nullptr) return nullptr;
  void* found = dlsym(handle, name);
  dlclose(handle);
  return found != dlsym(RTLD_DEFAULT, name) ? found : nullptr;
}

// The name is copied out, since dlopen must not be called during the walk.
bool NameLoadedObject(int index, char (&name)[PATH_MAX]) {
  struct Search {
    int left;
    char* name;
  } search = {index, name};
  const auto visit = [](dl_phdr_info* object, size_t, void* data) {
    Search& wanted = *static_cast<Search*>(data);
    if (wanted.left-- != 0) return 0;
    snprintf(wanted.name, PATH_MAX, "%s", object->dlpi_name);
    return 1;
  };
  return dl_iterate_phdr(visit, &search) != 0;
}

}  // namespace

void* FindDefinition(const char* name, const void* caller) {
  void* found = dlsym(RTLD_NEXT, name);
  // RTLD_NEXT does not see what dlopen has loaded privately.
  if (Dl_info place{}; found == nullptr && dladdr(caller, &place) != 0) {
    found = FindIn(place.dli_fname, name);
  }
  // After a tail call, the return address lies in some other library.
  char library[PATH_MAX];
  for (int index = 0; found == nullptr && NameLoadedObject(index, library); ++index) {
    found = FindIn(library, name);
  }
  dlerror();  // The program must not see the failures on the way.
  return found;
}

}  // namespace wick::shim
