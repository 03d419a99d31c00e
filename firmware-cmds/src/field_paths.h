// Finds fields by name while compiling, so that a misspelt one is an error.
#pragma once

#include <stdexcept>

#include "wick/fw/layout.h"

namespace wick::fw::internal {

// `path` is such as "qpc.pd". The field's bits count from the start of the outer layout.
constexpr Field FieldAt(const Layout& layout, std::string_view path) {
  const size_t dot = path.find('.');
  for (const Field& field : layout.fields) {
    if (field.name != path.substr(0, dot)) continue;
    if (dot == std::string_view::npos) return field;
    Field inner = FieldAt(*field.nested, path.substr(dot + 1));
    inner.first_bit += field.first_bit;
    return inner;
  }
  throw std::invalid_argument("the layout has no such field");
}

}  // namespace wick::fw::internal
