// Numbers, however they are written: 3,000, 3k, "three thousand" and 三千 are one.
#pragma once

#include "atoms.h"

namespace sba::conflicts {

struct Phrase {
  Entry entry;
  size_t end = 0;  // the atom after it
};

// The longest entry that starts at an atom. Its role is `absent` if there is none.
Phrase longest_phrase(const Lexicon& lexicon, const Atoms& atoms, size_t first, Reading reading);

struct Number {
  double value = 0;
  uint64_t digits = 0;  // a hash where the value does not say all: 007, 3.10 or 1.2.3
  uint32_t unit = 0;    // its meaning, or 0
  bool weak = false;    // "one" and 一, which are often no count
  size_t end = 0;       // the atom after it, or 0 if there is no number
  double also = 0;      // another way to count it: 15 for 3 pm, 24 for 2024年, and 0.5 for 1/2

  // The same for equal numbers, whatever their units.
  uint64_t key() const;
};

// The number that starts at an atom, with its sign and unit. `phrase` is the longest entry there.
// In a code, such as RM8S, digits have neither.
Number read_number(const Lexicon& lexicon, const Atoms& atoms, size_t first, Phrase phrase,
                   bool after_number, bool in_code);

// Whether two numbers can be the same amount, such as 1 kg and 1000 g, or 8 and 8 pm.
bool same_amount(const Lexicon& lexicon, const Number& a, const Number& b);

}  // namespace sba::conflicts
