// A text as the conflict check reads it: words, each with its role.
#pragma once

#include "numbers.h"

namespace sba::conflicts {

struct Word {
  static constexpr int32_t kAlone = -1, kCovered = -2;

  uint64_t key;          // the same for the forms of a word, and for equal numbers with one unit
  uint32_t first, last;  // its atoms
  uint32_t sentence;     // in Chinese, a comma ends one too
  Entry entry;
  Role role;
  bool after_pause;  // a comma or a full stop comes before it
  bool in_code;      // it is a part of a code, such as KX-310 or C++
  Number number;

  // The alignment fills these in.
  int32_t partner = kAlone;  // its position in the other text; kCovered if several words say it
  bool repeated = false;     // its text has it twice

  bool alone() const { return partner == kAlone; }
  bool is_content() const { return role >= Role::common; }
  bool counts() const { return is_content() && !number.weak; }
};

struct Words : std::vector<Word> {
  Atoms atoms;

  // Articles, courtesies, particles and punctuation are left out.
  void read(const Lexicon& lexicon, Text text);

  Chars spelling(size_t i) const { return atoms.spelling((*this)[i].first, (*this)[i].last); }
  Shape shape(size_t i) const { return atoms[(*this)[i].first].shape; }
  // Whether a word and the one before it are parts of one code.
  bool continues_code(int i) const {
    if (i <= 0 || i >= size()) return false;
    const Word &word = (*this)[i], &before = (*this)[i - 1];
    return (word.in_code || before.in_code) && atoms.glued(word.first) &&
           before.last + 1 == word.first && shape(i) != Shape::han && shape(i - 1) != Shape::han;
  }
  int size() const { return int(vector::size()); }
};

}  // namespace sba::conflicts
