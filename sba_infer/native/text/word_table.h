// A map from words to positive numbers, flat so that 200,000 words load in milliseconds.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "text.h"

namespace sba {

class WordTable {
 public:
  // 0 when the word is absent.
  int32_t find(Chars word) const { return slots_[locate(word)].value; }

  void set(Chars word, int32_t value) {
    if (2 * (count_ + 1) > slots_.size()) grow();
    Slot& slot = slots_[locate(word)];
    if (!slot.value) {
      slot.begin = static_cast<uint32_t>(chars_.size());
      slot.size = static_cast<uint32_t>(word.size());
      chars_ += word;
      longest_ = std::max(longest_, word.size());
      ++count_;
    }
    slot.value = value;
  }

  bool empty() const { return count_ == 0; }
  size_t longest() const { return longest_; }

 private:
  struct Slot {
    uint32_t begin = 0, size = 0;
    int32_t value = 0;
  };

  Chars word_in(const Slot& slot) const { return {chars_.data() + slot.begin, slot.size}; }

  size_t locate(Chars word) const {
    uint64_t hash = 0;
    for (char32_t c : word) hash = (hash + c) * 0x9E3779B97F4A7C15ull;
    const size_t mask = slots_.size() - 1;
    size_t at = (hash >> 32) & mask;
    while (slots_[at].value && word_in(slots_[at]) != word) at = (at + 1) & mask;
    return at;
  }

  void grow() {
    std::vector<Slot> old(2 * slots_.size());
    old.swap(slots_);
    for (const Slot& slot : old)
      if (slot.value) slots_[locate(word_in(slot))] = slot;
  }

  std::vector<Slot> slots_ = std::vector<Slot>(8);
  std::u32string chars_;
  size_t count_ = 0, longest_ = 0;
};

}  // namespace sba
