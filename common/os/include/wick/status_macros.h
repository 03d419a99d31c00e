// Early returns for absl::Status and absl::StatusOr.
#pragma once

#include <utility>

#define WICK_RETURN_IF_ERROR(expression)                      \
  do {                                                        \
    if (auto wick_status = (expression); !wick_status.ok()) { \
      return wick_status;                                     \
    }                                                         \
  } while (false)

// NOLINTBEGIN(bugprone-macro-parentheses)
#define WICK_JOIN_TOKENS(a, b) a##b
#define WICK_JOIN(a, b) WICK_JOIN_TOKENS(a, b)
#define WICK_ASSIGN_OR_RETURN_VIA(result, target, expression) \
  auto result = (expression);                                 \
  if (!result.ok()) return std::move(result).status();        \
  target = *std::move(result)
#define WICK_ASSIGN_OR_RETURN(target, ...) \
  WICK_ASSIGN_OR_RETURN_VIA(WICK_JOIN(wick_result_, __LINE__), target, (__VA_ARGS__))
// NOLINTEND(bugprone-macro-parentheses)
