// Room for what the layers above the core keep for an adapter or a process, so that the core need
// not know their types. Every call needs the kernel's lock.
#pragma once

#include <map>
#include <memory>
#include <typeindex>

namespace wick::shim {

class LayerStates {
 public:
  // The one State, which the first call makes from these arguments.
  template <class State, class... Arguments>
  State& Get(Arguments&... arguments) {
    if (State* known = Find<State>()) return *known;
    const auto made = std::make_shared<State>(arguments...);
    states_[typeid(State)] = made;
    return *made;
  }

  // Null if it has not been made.
  template <class State>
  State* Find() const {
    const auto found = states_.find(typeid(State));
    return found != states_.end() ? static_cast<State*>(found->second.get()) : nullptr;
  }

 private:
  std::map<std::type_index, std::shared_ptr<void>> states_;
};

}  // namespace wick::shim
