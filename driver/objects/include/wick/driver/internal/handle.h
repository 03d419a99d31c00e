#pragma once

#include <memory>

namespace wick::internal {

// The base of each public object. An object shares the state of those that it was made from, so
// they may be destroyed in any order. One that has been moved from may only be destroyed or
// assigned to.
template <class State>
class Handle {
 public:
  Handle(Handle&&) noexcept = default;
  Handle& operator=(Handle&&) noexcept = default;

  friend const std::shared_ptr<State>& StateOf(const Handle& handle) { return handle.state_; }

 protected:
  explicit Handle(std::shared_ptr<State> state) : state_(std::move(state)) {}
  ~Handle() = default;

  std::shared_ptr<State> state_;
};

struct DeviceState;
struct PdState;
struct MrState;
struct UarState;
struct CqState;
struct SrqState;
struct QpState;
struct DcTargetState;
struct XrcDomainState;
struct KeyState;
struct DeviceMemoryState;

}  // namespace wick::internal
