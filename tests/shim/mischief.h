// What POSIX lets a program do to itself, and a library inside it must survive.
#pragma once

#include <string_view>
#include <vector>

namespace verbs {

// Above all the descriptors that the tests and rdma-core open.
inline constexpr int kFirstForeignDescriptor = 100;

inline constexpr std::string_view kAbruptEndings[] = {"_exit", "exec", "kill"};
// Ends the process by one of kAbruptEndings, none of which runs an exit handler.
[[noreturn]] void EndBy(std::string_view ending);

// Each way closes every descriptor from kFirstForeignDescriptor up.
enum class Closing { kOneByOne, kByRange, kByRawCall, kByReplacing, kCount };
void CloseForeignDescriptors(Closing way);

// While one lives, the process can open nothing.
class DescriptorFamine {
 public:
  DescriptorFamine();
  DescriptorFamine(const DescriptorFamine&) = delete;
  ~DescriptorFamine();

 private:
  std::vector<int> hoard_;
};

// Leaves no room beyond the soft limit, where the shim would put its own descriptors.
void LimitDescriptors(unsigned count);

}  // namespace verbs
