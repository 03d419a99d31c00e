// One command on its way through a handler, and how a handler refuses it.
#pragma once

#include "core/core.h"
#include "core/object_table.h"
#include "wick/fw/commands.h"

namespace wick::emu::internal {

using fw::CommandStatus;

// Thrown by a handler, before it has changed anything, and caught by the dispatcher.
struct Refusal {
  CommandStatus status;
  u32 syndrome;
  std::string rule;
};

// A status, with the syndrome that real firmware gives for this cause if one is on record.
struct Cause {
  Cause(CommandStatus command_status, u32 recorded = 0)  // NOLINT(google-explicit-constructor)
      : status(command_status), syndrome(recorded) {}
  CommandStatus status;
  u32 syndrome;
};

// The model's own syndrome, for a cause that has none on record.
inline constexpr u32 kUnrecordedSyndrome = 0xfff000;

template <class... Args>
[[noreturn]] void Refuse(Cause cause, const absl::FormatSpec<Args...>& rule, const Args&... args) {
  const u32 syndrome =
      cause.syndrome != 0 ? cause.syndrome : kUnrecordedSyndrome | static_cast<u8>(cause.status);
  throw Refusal{cause.status, syndrome, absl::StrFormat(rule, args...)};
}

template <class... Args>
void Require(bool holds, Cause cause, const absl::FormatSpec<Args...>& rule, const Args&... args) {
  if (!holds) Refuse(cause, rule, args...);
}

// The commonest rule of all.
template <class... Args>
void RequireParameter(bool holds, const absl::FormatSpec<Args...>& rule, const Args&... args) {
  if (!holds) Refuse(CommandStatus::kBadParameter, rule, args...);
}

inline void RequireOffer(bool is_offered, const char* capability) {
  RequireParameter(is_offered, "it needs the capability %s", capability);
}

inline void RequireAtMost(const char* field, u64 value, u64 limit) {
  RequireParameter(value <= limit, "%s is %d, above the limit of %d", field, value, limit);
}

inline void RequireLengths(Bytes input, size_t input_bytes, Bytes output, size_t output_bytes) {
  Require(input.size() >= input_bytes, CommandStatus::kBadInputLength,
          "its input has %d bytes, but needs %d", input.size(), input_bytes);
  Require(output.size() >= output_bytes, CommandStatus::kBadOutputLength,
          "its output has %d bytes, but needs %d", output.size(), output_bytes);
}

struct Call {
  // Finds an object that the caller's user context may name.
  template <class T>
  T& Find(const ObjectTable<T>& table, u32 number) const {
    T* object = table.Find(number);
    Require(object != nullptr, CommandStatus::kBadResource, "%s %#x does not exist", table.kind(),
            number);
    const u16 owner = object->uid;
    Require(uid == 0 || owner == 0 || owner == uid || owner == fw::kSharedUid,
            CommandStatus::kBadResource, "%s %#x belongs to user context %#x, not %#x",
            table.kind(), number, owner, uid);
    return *object;
  }

  template <class T>
  Ref<T> Use(const ObjectTable<T>& table, u32 number) const {
    return Ref<T>(Find(table, number));
  }

  template <class T>
  T& FindUnused(const ObjectTable<T>& table, u32 number) const {
    T& object = Find(table, number);
    Require(object.users == 0, CommandStatus::kBadResourceState, "%s %#x still has %d users",
            table.kind(), number, object.users);
    return object;
  }

  template <class T>
  void Destroy(ObjectTable<T>& table, u32 number) const {
    table.Remove(FindUnused(table, number).number);
  }

  template <class T>
  static void RequireRoom(const ObjectTable<T>& table, u64 limit = UINT64_MAX) {
    Require(!table.full() && table.size() < limit, CommandStatus::kNoResources,
            "all %d of the adapter's %s numbers are in use", table.size(), table.kind());
  }

  template <class T>
  T& Add(ObjectTable<T>& table, std::unique_ptr<T> object, u64 limit = UINT64_MAX) const {
    RequireRoom(table, limit);
    object->uid = uid;
    return table.Add(std::move(object));
  }

  // Reads a layout from the start of the list that follows the command.
  template <class T>
  T ListItem() const {
    Require(list.size() >= sizeof(T), CommandStatus::kBadInputLength,
            "the input ends before its %s does", T::kLayout.name);
    return Load<T>(list.data());
  }

  template <class T>
  T TakeItem() {
    const T item = ListItem<T>();
    list = list.subspan(sizeof(T));
    return item;
  }
  template <class T>
  void AppendToReply(const T& item) {
    Require(reply_list.size() >= sizeof(T), CommandStatus::kBadOutputLength,
            "the output has no room for the whole reply");
    Store(reply_list.data(), item);
    reply_list = reply_list.subspan(sizeof(T));
  }

  // Reads big-endian 64-bit entries from the list.
  std::vector<u64> ListEntries(u64 count) const;

  u16 uid;
  Bytes list;               // What follows the fixed part of the input.
  MutableBytes reply_list;  // The room that is left after the fixed part of the output.
};

inline std::vector<u64> Call::ListEntries(u64 count) const {
  Require(count <= list.size() / sizeof(u64), CommandStatus::kBadInputLength,
          "it needs %d page addresses, but the input holds %d", count, list.size() / sizeof(u64));
  std::vector<u64> entries(count);
  for (size_t i = 0; i < count; ++i) entries[i] = fw::Be64(Load<u64>(&list[i * sizeof(u64)]));
  return entries;
}

}  // namespace wick::emu::internal
