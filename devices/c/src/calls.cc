#include "calls.h"

#include "wick/version.h"

namespace wick::c {
namespace {

thread_local std::string last_error, last_text;
thread_local std::optional<emu::CommandRefusal> last_refusal;

wick_status StatusFor(const absl::Status& status) {
  if (absl::IsInvalidArgument(status) || absl::IsNotFound(status)) return WICK_BAD_ARGUMENT;
  return absl::IsDeadlineExceeded(status) ? WICK_TIMED_OUT : WICK_FAILED;
}

}  // namespace

void FailAsRefused(std::string message, emu::CommandRefusal refusal) {
  last_refusal = std::move(refusal);
  throw Failure{WICK_REFUSED, std::move(message)};
}

void SetLastError(std::string message) { last_error = std::move(message); }

wick_status Guard(absl::FunctionRef<void()> body) {
  try {
    body();
    return WICK_OK;
  } catch (Failure& failure) {
    last_error = std::move(failure.message);
    return failure.status;
  } catch (const testing::Error& error) {
    last_error = std::string(error.status().message());
    return StatusFor(error.status());
  } catch (const absl::BadStatusOrAccess& error) {
    last_error = std::string(error.status().message());
    return StatusFor(error.status());
  } catch (const std::bad_alloc&) {
    last_error = "out of memory";
    return WICK_FAILED;
  } catch (const std::exception& error) {
    last_error = error.what();
    return WICK_FAILED;
  }
}

wick_status GuardUnlessEmpty(absl::FunctionRef<bool()> body) {
  bool has_given = false;
  const wick_status status = Guard([&] { has_given = body(); });
  return status == WICK_OK && !has_given ? WICK_EMPTY : status;
}

Bytes GivenBytes(const void* bytes, size_t size) {
  return GivenBytes(const_cast<void*>(bytes), size);
}

MutableBytes GivenBytes(void* bytes, size_t size) {
  Require(bytes != nullptr || size == 0, "a buffer of %d bytes is null", size);
  return {static_cast<uint8_t*>(bytes), size};
}

MutableBytes GivenRange(const char* owner, MutableBytes all, size_t offset, size_t size) {
  Require(offset <= all.size() && size <= all.size() - offset,
          "%d bytes at offset %d do not lie within the %s's %d", size, offset, owner, all.size());
  return all.subspan(offset, size);
}

absl::Duration GivenTime(uint64_t nanoseconds) {
  // Virtual clocks count in 63 bits, and must have room to go on afterwards.
  constexpr uint64_t kLongest = uint64_t{1} << 58;
  return absl::Nanoseconds(std::min(nanoseconds, kLongest));
}

const char* HandOut(std::string text) { return (last_text = std::move(text)).c_str(); }

}  // namespace wick::c

using namespace wick::c;

const char* wick_version() {
  static const auto* const text = new std::string(
      absl::StrFormat("%d.%d.%d", WICK_VERSION_MAJOR, WICK_VERSION_MINOR, WICK_VERSION_PATCH));
  return text->c_str();
}

const char* wick_last_error() { return last_error.c_str(); }

wick_status wick_last_refusal(uint32_t* status, uint32_t* syndrome, const char** rule) {
  return GuardUnlessEmpty([&] {
    if (!last_refusal) return false;
    Given(status, "status") = static_cast<uint8_t>(last_refusal->status);
    Given(syndrome, "syndrome") = last_refusal->syndrome;
    Given(rule, "rule") = HandOut(last_refusal->rule);
    return true;
  });
}
