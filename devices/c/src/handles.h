// A handle is a number that is never given out twice, so a stale one is always found out.
#pragma once

#include <deque>
#include <map>
#include <mutex>
#include <variant>

#include "calls.h"

namespace wick::c {

// What the model has explained, and nobody has taken yet. Its adapters may add from any thread.
class Reports {
 public:
  void Add(const emu::Report& report);
  std::optional<emu::Report> Take();
  // The rule of the last command that was refused. It is given only once.
  std::string TakeRule();

 private:
  std::mutex mutex_;
  std::deque<emu::Report> kept_;
  std::string rule_;
};

// Objects whose calls take turns, such as a fabric and all that is made on it.
struct Family {
  // For adapters that no testing::Fabric owns. It prints what the caller has no other way to learn.
  emu::ReportSink Sink() const;

  std::recursive_mutex mutex;
  bool has_adapters = false;
  std::shared_ptr<Reports> reports = std::make_shared<Reports>();
  // Brings `reports` up to date, if they are first kept elsewhere.
  std::function<void()> gather_reports = [] {};
};

using Facts = std::map<std::string, std::variant<uint64_t, std::string>, std::less<>>;

struct Object {
  virtual ~Object() = default;
  virtual const char* kind() const = 0;
  virtual Facts Describe() { return {}; }

  std::shared_ptr<Family> family = std::make_shared<Family>();
};

void* AddHandle(std::shared_ptr<Object> object);
void RemoveHandle(const void* handle);
// `kind` is for the error.
std::shared_ptr<Object> FindHandle(const void* handle, const char* kind);

template <class Handle>
void GiveHandle(std::shared_ptr<Object> object, Handle*& out) {
  out = static_cast<Handle*>(AddHandle(std::move(object)));
}

// An object, with its family's lock for as long as this exists.
template <class T>
class Use {
 public:
  explicit Use(const void* handle) {
    std::shared_ptr<Object> found = FindHandle(handle, KindName());
    family_ = found->family;
    if (family_->has_adapters && InCallback::now()) {
      Fail(WICK_FAILED, "a callback cannot use a %s, since an adapter is in the middle of its work",
           found->kind());
    }
    lock_ = std::unique_lock(family_->mutex);
    const char* const kind = found->kind();
    // The object must be let go of under the lock, in case its handle has just been closed.
    object_ = std::dynamic_pointer_cast<T>(std::exchange(found, nullptr));
    if (!object_) Fail(WICK_BAD_HANDLE, "the handle is of a %s, not of a %s", kind, KindName());
  }

  // For a further handle of the same call.
  template <class Other>
  Use<Other> Beside(const void* handle) const {
    Require(FindHandle(handle, Other::kKind)->family == family_,
            "the %s and the %s are of different devices", KindName(), Other::kKind);
    return Use<Other>(handle);
  }

  T* operator->() const { return object_.get(); }
  const std::shared_ptr<T>& shared() const { return object_; }

  // Makes an object of the same family.
  template <class Made, class Handle, class... Args>
  void Make(Handle*& out, Args&&... args) const {
    auto made = std::make_shared<Made>(std::forward<Args>(args)...);
    made->family = family_;
    GiveHandle(std::move(made), out);
  }

 private:
  static const char* KindName() {
    if constexpr (requires { T::kKind; }) return T::kKind;
    return "object";
  }

  std::shared_ptr<Family> family_;
  std::unique_lock<std::recursive_mutex> lock_;
  std::shared_ptr<T> object_;
};

// Gives an Object its kind, from the kKind of the class that derives from it.
template <class Self>
struct ObjectOf : Object {
  const char* kind() const override { return Self::kKind; }
};

}  // namespace wick::c
