// Finds the functions of libraries that a program may lack, or may have loaded by dlopen.
#pragma once

namespace wick::shim {

// The definition that the code at `caller` would get without this library, or null. It is not
// cached, since its library may be unloaded.
void* FindDefinition(const char* name, const void* caller);

template <class Function>
Function* FindAs(const char* name, const void* caller) {
  return reinterpret_cast<Function*>(FindDefinition(name, caller));
}

}  // namespace wick::shim
