// Pairs each word of a text with the word of another that says the same. What is left over is
// what may conflict.
#pragma once

#include "words.h"

namespace sba::conflicts {

// Leftover words are compared each with each, so only this many of a text are.
constexpr size_t kMostLeftovers = 48;

struct Side : Words {
  std::vector<int> leftovers;  // the first positions of words that have no partner
};

class Alignment {
 public:
  // The strict form pairs only the words that surely say the same.
  void align(const Lexicon& lexicon, Text first, Text second, bool strict);

  Side a, b;
  std::vector<std::pair<int, int>> opposites;  // among the leftovers

 private:
  struct Slot {
    uint64_t key;
    int in_a, in_b;  // how often
    int head;        // the first in b, from which next_ leads to the others
  };

  Slot& slot(uint64_t key);
  bool link(int i, int j);
  void pair_equal_words();
  void pair_related_words(const Lexicon& lexicon, bool strict);
  void cover_phrases(Side& one, Side& other, bool strict);
  void cover_chinese(const Lexicon& lexicon, bool strict);
  void cover_other_cuts();
  void list_leftovers();

  std::vector<Slot> slots_;
  std::vector<int> next_;
};

}  // namespace sba::conflicts
