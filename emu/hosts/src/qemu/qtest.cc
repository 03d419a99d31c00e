#include "qemu/qtest.h"

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/strip.h"

namespace wick::emu::internal {
namespace {

constexpr int kAnswerTimeoutMs = 10'000;

}  // namespace

void Qtest::Write32(uint64_t address, uint32_t value) {
  channel_.Send(absl::StrFormat("writel %#x %#x\n", address, value));
  ++unanswered_;
}

std::optional<uint64_t> Qtest::Read(std::string_view verb, uint64_t address) {
  channel_.Send(absl::StrFormat("%s %#x\n", std::string(verb), address));
  for (++unanswered_; unanswered_ > 0; Exchange()) {
    pollfd ready = channel_.Interest();
    if (!channel_.open() || poll(&ready, 1, kAnswerTimeoutMs) == 0) return std::nullopt;
  }
  uint64_t value = 0;
  if (!absl::SimpleHexAtoi(absl::StripPrefix(last_answer_, "OK "), &value)) return std::nullopt;
  return value;
}

void Qtest::Exchange() {
  channel_.Exchange();
  std::string& text = channel_.received();
  size_t start = 0;
  for (size_t end; (end = text.find('\n', start)) != std::string::npos; start = end + 1) {
    last_answer_.assign(text, start, end - start);
    if (unanswered_ > 0) --unanswered_;
  }
  text.erase(0, start);
}

}  // namespace wick::emu::internal
