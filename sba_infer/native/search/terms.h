// The terms by which texts are compared word for word. They owe nothing to a model's vocabulary, so
// a code or a name that it never saw counts in full, and so does what lies past max_tokens.
#pragma once

#include <vector>

#include "text/text.h"

namespace sba {

// A term is a hash, with its kind in the lowest two bits. So it is never 0.
using Term = uint64_t;
enum TermKind { kCode = 1, kWord, kPair };

inline TermKind kind_of(Term term) { return TermKind(term & 3); }

// Calls on_term for each word and each pair of neighbours, and returns a hash of them all.
// A word is a run of letters, a run of digits, or one Chinese character or emoji: "kx-310" and
// "kx310" have the same terms. Alone, a run of letters counts by its stem. Digits and a word
// that no space parts from them are a code too.
template <class OnTerm>
uint64_t each_term(Text text, OnTerm on_term) {
  constexpr size_t kStem = 5;
  enum Class { other, letter, digit, single };
  const auto class_of = [](char32_t c) {
    if (c < 0x80) return c >= 'a' && c <= 'z' ? letter : c >= '0' && c <= '9' ? digit : other;
    if (c < 0x2000) return c >= 0xC0 ? letter : other;
    return c >= 0x3040 && (c < 0xFB00 || c > 0xFFFF) ? single : other;
  };
  const auto mix = [](uint64_t hash, uint64_t more) {
    hash = (hash ^ more) * 0x9E3779B97F4A7C15ull;
    return hash ^ hash >> 32;
  };
  uint64_t previous = 0, all = 0;
  Class joined = other;  // the previous word's, if at most a hyphen or a point has followed it
  for (size_t at = 0; at < text.size;) {
    const Class kind = class_of(text[at]);
    uint64_t word = 1, stem = 1;
    const size_t begin = at;
    do {
      word = mix(word, text[at]);
      if (at - begin < kStem || kind == digit) stem = word;
    } while (++at < text.size && kind != single && class_of(text[at]) == kind);
    if (kind == other) {
      if (at > begin + 1 || (text[begin] != '-' && text[begin] != '.')) joined = other;
      continue;
    }
    const uint64_t pair = mix(mix(previous, 0), word) << 2;
    on_term(stem << 2 | kWord);
    if (previous) on_term(pair | kPair);
    if ((kind == digit && (joined == letter || joined == digit)) ||
        (kind == letter && joined == digit))
      on_term(pair | kCode);
    joined = kind;
    previous = word;
    all = mix(all, word);
  }
  return all;
}

// Numbers terms from 0, in the order of their first use.
class TermTable {
 public:
  static constexpr uint32_t kAbsent = UINT32_MAX;

  uint32_t find(Term term) const { return slots_[locate(term)].number; }

  uint32_t add(Term term) {
    if (2 * size_ >= slots_.size()) {
      std::vector<Slot> old(2 * slots_.size());
      old.swap(slots_);
      for (const Slot& slot : old)
        if (slot.term) slots_[locate(slot.term)] = slot;
    }
    Slot& slot = slots_[locate(term)];
    if (!slot.term) slot = {term, uint32_t(size_++)};
    return slot.number;
  }

  size_t size() const { return size_; }

 private:
  struct Slot {
    Term term = 0;
    uint32_t number = kAbsent;
  };

  size_t locate(Term term) const {
    const size_t mask = slots_.size() - 1;
    size_t at = term >> 2 & mask;
    while (slots_[at].term && slots_[at].term != term) at = (at + 1) & mask;
    return at;
  }

  std::vector<Slot> slots_ = std::vector<Slot>(16);
  size_t size_ = 0;
};

}  // namespace sba
