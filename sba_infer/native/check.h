// The check that guards every table that comes from a file, and every id.
#pragma once

#include <stdexcept>

namespace sba {

inline void check(bool holds, const char* otherwise) {
  if (!holds) [[unlikely]] throw std::invalid_argument(otherwise);
}

}  // namespace sba
