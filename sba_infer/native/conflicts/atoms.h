// The first step of reading a text: its runs of letters and of digits, and its other characters.
#pragma once

#include <string>
#include <vector>

#include "lexicon.h"
#include "text/text.h"

namespace sba::conflicts {

struct Atom {
  uint64_t hash;        // of its folded characters
  uint32_t from, to;    // in the folded characters
  uint32_t begin, end;  // in the text
  char32_t first;
  Shape shape;
  bool capital;  // it starts with one
  bool glued;    // no space comes before it
};

struct Atoms : std::vector<Atom> {
  std::u32string chars;  // folded, without spaces

  // Markup is left out, and so is a hyphen inside a word. A link is one atom.
  void read(const Lexicon& lexicon, Text text);

  Chars spelling(size_t first, size_t last) const {
    return Chars(chars).substr((*this)[first].from, (*this)[last].to - (*this)[first].from);
  }
  bool has(size_t i, Shape shape) const { return i < size() && (*this)[i].shape == shape; }
  bool is(size_t i, Chars spelled) const { return i < size() && spelling(i, i) == spelled; }
  bool glued(size_t i) const { return i < size() && (*this)[i].glued; }
  bool glued(size_t i, Shape shape) const { return glued(i) && has(i, shape); }
};

}  // namespace sba::conflicts
