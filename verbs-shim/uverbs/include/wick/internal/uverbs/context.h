// An open uverbs device: its objects, and the pages that the program maps from it.
#pragma once

#include <rdma/mlx5-abi.h>
#include <rdma/rdma_user_ioctl_cmds.h>

#include "wick/internal/uverbs/objects.h"

namespace wick::shim {

// The descriptor is a sparse memory file, so that mapping it needs no wrapper.
class Context final : public File {
 public:
  // Puts the program's descriptor in `theirs`.
  Context(Hca& adapter, UniqueFd& theirs);
  // For a descriptor that another process opened. That one's PDs and UARs get stand-ins here when
  // they are first used, and its other objects are refused.
  Context(Hca& adapter, int inherited);
  ~Context() override;

  // The index of the adapter that a context's file is for.
  static uint32_t IndexOf(const struct stat& file);

  bool IsReleased() const override;
  void Ioctl(int fd, uint64_t argument) override;
  void Write(int fd, uint64_t bytes, size_t size) override;

  uint32_t Add(std::shared_ptr<Object> object);
  // Null if the handle is not this context's.
  std::shared_ptr<Object> Find(uint32_t handle);
  void Remove(uint32_t handle);
  // The context's objects, by their handles.
  const auto& objects() const { return objects_; }

  std::shared_ptr<Uar> NewUar();
  static uint64_t OffsetOf(const Uar& uar);
  static constexpr size_t kMaxVars = 64;
  static uint64_t OffsetOfVar(uint32_t id);
  // Finds a UAR by the adapter's number for it.
  std::shared_ptr<Uar> FindUar(uint32_t index);

  // Reserves pages of the file that no process is using for `dm`, and gives their address.
  uint8_t* TakePagesFor(Dm& dm);
  // Makes the firmware keep the context's objects from all others.
  void EnableDevx();
  bool is_inherited() const { return is_inherited_; }
  // Under --check, says how many objects of each kind the program has not destroyed.
  void ReportLeaks() const;

  Hca& hca;
  uint16_t uid = 0;                                        // Zero without DevX.
  std::optional<mlx5_ib_alloc_ucontext_resp> description;  // Set by the first command.
  std::shared_ptr<EventFile> default_events;
  std::weak_ptr<TransportDomain> transport_domain;  // Its raw-packet QPs keep it.

 private:
  void OpenAgain(int theirs);

  std::unique_ptr<FirmwareObject> user_context_;
  const bool is_inherited_ = false;
  const uint32_t first_own_handle_ = 0;
  PrivateFd ours_;
  internal::Mapping pages_;
  std::vector<std::weak_ptr<Uar>> uars_;                    // By their place in the file.
  std::map<uint32_t, std::shared_ptr<Uar>> stand_in_uars_;  // By the other process's numbers.
  absl::flat_hash_map<uint32_t, std::shared_ptr<Object>> objects_;
};

// Fails with EACCES, for an object or a file that only the process that made it can use.
[[noreturn]] void RefuseInherited();

}  // namespace wick::shim
