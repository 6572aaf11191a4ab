// Unicode normalisation, driven by a model's own tables so that it never changes under the model.
#pragma once

#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "text.h"

namespace sba {

// These numbers are stored in bundles.
enum class Kind : uint8_t { space = 0, han = 1, letter = 2, digit = 3, sign = 4 };

class Normalizer {
 public:
  // docs/formats.md describes the tables.
  Normalizer(std::span<const int32_t> ranges, std::span<const int32_t> folds,
             std::span<const int32_t> folded, std::span<const int32_t> compositions);

  Kind kind(char32_t c) const { return static_cast<Kind>(traits_[c].kind); }

  // Normalises the text from `at` to its next space into `chunk`, and returns where to go on.
  // A chunk ends early at kLongestChunk, so the work on a huge text can stop near its cut.
  size_t next_chunk(Text text, size_t at, std::u32string& chunk) const;

  static constexpr size_t kLongestChunk = 1024;

  // Normalises the text from `at` into about `most` characters, each by itself, so accents stay
  // decomposed. A run of spaces becomes one, or none between two Chinese characters. Returns where
  // to go on.
  size_t fold(Text text, size_t at, size_t most, std::u32string& folded) const;

  // Orders the marks of folded characters and composes them, which is the rest of NFKC.
  void compose(std::u32string& chunk) const;

 private:
  struct Traits {
    uint32_t kind : 3;
    uint32_t attaches : 1;  // may be reordered, or composed with an earlier character
    uint32_t combining_class : 8;
    uint32_t fold : 20;  // 0 for a character that stays as it is
  };

  std::vector<Traits> traits_;
  std::vector<uint32_t> fold_ends_;
  std::u32string folded_;
  std::unordered_map<uint64_t, char32_t> compositions_;
};

}  // namespace sba
