// A map from words to positive numbers, flat so that 200,000 words load in milliseconds.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "text.h"

namespace sba {

class WordTable {
 public:
  // Returns 0 when the word is absent.
  int32_t find(Chars word) const { return slots_[locate(word, key_of(word))].value; }

  void set(Chars word, int32_t value) {
    if (2 * (count_ + 1) > slots_.size()) grow();
    const uint64_t key = key_of(word);
    Slot& slot = slots_[locate(word, key)];
    if (!slot.value) {
      slot.key = key;
      slot.begin = static_cast<uint32_t>(chars_.size());
      if (key >= kHashed) (chars_ += static_cast<char32_t>(word.size())) += word;
      longest_ = std::max(longest_, word.size());
      ++count_;
    }
    slot.value = value;
  }

  bool empty() const { return count_ == 0; }
  size_t longest() const { return longest_; }

 private:
  struct Slot {
    uint64_t key = 0;
    uint32_t begin = 0;  // of the word's size and characters in chars_, if its key is a hash
    int32_t value = 0;
  };

  static constexpr uint64_t kAscii = 2ull << 62, kHashed = 3ull << 62;
  static constexpr uint64_t kOdd = 0x9E3779B97F4A7C15ull;

  // A word of three characters, or of eight in ASCII, fits in its key. Most words do, and looking
  // one up then reads a single cache line.
  static uint64_t key_of(Chars word) {
    uint64_t key = 0;
    if (word.size() <= 3) {
      for (char32_t c : word) key = key << 21 | (c + 1);
      return key;
    }
    if (word.size() <= 8) {
      char32_t all = 0;
      key = 1;
      for (char32_t c : word) key = key << 7 | c, all |= c;
      if (all < 128) return key | kAscii;
    }
    for (char32_t c : word) key = (key + c) * kOdd;
    return key >> 2 | kHashed;
  }

  size_t first_slot(uint64_t key) const {
    return ((key ^ key >> 29) * kOdd >> 32) & (slots_.size() - 1);
  }

  size_t locate(Chars word, uint64_t key) const {
    for (size_t at = first_slot(key);; at = (at + 1) & (slots_.size() - 1)) {
      const Slot& slot = slots_[at];
      if (!slot.value) return at;
      if (slot.key == key &&
          (key < kHashed || Chars(&chars_[slot.begin + 1], chars_[slot.begin]) == word))
        return at;
    }
  }

  void grow() {
    std::vector<Slot> old(2 * slots_.size());
    old.swap(slots_);
    for (const Slot& slot : old) {
      if (!slot.value) continue;
      size_t at = first_slot(slot.key);
      while (slots_[at].value) at = (at + 1) & (slots_.size() - 1);
      slots_[at] = slot;
    }
  }

  std::vector<Slot> slots_ = std::vector<Slot>(8);
  std::u32string chars_;
  size_t count_ = 0, longest_ = 0;
};

}  // namespace sba
