// One ioctl on a uverbs device: its attributes, checked as Linux checks them, and its dispatch.
#pragma once

#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/mlx5_user_ioctl_cmds.h>
#include <rdma/mlx5_user_ioctl_verbs.h>

#include "wick/internal/uverbs/context.h"

namespace wick::shim {

class Request;

enum class Needs : uint8_t {
  kNothing,
  kContext,  // It destroys, so it works on a device that has failed.
  kWorkingContext,
};

// How many attributes a method knows, of the core's and of the driver's.
struct KnownAttributes {
  uint16_t core = 0, driver = 0;
};

struct Method {
  uint16_t object, method;
  KnownAttributes known;
  void (*run)(Request&);
  Needs needs = Needs::kWorkingContext;
};

// An older command, which comes inside the method INVOKE_WRITE.
struct Command {
  uint32_t number;
  uint16_t input_bytes, output_bytes;  // The least that the command takes.
  void (*run)(Request&);
  Needs needs;
};

class Request {
 public:
  Request(Context& on, int descriptor, uint64_t argument);
  void Run();

  bool Has(uint16_t id) const { return FindAttribute(id) != nullptr; }
  // Zero if it is absent.
  size_t SizeOf(uint16_t id) const;

  // An attribute that is absent or of another size is EINVAL.
  template <class T>
  T In(uint16_t id) const {
    Require(SizeOf(id) == sizeof(T), "attribute %#x has %d bytes, not %d", id, SizeOf(id),
            sizeof(T));
    return InPart<T>(id);
  }
  template <class T>
  T InOr(uint16_t id, T otherwise) const {
    return Has(id) ? In<T>(id) : otherwise;
  }
  // For a structure that has grown over time. What is missing reads as zero.
  template <class T>
  T InPart(uint16_t id, size_t least = 0) const {
    T value{};
    Require(SizeOf(id) >= least, "attribute %#x has %d bytes, but needs %d", id, SizeOf(id), least);
    Read(id, fw::AsMutableBytes(value));
    return value;
  }
  template <class T>
  T DriverIn(size_t least = 0) const {
    return InPart<T>(UVERBS_ATTR_UHW_IN, least);
  }
  // Reads flags of four or eight bytes, and refuses any that are not allowed. Zero if it is absent.
  uint64_t Flags(uint16_t id, uint64_t allowed) const;
  void Read(uint16_t id, MutableBytes to) const;

  // Writes as much as the attribute has room for, and nothing if it is absent.
  void OutPart(uint16_t id, Bytes bytes);
  template <class T>
  void Out(uint16_t id, const T& value) {
    Require(SizeOf(id) >= sizeof(T), "attribute %#x has no room for %d bytes", id, sizeof(T));
    OutPart(id, fw::AsBytes(value));
  }
  template <class T>
  void DriverOut(const T& value) {
    OutPart(UVERBS_ATTR_UHW_OUT, fw::AsBytes(value));
  }
  // Reads or writes an attribute that holds a handle or a descriptor.
  uint64_t Value(uint16_t id) const;
  void SetValue(uint16_t id, uint64_t value);

  template <class T>
  std::shared_ptr<T> Find(uint32_t handle, int if_missing = EINVAL) const {
    const std::shared_ptr<Object> object = context.Find(handle);
    Require(object != nullptr, if_missing, "this context has no object with handle %d", handle);
    std::shared_ptr<T> typed = std::dynamic_pointer_cast<T>(object);
    Require(typed != nullptr, "handle %d is of another kind of object", handle);
    return typed;
  }
  template <class T>
  std::shared_ptr<T> ObjectIn(uint16_t id) const {
    Require(Value(id) <= UINT32_MAX, "a handle has at most 32 bits");
    return Find<T>(Value(id), ENOENT);
  }
  // Gives its handle. It is removed again if the request fails after all.
  uint32_t Add(std::shared_ptr<Object> object);
  // The object lives for as long as the caller keeps it.
  template <class T>
  std::shared_ptr<T> Remove(uint64_t handle) {
    Require(handle <= UINT32_MAX, "a handle has at most 32 bits");
    std::shared_ptr<T> object = Find<T>(handle, ENOENT);
    Require(object.use_count() == 2 && !object->IsBusy(), EBUSY,
            "the object is still in use; destroy what uses it first");
    context.Remove(handle);
    return object;
  }

  // Null if it is absent.
  std::shared_ptr<EventFile> EventFileIn(uint16_t id,
                                         std::initializer_list<EventFile::Kind> kinds) const;
  // For the object whose handle in the program is `element`.
  Notifier AsyncNotifier(uint16_t file_id, uint64_t element) const;

  Context& context;
  Hca& hca;
  const int fd;

 private:
  const ib_uverbs_attr* FindAttribute(uint16_t id) const;
  const ib_uverbs_attr& Attribute(uint16_t id) const;
  uint64_t PlaceOf(const ib_uverbs_attr& attribute) const;
  void CheckAttributes(const Method& method) const;
  void CheckNeeds(Needs needs) const;
  void RunMethod();
  void RunCommand(uint64_t number);

  const uint64_t argument_;
  uint16_t object_ = 0, method_ = 0;
  std::vector<ib_uverbs_attr> attributes_;
  std::optional<uint32_t> added_;
};

// A method of the device that is newer than the headers of Debian 12 and 13.
inline constexpr uint16_t kQueryPortSpeed = UVERBS_METHOD_QUERY_GID_ENTRY + 1;

struct NoReply {};

// Makes a Command of `void Function(Request&, const Input&, Output&)`.
template <auto kFunction>
constexpr Command Handle(uint32_t number, Needs needs = Needs::kWorkingContext) {
  return [&]<class Input, class Output>(void (*)(Request&, const Input&, Output&)) {
    constexpr uint16_t kOutputBytes = std::is_empty_v<Output> ? 0 : sizeof(Output);
    const auto run = [](Request& request) {
      Output output{};
      kFunction(request, request.InPart<Input>(UVERBS_ATTR_CORE_IN), output);
      request.OutPart(UVERBS_ATTR_CORE_OUT, fw::AsBytes(output).first(kOutputBytes));
    };
    // The reply of an extended command may be cut short.
    const bool is_extended = (number & IB_USER_VERBS_CMD_FLAG_EXTENDED) != 0;
    return Command{number, sizeof(Input), is_extended ? uint16_t{0} : kOutputBytes, run, needs};
  }(kFunction);
}

// Each family of verbs has a file.
struct Verbs {
  std::span<const Method> methods;
  std::span<const Command> commands;
};
Verbs DeviceVerbs();
Verbs MemoryVerbs();
Verbs CqVerbs();
Verbs SrqVerbs();
Verbs QpVerbs();
Verbs QpStateVerbs();
Verbs AddressVerbs();
Verbs XrcVerbs();
Verbs DeviceMemoryVerbs();
Verbs DevxVerbs();
Verbs WqVerbs();
Verbs FlowVerbs();
Verbs RateVerbs();
Verbs VarVerbs();

mlx5_ib_alloc_ucontext_resp DescribeContext(const Hca& hca);
// How many completion vectors a context shows. They all share one event queue.
uint32_t CompletionVectors();
// The longest period of a CQ's moderation, in microseconds.
inline constexpr uint16_t kLongestCqPeriod = 4095;
// Refuses a region's rights if they are unknown, or do not go together.
void CheckAccess(const Hca& hca, uint32_t access);

}  // namespace wick::shim
