// Words that the user wants kept whole.
#pragma once

#include "normalizer.h"
#include "word_table.h"

namespace sba {

class UserDictionary {
 public:
  UserDictionary(const Normalizer& normalizer, std::vector<std::u32string> words)
      : normalizer_(normalizer) {
    // No chunk holds a longer one, and its prefixes would take the square of its size.
    std::erase_if(words, [](Chars word) { return word.size() > Normalizer::kLongestChunk; });
    for (Chars word : words)
      for (size_t size = 1; size < word.size(); ++size) table_.set(word.substr(0, size), kPrefix);
    for (Chars word : words) table_.set(word, kWord);
  }

  // Calls on_word(chars) for each leftmost, longest entry, and on_rest(chars) for what lies between.
  template <class OnWord, class OnRest>
  void split(Chars chunk, OnWord on_word, OnRest on_rest) const {
    size_t done = 0;
    for (size_t at = 0; at < chunk.size() && !table_.empty(); at = std::max(at + 1, done)) {
      if (const size_t size = longest_at(chunk, at)) {
        if (done < at) on_rest(chunk.substr(done, at - done));
        on_word(chunk.substr(at, size));
        done = at + size;
      }
    }
    if (done < chunk.size()) on_rest(chunk.substr(done));
  }

 private:
  static constexpr int32_t kPrefix = 1, kWord = 2;

  // An entry "C" must not cut "CEO", nor "10" cut "100".
  bool inside_word(Chars chunk, size_t at) const {
    const auto spelled = [this](char32_t c) {
      return normalizer_.kind(c) == Kind::letter || normalizer_.kind(c) == Kind::digit;
    };
    return at > 0 && at < chunk.size() && spelled(chunk[at - 1]) && spelled(chunk[at]);
  }

  size_t longest_at(Chars chunk, size_t at) const {
    if (inside_word(chunk, at)) return 0;
    size_t longest = 0;
    for (size_t size = 1; at + size <= chunk.size(); ++size) {
      const int32_t found = table_.find(chunk.substr(at, size));
      if (!found) break;
      if (found == kWord && !inside_word(chunk, at + size)) longest = size;
    }
    return longest;
  }

  const Normalizer& normalizer_;
  WordTable table_;
};

}  // namespace sba
