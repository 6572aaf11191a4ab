// Views of text.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "check.h"

namespace sba {

using Chars = std::u32string_view;

constexpr char32_t kCodePoints = 0x110000;

// Code points of 1, 2 or 4 bytes each, as Python stores a str, so that none is copied or encoded.
struct Text {
  const void* data = nullptr;
  size_t size = 0;
  int width = 1;

  char32_t operator[](size_t i) const {
    if (width == 1) return static_cast<const uint8_t*>(data)[i];
    if (width == 2) return static_cast<const uint16_t*>(data)[i];
    // NumPy makes strs of any 32-bit values, and tables are indexed by these.
    const char32_t c = static_cast<const uint32_t*>(data)[i];
    return c < kCodePoints ? c : U'\uFFFD';
  }
};

}  // namespace sba
