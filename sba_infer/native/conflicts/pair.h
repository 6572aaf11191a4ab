// Two aligned texts, with the questions that the rules ask of them.
#pragma once

#include <algorithm>

#include "alignment.h"
#include "rules.h"

namespace sba::conflicts {

using Found = std::optional<Conflict>;

// In the methods below, i is a position in a, j one in b, and -1 is none.
class Pair {
 public:
  Pair(const Lexicon& lexicon, const Alignment& aligned, uint32_t kinds, bool strict)
      : lexicon(lexicon),
        a(aligned.a),
        b(aligned.b),
        opposites(aligned.opposites),
        strict(strict),
        in_a(std::ranges::count_if(a, differs)),
        in_b(std::ranges::count_if(b, differs)),
        kinds_(kinds) {}

  static bool differs(const Word& word) { return word.alone() && word.counts(); }
  bool wanted(Kind kind) const { return kinds_ >> int(kind) & 1; }
  const Side& other_than(const Side& side) const { return &side == &a ? b : a; }

  // How many words of content differ, besides two.
  int besides(int i = -1, int j = -1) const {
    return in_a + in_b - (i >= 0 && differs(a[i])) - (j >= 0 && differs(b[j]));
  }
  // The same, with the small words.
  int leftovers() const { return int(a.leftovers.size() + b.leftovers.size()); }
  // The less two texts share, the less a leftover word proves. So each rule allows only so many
  // other words to differ, except in the strict form.
  bool allows(int most, int i = -1, int j = -1) const { return strict || besides(i, j) <= most; }

  // Whether the words before two leftovers are partners, or both start their texts.
  bool same_before(int i, int j) const { return i && j ? a[i - 1].partner == j - 1 : i + j == 0; }
  bool same_after(int i, int j) const {
    return i + 1 < a.size() ? a[i + 1].partner == j + 1 : j + 1 == b.size();
  }
  bool in_place(int i, int j) const { return same_before(i, j) || same_after(i, j); }

  bool same_set(const Word& x, const Word& y) const {
    const uint8_t set = lexicon.set(x.entry.meaning());
    return set && set == lexicon.set(y.entry.meaning());
  }

  // The kind of conflict that a leftover word would be.
  Kind kind_of(const Word& word) const {
    if (word.in_code || word.role == Role::code || word.role == Role::emoji) return Kind::code;
    if (word.role == Role::number)
      return word.number.unit ? lexicon.set_kind(word.number.unit) : Kind::number;
    if (lexicon.set(word.entry.meaning())) return lexicon.set_kind(word.entry.meaning());
    return word.role == Role::name || word.role == Role::unknown ? Kind::name : Kind::word;
  }
  Kind kind_of(const Word& x, const Word& y) const {
    if (kind_of(x) == kind_of(y)) return kind_of(x);
    if (x.role != Role::number || y.role != Role::number) return Kind::word;
    return x.in_code || y.in_code ? Kind::code : Kind::number;
  }

  // The words from `first` to `last`, with the whole of a code that they are a part of.
  static Span span(const Side& side, int first, int last) {
    if (first < 0) return {};
    while (side.continues_code(first)) --first;
    while (side.continues_code(last + 1)) ++last;
    return {side.atoms[side[first].first].begin, side.atoms[side[last].last].end};
  }
  Conflict conflict(Kind kind, int i, int j) const { return {kind, span(a, i, i), span(b, j, j)}; }
  // For a rule that looks from `side`, which may be either text.
  Conflict conflict_from(const Side& side, Kind kind, int here, int there) const {
    return &side == &a ? conflict(kind, here, there) : conflict(kind, there, here);
  }

  const Lexicon& lexicon;
  const Side &a, &b;
  const std::vector<std::pair<int, int>>& opposites;
  const bool strict;
  const int in_a, in_b;  // how many words of content are left over

 private:
  const uint32_t kinds_;
};

Found swapped(const Pair& pair);
Found respelled(const Pair& pair);

}  // namespace sba::conflicts
